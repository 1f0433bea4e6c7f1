package nodelet

import (
	"testing"
	"time"
)

func TestWhenAHostGoesBackByItself(t *testing.T) {
	now := time.Now()
	ago := func(seconds time.Duration) time.Time { return now.Add(-seconds * time.Second) }
	for name, c := range map[string]struct {
		trial            standing
		cutOff           time.Time
		reachesAPIServer bool
		want             bool
	}{
		"not outside a trial":               {cutOff: ago(600)},
		"at once, if the change has failed": {trial: standing{began: ago(5), failed: true}, cutOff: now, want: true},
		"not before the limit":              {trial: standing{began: ago(50), pending: true}, cutOff: ago(45)},
		"after it, though every process is up": {
			trial: standing{began: ago(61), pending: true}, cutOff: ago(45), reachesAPIServer: true, want: true,
		},
		"not while it makes progress": {trial: standing{began: ago(300), pending: true, progressed: ago(5)}, cutOff: ago(200)},
		"once that has ended": {
			trial: standing{began: ago(300), pending: true, progressed: ago(25)}, cutOff: ago(200), want: true,
		},
		"not for an election during a soak":     {trial: standing{began: ago(300), pending: true}, cutOff: ago(3)},
		"if it lost everything just after":      {trial: standing{began: ago(70), passed: ago(60)}, cutOff: ago(50), want: true},
		"not if it passed and Kubernetes works": {trial: standing{began: ago(70), passed: ago(60)}, cutOff: ago(50), reachesAPIServer: true},
		"not for an outage long after":          {trial: standing{began: ago(700), passed: ago(690)}, cutOff: ago(90)},
	} {
		if got := mustGoBack(c.trial, time.Minute, c.cutOff, now, func() bool { return c.reachesAPIServer }); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
