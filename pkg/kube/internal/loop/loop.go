// Package loop holds the waiting and pacing that the applier's loops share.
package loop

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

// Wait returns after d, or earlier if wake fires or ctx ends. It reports whether ctx is still live.
func Wait(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-wake:
	case <-timer.C:
	}
	return ctx.Err() == nil
}

// Backoff returns the pause before retrying something that has been failing for the given time.
// It starts short because during bring-up most obstacles last only milliseconds.
func Backoff(failingFor, limit time.Duration) time.Duration {
	return min(max(failingFor/4, 100*time.Millisecond), limit)
}

// NewRepairLimiter paces the repairs of one object. A person's edits are undone at once. A controller
// that fights back gets one write every two seconds, which still keeps the five-second promise.
func NewRepairLimiter() *rate.Limiter { return rate.NewLimiter(rate.Every(2*time.Second), 5) }
