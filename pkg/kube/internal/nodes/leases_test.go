package nodes

import (
	"testing"
	"time"
)

func TestLeasesFallSilentByOurOwnClock(t *testing.T) {
	const missing, notSilent = -1, -1
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	var log leaseLog
	for _, step := range []struct{ now, renewed, since int64 }{
		{0, missing, 0},
		{2, missing, 0},
		{4, 9000, notSilent},
		{23, 9000, notSilent},
		{24, 9000, 4},
		{26, 1, notSilent}, // The node's clock was set back.
		{46, 1, 26},
		{48, missing, 48},
	} {
		renewals := map[string]time.Time{"other": at(0)}
		if step.renewed != missing {
			renewals["spot"] = at(step.renewed)
		}
		log = log.observe(at(step.now), []string{"spot"}, renewals)
		silent, got := log.silent(at(step.now)), int64(notSilent)
		if len(silent) > 0 {
			got = silent["spot"].Unix()
		}
		if got != step.since || len(silent) > 1 {
			t.Errorf("at %d: %v, want silence since %d", step.now, silent, step.since)
		}
	}
}
