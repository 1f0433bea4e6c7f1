package operation_test

import (
	"strings"
	"testing"
	"time"

	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
)

func TestAGateWaitsForProgressAndForNothingElse(t *testing.T) {
	const timeout, forever = tc.Timeout, 1000 * tc.Timeout
	for name, c := range map[string]struct {
		// progress says, for each worker of the wave that never turns healthy, for how long it makes progress.
		progress map[string]time.Duration
		// revertedAt is to a thirtieth of the timeout.
		revertedAt time.Duration
		blamed     string
	}{
		"a stuck host":                   {map[string]time.Duration{"w2": 0}, timeout, "w2"},
		"one that stalls half way":       {map[string]time.Duration{"w2": timeout / 2}, timeout, "w2"},
		"a slow one, once it stalls":     {map[string]time.Duration{"w2": 4 * timeout}, 4*timeout + timeout/3, "w2"},
		"one that never arrives":         {map[string]time.Duration{"w2": forever}, 12 * timeout, "w2"},
		"a stuck one, beside a slow one": {map[string]time.Duration{"w2": forever, "w3": 0}, timeout, "w3"},
	} {
		w := newWorld(1, 4)
		for _, h := range w.hosts {
			_, h.allergic = c.progress[h.name]
		}
		for w.step() != nil {
			for _, h := range w.hosts {
				w.catchUp(h)
			}
		}
		began := w.now
		for w.step() == nil && w.now.Sub(began) < forever {
			w.now = w.now.Add(timeout / 30)
			for _, h := range w.hosts {
				if w.now.Sub(began) <= c.progress[h.name] {
					h.progressed = w.now
				}
			}
		}
		took, said := w.now.Sub(began), w.op().GetFailure().GetMessage()
		if took < c.revertedAt || took > c.revertedAt+timeout/30 || !strings.HasPrefix(said, "timed out after ") ||
			!strings.Contains(said, c.blamed) {
			t.Errorf("%s: after %s, %q; want %s blamed after %s", name, took, said, c.blamed, c.revertedAt)
		}
	}
}
