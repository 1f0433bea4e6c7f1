package nodes

import (
	"testing"
	"time"
)

func TestANodeIsDownSinceThisHostSawItFail(t *testing.T) {
	now := time.Unix(1e9, 0)
	earlier, earliest := now.Add(-time.Minute), now.Add(-time.Hour)
	for name, test := range map[string]struct {
		old            *node
		reported, want time.Time
	}{
		"first seen down":       {nil, earlier, earlier},
		"its clock is ahead":    {nil, now.Add(time.Hour), now},
		"its clock is behind":   {&node{ready: true}, earliest, now},
		"from False to Unknown": {&node{downSince: earliest}, earlier, earliest},
		"another of that name":  {&node{uid: "other", downSince: earliest}, earlier, earlier},
	} {
		if got := (&node{downSince: test.reported}).after(test.old, now).downSince; !got.Equal(test.want) {
			t.Errorf("%s: down since %s, want %s", name, got, test.want)
		}
	}
}
