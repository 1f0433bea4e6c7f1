package patience

import (
	"testing"
	"time"
)

func TestOnlyCPUTimeEarnsALongRest(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct{ took, cpu, want time.Duration }{
		"a quick host":                  {3 * ms, 2 * ms, 80 * ms},
		"a call that timed out":         {3000 * ms, 2 * ms, 80 * ms},
		"a slow host":                   {300 * ms, 150 * ms, 6000 * ms},
		"a very slow host":              {5000 * ms, 2000 * ms, longestThrift},
		"other work in the same moment": {5 * ms, 40 * ms, 200 * ms},
	} {
		if got := thriftyRest(c.took, c.cpu); got != c.want {
			t.Errorf("%s rests for %s, not %s", name, got, c.want)
		}
	}
}

func TestATurnCountsTheTimeThatItComputes(t *testing.T) {
	const work = 20 * time.Millisecond
	turn := Begin()
	for processTime()-turn.cpu < work {
		if time.Since(turn.began) > time.Minute {
			t.Fatal("the process's clock stands still")
		}
	}
	if rest := turn.Rest(0); rest < thrift*work/2 {
		t.Errorf("after %s of work it rests for %s", work, rest)
	}
}
