// Package patience fits time limits and polling to the speed of a host. A limit begins as short as suits
// a fast one, grows while answers come slowly, and always has a bound.
package patience

import (
	"context"
	"fmt"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

const (
	// Most is how many times its base a limit can grow to.
	Most = 8
	// longestRest keeps a loop that has waited out a time-out from then sleeping through the recovery.
	longestRest = 3 * time.Second
)

// Rest returns the pause after a turn of a polling loop, so that the loop is busy a fifth of the time at most.
func Rest(least, took time.Duration) time.Duration { return max(least, min(4*took, longestRest)) }

// TimeoutError says that a call ran out of time, and nothing more is known.
type TimeoutError struct{ After time.Duration }

func (e *TimeoutError) Error() string {
	return fmt.Sprint("timed out after ", e.After.Round(100*time.Millisecond))
}

func (*TimeoutError) Unwrap() error { return context.DeadlineExceeded }

type stretchKey struct{}

// Stretch multiplies the limits of the calls that are made with the context that it returns.
func Stretch(ctx context.Context, factor float64) context.Context {
	return context.WithValue(ctx, stretchKey{}, factor)
}

// For returns a limit as ctx stretches it.
func For(ctx context.Context, base time.Duration) time.Duration {
	factor, _ := ctx.Value(stretchKey{}).(float64)
	return time.Duration(max(factor, 1) * float64(base))
}

// Limit is the time limit of a call that is made again and again. Its zero value is ready, and safe for concurrent use.
type Limit struct {
	// needed is twice what the slowest of the recent calls took.
	needed atomic.Int64
	slow   atomic.Bool
}

// Do makes a call within the limit, and stretches the limits of its parts to match. A call that runs out
// of time gives a TimeoutError, and the next one has twice as long.
func (l *Limit) Do(ctx context.Context, base time.Duration, call func(context.Context) error) error {
	limit := max(For(ctx, base), time.Duration(l.needed.Load()))
	began := time.Now()
	deadline := began.Add(limit)
	limited, cancel := context.WithDeadline(Stretch(ctx, float64(limit)/float64(base)), deadline)
	defer cancel()
	var connecting atomic.Int32
	err := call(httptrace.WithClientTrace(limited, &httptrace.ClientTrace{
		ConnectStart: func(_, _ string) { connecting.Add(1) },
		ConnectDone: func(_, _ string, err error) {
			if err == nil || time.Now().Before(deadline) {
				connecting.Add(-1)
			}
		},
	}))
	if ctx.Err() != nil {
		return err
	}
	took, expired := time.Since(began), !time.Now().Before(deadline)
	// A kernel accepts a connection however slow its processes are, so more time would not help one that is not accepted.
	needed := l.needed.Load() * 7 / 8
	if connecting.Load() == 0 {
		needed = max(needed, int64(min(2*min(took, limit), Most*base)))
	}
	l.needed.Store(needed)
	l.slow.Store(needed > int64(base))
	if err != nil && expired {
		return &TimeoutError{limit}
	}
	return err
}

// Slow reports whether recent calls have needed more than the base.
func (l *Limit) Slow() bool { return l.slow.Load() }
