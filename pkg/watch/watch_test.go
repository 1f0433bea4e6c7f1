package watch_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestSetWakesEveryReaderAndASlowOneSkips(t *testing.T) {
	var v watch.Value[int]
	_, first := v.Watch()
	_, second := v.Watch()
	if closed(first) {
		t.Fatal("woken with no change")
	}
	v.Set(1)
	v.Set(2)
	if !closed(first) || !closed(second) {
		t.Error("a reader was not woken")
	}
	if got, next := v.Watch(); got != 2 || closed(next) {
		t.Errorf("got %d, woken %v; want 2 and an open channel", got, closed(next))
	}
}

func TestUntilLosesNoWakeUp(t *testing.T) {
	// A lost wake-up is a deadlock, which synctest reports.
	synctest.Test(t, func(t *testing.T) {
		var v watch.Value[int]
		go func() {
			for i := range 1001 {
				v.Set(i)
			}
		}()
		if got, err := v.Until(t.Context(), func(i int) bool { return i == 1000 }); got != 1000 || err != nil {
			t.Errorf("got %d, %v", got, err)
		}
	})
}

func TestWaitsEndWithTheirContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		if !watch.Sleep(ctx, time.Second) || time.Since(start) != time.Second {
			t.Errorf("a second's sleep failed, or took %s", time.Since(start))
		}
		if watch.Sleep(ctx, time.Hour) || time.Since(start) != time.Minute {
			t.Errorf("a sleep outlived its context, until %s", time.Since(start))
		}
		var v watch.Value[bool]
		if _, err := v.Until(ctx, func(b bool) bool { return b }); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Until: %v", err)
		}
	})
}
