package addons

import (
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/nodes"
)

// takeoverWindow is the age up to which an applier takes outdated pods for another's unfinished rollout.
// It is as long as ctl waits for a change.
const takeoverWindow = time.Hour

// rollout is how far one workload has come since its addon was last changed. It tells a Node that was
// dead anyway from one that the change may have broken.
type rollout struct {
	// began is in whole seconds. It comes from the objects themselves, so every applier finds the same.
	began time.Time
	stage rolloutStage
}

type rolloutStage int

const (
	// rolloutInherited means that this applier has seen neither the workload available nor its addon change.
	rolloutInherited rolloutStage = iota
	rolloutUnderWay
	// rolloutOver means that the workload has been available. A Node that fails later is not the change's doing.
	rolloutOver
)

// at returns the rollout once the addon's last write is known to be at this time.
func (r rollout) at(lastWrite time.Time) rollout {
	if !r.began.IsZero() && lastWrite.After(r.began) {
		r.stage = rolloutUnderWay
	}
	r.began = lastWrite
	return r
}

// unfinished returns the rollout once the workload is seen not to have reached all of its pods.
func (r rollout) unfinished(now time.Time) rollout {
	if r.stage == rolloutInherited && now.Sub(r.began) < takeoverWindow {
		r.stage = rolloutUnderWay
	}
	return r
}

// wentDown reports whether a Node was Ready when the rollout began, and is not now.
func (r rollout) wentDown(n nodes.State) bool {
	return !n.Ready && n.Created.Before(r.began) && n.DownSince.Unix() > r.began.Unix()
}

// downNodes sorts the Nodes that are not Ready. Nothing waits for the dead. The lost hold up the rollout.
func (r rollout) downNodes(all map[string]nodes.State) (dead, lost map[string]bool) {
	dead, lost = map[string]bool{}, map[string]bool{}
	for name, n := range all {
		switch {
		case r.stage == rolloutUnderWay && r.wentDown(n):
			lost[name] = true
		case !n.Ready:
			dead[name] = true
		}
	}
	return dead, lost
}
