package nodelet

import (
	"context"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

// startPoll is the pace of asking a new container whether it is well. That costs far less than a look at the whole host.
const startPoll = 100 * time.Millisecond

// untilNews returns a context that ends when a look at the host would show something new: at due, unless that is zero,
// or when one of the probes passes. It only times the look, which proves everything for itself. done ends it too.
func untilNews(ctx context.Context, due time.Time, probes []func(context.Context) error) (until context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	var waiting sync.WaitGroup
	if !due.IsZero() {
		waiting.Go(func() {
			watch.Sleep(ctx, time.Until(due))
			cancel()
		})
	}
	for _, probe := range probes {
		waiting.Go(func() {
			defer cancel()
			for pause := startPoll; watch.Sleep(ctx, pause); {
				turn := patience.Begin()
				if probe(ctx) == nil {
					return
				}
				pause = turn.Rest(startPoll)
			}
		})
	}
	return ctx, func() {
		cancel()
		waiting.Wait()
	}
}
