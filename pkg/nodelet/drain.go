package nodelet

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/internal/pinning"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/checks"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// drainFailed comes before an error that is tried again.
	drainFailed = "cannot drain yet: "
	// drainedPath is there from before a drain until the Node is uncordoned, so a reboot between does not leave it cordoned.
	drainedPath = stateDir + "/drained"
	// ungatedDrain is two of a pod's usual grace periods. A disruption budget must not keep a host on a change that has failed.
	ungatedDrain = time.Minute
)

// drain empties the node if Kubernetes requires that of the step to a bundle: for a new minor version of the
// kubelet, or for other settings of its CPU and memory managers.
func (a *agent) drain(ctx context.Context, before, held *desiredState, baseline *storage.Baseline, progress func(string)) error {
	was, now := before.spec.GetKubelet(), held.spec.GetKubelet()
	switch {
	case watches(before.spec), watches(held.spec), before.spec == nil && a.markedTool() != "":
		// One side is the old tool's kubelet, which has the same settings.
		return nil
	case crossesMinor(was, now):
		return a.drainFully(ctx, progress)
	case !pinning.Differs(was, now):
		return nil
	case held.wentBack, held.spec.GetTrial() != nil && !slices.Contains(baseline.GetChecks(), checks.Lease), !a.kubeletStopsPods(ctx):
		// The drain would never end, and the bundle may be what mends that. The new kubelet pins the pods that it finds.
		a.log.Warn("changing how pods are pinned without a drain, since the kubelet is down or reaches no apiserver")
		return ctx.Err()
	case held.spec.GetTrial() != nil:
		return a.drainFully(ctx, progress)
	}
	// The host is going back or catching up.
	if err := disk.WritePrivate(a.path(drainedPath), nil); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, ungatedDrain)
	defer cancel()
	if err := a.evictPods(limited, progress); err != nil && ctx.Err() == nil {
		a.log.Warn("changing how pods are pinned before the drain has ended", "cause", err)
	}
	return ctx.Err()
}

// crossesMinor is false for a host's first bundle, which has no kubelet before it.
func crossesMinor(before, next *pb.Kubelet) bool {
	was, wasErr := version.ParseGeneric(before.GetVersion())
	now, nowErr := version.ParseGeneric(next.GetVersion())
	return wasErr == nil && nowErr == nil && was.Minor() != now.Minor()
}

// kubeletStopsPods waits a little for a kubelet that is starting, and not at all for one that keeps exiting.
func (a *agent) kubeletStopsPods(ctx context.Context) bool {
	for began := time.Now(); ; {
		health := a.machine.kubelet.Health(ctx, a.outcome.Get().kubeletHash)
		if age, _ := a.machine.kubelet.Age(); health.Healthy && age >= longProbation {
			return true
		}
		if !health.Healthy && health.Restarts > 0 || time.Since(began) > 3*longProbation || !watch.Sleep(ctx, eagerCheck) {
			return false
		}
	}
}

// drainFully lasts for as long as a disruption budget likes. The gate's deadline decides when to tell a person.
func (a *agent) drainFully(ctx context.Context, progress func(string)) error {
	if err := disk.WritePrivate(a.path(drainedPath), nil); err != nil {
		return err
	}
	for {
		err := a.evictPods(ctx, progress)
		if err == nil {
			return nil
		}
		if progress(drainFailed + err.Error()); !watch.Sleep(ctx, retry) {
			return ctx.Err()
		}
	}
}

func (a *agent) evictPods(ctx context.Context, progress func(string)) error {
	err := kube.Drain(ctx, a.Root, a.self.Name, func(step string) { progress("draining: " + step) })
	if errors.Is(err, kube.ErrNoKubelet) {
		return nil
	}
	return err
}
