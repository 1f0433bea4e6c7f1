package leader

import (
	"context"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// followShare is the inverse of the share of a core that one follower may take, however fast things change.
	followShare = 20
	// maxFollowRest bounds what a look that was held up, by a slow client say, delays the next.
	maxFollowRest = 2 * time.Second
)

// Follow calls look now, and again whenever the state or a report changes and at every tick, until
// look is done or fails, or the term ends.
func (t *Term) Follow(ctx context.Context, look func() (done bool, err error)) error {
	for {
		_, written := t.Store.Watch()
		_, reported := t.sessions.changed.Watch()
		began := time.Now()
		if done, err := look(); done || err != nil {
			return err
		}
		if !watch.Sleep(ctx, settle+min(followShare*time.Since(began), maxFollowRest)) {
			return ctx.Err()
		}
		select {
		case <-written:
		case <-reported:
		case <-time.After(t.untilTick()):
		case <-t.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		select {
		case <-t.done:
			return refusal.Unavailable.Errorf("this controller no longer leads")
		default:
		}
	}
}
