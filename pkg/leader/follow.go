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
	// closeFollowRest takes its place for a person who watches, and expects news within a second.
	closeFollowRest = 150 * time.Millisecond
	// followCredit is how long a follower can save its share for. The looks at the end of an operation are slow, since they
	// wait for new bundles to be rendered, and a rest for those would delay the news that it has ended.
	followCredit = 10 * time.Second
)

// followBudget keeps a follower to its share. Its zero value has all the credit that there is.
type followBudget struct {
	// paid is when the looks so far will have been rested for.
	paid time.Time
}

// restAfter returns the rest that is due now, after a look.
func (b *followBudget) restAfter(took time.Duration) time.Duration {
	rest := min(max(time.Until(b.paid), -followCredit)+followShare*took, maxFollowRest)
	b.paid = time.Now().Add(rest)
	return max(rest, 0)
}

// Follow calls look now, and again whenever the state or a report changes and at every tick, until
// look is done or fails, or the term ends.
func (t *Term) Follow(ctx context.Context, look func() (done bool, err error)) error {
	return t.follow(ctx, maxFollowRest, look)
}

// FollowClosely is Follow with short rests, so it takes more than its share while thousands of nodes change.
func (t *Term) FollowClosely(ctx context.Context, look func() (done bool, err error)) error {
	return t.follow(ctx, closeFollowRest, look)
}

func (t *Term) follow(ctx context.Context, longestRest time.Duration, look func() (done bool, err error)) error {
	var budget followBudget
	for {
		_, written := t.Store.Watch()
		_, reported := t.sessions.changed.Watch()
		began := time.Now()
		if done, err := look(); done || err != nil {
			return err
		}
		if !watch.Sleep(ctx, settle+min(budget.restAfter(time.Since(began)), longestRest)) {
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
