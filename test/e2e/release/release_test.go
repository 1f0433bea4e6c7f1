//go:build lab

package release

import (
	"slices"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

// A step is a part of the scenario, which builds on those before it.
type step struct {
	name string
	run  func(*scenario, *testing.T)
	// restarts names the containers that the step must replace, on every host that has them. No other may stop.
	restarts []string
	long     bool
}

func TestFromTheLatestRelease(t *testing.T) {
	scheduler := []string{bundle.Scheduler}
	steps := []step{
		{name: "the old release begins a rotation", run: (*scenario).beginRotation},
		{name: "two controllers get the new release", run: (*scenario).installOnFollowers},
		{name: "the old leader is killed, and the new release ends its change", run: (*scenario).killOldLeader, restarts: scheduler},
		{name: "a controller goes back", run: (*scenario).goBack, long: true},
		{name: "the new leader is killed, and the old release ends its change", run: (*scenario).killNewLeader, restarts: scheduler, long: true},
		{name: "the controller goes forward again", run: (*scenario).installOnFollowers, long: true},
		{name: "ctl upgrade is refused while a controller is old", run: (*scenario).upgradeTooEarly},
		{name: "the last controller and a worker get the new release", run: (*scenario).installOnAllButOne},
		{name: "nothing changes before ctl upgrade", run: (*scenario).planUpgrade},
		{name: "ctl upgrade rolls out", run: (*scenario).upgrade, restarts: append(controlPlane(), "kube-proxy", "coredns")},
		{name: "the new release ends the rotation", run: (*scenario).endRotation},
		{name: "the old ctl and the old SDK change a cluster with an old nodelet", run: (*scenario).useOldClients},
		{name: "an old controlplane-d neither starts nor joins", run: (*scenario).tryOldControllers, long: true},
		{name: "a new field waits for the last nodelet", run: (*scenario).useNewField, long: true},
	}
	if testing.Short() {
		steps = slices.DeleteFunc(steps, func(s step) bool { return s.long })
	}
	s := start(t)
	for _, step := range steps {
		if !s.underLoad(t, step) {
			return
		}
	}
}
