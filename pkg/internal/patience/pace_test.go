package patience

import (
	"slices"
	"testing"
	"time"
)

func TestOnlySlowTurnsInARowEarnALongRest(t *testing.T) {
	const short, long = 100 * time.Millisecond, 3 * time.Second
	for name, c := range map[string]struct{ due, want []time.Duration }{
		"a server that starts": {[]time.Duration{short, long, short}, []time.Duration{short, short, short}},
		"a host that slows":    {[]time.Duration{short, long, long, long}, []time.Duration{short, short, long, long}},
		"one that always was":  {[]time.Duration{long, long}, []time.Duration{long, long}},
		"one that recovers":    {[]time.Duration{long, short}, []time.Duration{long, short}},
	} {
		var pace Pace
		var got []time.Duration
		for _, due := range c.due {
			got = append(got, pace.Rest(due))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: rested for %v, want %v", name, got, c.want)
		}
	}
}
