package addons

import (
	"errors"
	"testing"
	"time"
)

func TestTroubleBecomesFailureAndIsRetriedEverMoreSlowly(t *testing.T) {
	var run trouble
	for _, step := range []struct {
		at, patience, retry time.Duration
		failed              bool
	}{
		{0, patience, 100 * time.Millisecond, false},
		{8 * time.Second, patience, 2 * time.Second, false},
		{12 * time.Second, blameless, 3 * time.Second, false},
		{16 * time.Second, patience, 4 * time.Second, true},
		{time.Hour, blameless, retryLimit, true},
	} {
		now := time.Unix(0, 0).Add(step.at)
		run.note(now, errors.New("refused"), step.patience)
		if run.failed != step.failed || run.retryAt.Sub(now) != step.retry {
			t.Errorf("at %s: failed is %t and the retry is in %s, want %+v", step.at, run.failed, run.retryAt.Sub(now), step)
		}
	}
}
