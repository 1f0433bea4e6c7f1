package addons

import (
	"errors"
	"testing"
	"time"
)

func TestARefusalBecomesAFailureAndIsRetriedEverMoreSlowly(t *testing.T) {
	var run retry
	for _, step := range []struct {
		at, window, retry time.Duration
		failed            bool
	}{
		{0, retryWindow, 100 * time.Millisecond, false},
		{8 * time.Second, retryWindow, 2 * time.Second, false},
		{12 * time.Second, retryForever, 3 * time.Second, false},
		{16 * time.Second, retryWindow, 4 * time.Second, true},
		{time.Hour, retryForever, retryLimit, true},
	} {
		now := time.Unix(0, 0).Add(step.at)
		run.note(now, errors.New("refused"), step.window)
		if run.failed != step.failed || run.retryAt.Sub(now) != step.retry {
			t.Errorf("at %s: failed is %t and the retry is in %s, want %+v", step.at, run.failed, run.retryAt.Sub(now), step)
		}
	}
}

func TestPatientWaitingCountsAgainstNoWindow(t *testing.T) {
	var run retry
	for _, step := range []struct {
		at, window time.Duration
		failed     bool
	}{
		{0, retryPatiently, false}, {time.Hour, retryPatiently, false}, {time.Hour + retryLimit, retryWindow, false},
		{time.Hour + retryLimit + retryWindow, retryWindow, true},
	} {
		if run.note(time.Unix(0, 0).Add(step.at), errors.New("refused"), step.window); run.failed != step.failed {
			t.Errorf("at %s: failed is %t", step.at, run.failed)
		}
	}
}
