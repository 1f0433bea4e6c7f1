package leader

import (
	"context"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

// minClockStep is far above a clock's drift in a tick, and well below a certificate's backdating.
const minClockStep = time.Minute

// ClockSet returns a channel that closes when the clock is next set. Nodes judge their certificates
// by the leader's time, and must then be told it again.
func (t *Term) ClockSet() <-chan struct{} {
	_, set := t.clockStep.Watch()
	return set
}

// watchClock compares the wall clock with the monotonic one.
func (t *Term) watchClock(ctx context.Context) {
	for wall, at := t.Now().Round(0), time.Now(); watch.Sleep(ctx, t.untilTick()); {
		nowWall, now := t.Now().Round(0), time.Now()
		if step := nowWall.Sub(wall) - now.Sub(at); step.Abs() >= minClockStep {
			t.Log.Warn("the clock was set; nodes will replace the certificates that are no longer valid", "by", step.Round(time.Second))
			t.clockStep.Set(step)
		}
		wall, at = nowWall, now
	}
}
