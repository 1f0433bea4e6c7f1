package grace

import (
	"testing"
	"time"
)

func TestOf(t *testing.T) {
	const s, defaults = time.Second, `{"shutdownGracePeriod": "25s", "shutdownGracePeriodCriticalPods": "10s"}`
	for config, want := range map[string]Periods{
		defaults:                        {15 * s, 10 * s},
		`{}`:                            {},
		`{"shutdownGracePeriod": "1m"}`: {60 * s, 0},
		`{"shutdownGracePeriod": "x"}`:  {},
		`{"shutdownGracePeriod": "5s", "shutdownGracePeriodCriticalPods": "10s"}`: {},
		`{"shutdownGracePeriodByPodPriority": [{"priority": 0, "shutdownGracePeriodSeconds": 15},
			{"priority": 10, "shutdownGracePeriodSeconds": 0}, {"priority": 2000000000, "shutdownGracePeriodSeconds": 4},
			{"priority": 2000001000, "shutdownGracePeriodSeconds": 6}]}`: {15 * s, 10 * s},
	} {
		if got := Of([]byte(config)); got != want {
			t.Errorf("%s: got %v, want %v", config, got, want)
		}
		if got := IsDefault([]byte(config)); got != (config == defaults) {
			t.Errorf("%s: IsDefault is %v", config, got)
		}
	}
}
