package nodelet

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// prepareRetry spares a registry or a mirror that has just said no.
	prepareRetry = 10 * time.Second
	// pullStep comes before the name of an image.
	pullStep = "Downloading the image "
	// uncordonStep holds a gate until a drain is undone.
	uncordonStep = "waiting for the new kubelet, to uncordon the Node"
)

// preparation is how far the host has come towards the newest bundle.
type preparation struct {
	// ready is the newest desired state that the host has all it needs for. It is enforced until the next is ready.
	ready *desiredState
	// obstacle says what a newer one waits for.
	obstacle string
	// working is true if that is work under way, and no fault.
	working bool
	// failedHash is that newer one's, if an attempt at it has failed.
	failedHash string
}

// prepare gets what a bundle needs before anything that runs is touched: images, the kubelet, a rehearsal, a drain.
func (a *agent) prepare(ctx context.Context) error {
	for ctx.Err() == nil {
		held, changed := a.desired.Watch()
		attempt, cancel := context.WithCancel(ctx)
		finished := make(chan struct{})
		go func() {
			defer close(finished)
			if held.spec != nil {
				a.makeReady(attempt, held)
			}
		}()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		cancel()
		<-finished
	}
	return nil
}

// makeReady tries until it succeeds or ctx ends.
func (a *agent) makeReady(ctx context.Context, held *desiredState) {
	before := a.preparation.Get().ready.renewedFrom(held, a.self.ID)
	if err := a.refuse(held); err != nil {
		a.log.Error("the host refuses its new bundle, and keeps the old", "cause", err)
		a.preparation.Set(preparation{ready: before, obstacle: err.Error(), failedHash: held.hash})
		return
	}
	for failed := ""; ; failed = held.hash {
		progress := func(step string) {
			a.preparation.Set(preparation{ready: before, obstacle: step, working: !strings.HasPrefix(step, drainFailed), failedHash: failed})
		}
		next, err := a.succeedWithRegistries(ctx, before, held, progress)
		if err == nil {
			a.preparation.Set(preparation{ready: next})
			a.finish(ctx, next)
			return
		}
		if ctx.Err() != nil {
			return
		}
		a.log.Error("the host is not ready for its new bundle, and keeps the old", "cause", err)
		a.preparation.Set(preparation{ready: before, obstacle: err.Error(), failedHash: held.hash})
		if !watch.Sleep(ctx, prepareRetry) {
			return
		}
	}
}

// refuse returns why the host will not try a bundle, or nil.
func (a *agent) refuse(held *desiredState) error {
	if id := held.spec.GetTrial().GetId(); id != "" && id == a.abandoned.Get() {
		return errors.New("the change cut this host off from every controller, so it went back by itself")
	}
	if format.HasUnknown(held.spec) {
		return errors.New("the bundle has settings that this nodelet does not know, and would obey only in part; upgrade its package")
	}
	return a.refuseAdoption(held.spec)
}

// succeed makes one attempt at all that must come between two bundles, and returns the second, ready to be written.
func (a *agent) succeed(ctx context.Context, before, held *desiredState, progress func(string)) (*desiredState, error) {
	if a.machine == nil {
		return held.after(before, nil, a.self.ID)
	}
	if err := a.vetAddress(ctx, before.spec, held.spec); err != nil {
		return nil, err
	}
	if err := a.fetch(ctx, held.spec, before.spec, progress); err != nil {
		return nil, err
	}
	if err := a.vetAdoption(ctx, held); err != nil {
		return nil, err
	}
	// Before the drain, which may take away the pods that serve DNS. They must then come up elsewhere.
	baseline, err := a.baselineAndRehearsal(ctx, before, held, progress)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(ctx.Err(), a.drain(ctx, before, held, baseline, progress)); err != nil {
		return nil, err
	}
	if interruptsAddress(before.spec, held.spec) {
		a.yieldAddress(ctx)
	}
	return held.after(before, baseline, a.self.ID)
}

// fetch gets the kubelet and the images that spec has and before had not.
func (a *agent) fetch(ctx context.Context, spec, before *pb.Spec, progress func(string)) error {
	if watches(spec) {
		return nil
	}
	// A host that is being adopted runs a kubelet and a control plane that its last bundle does not show.
	m, adopting := a.machine, a.oldTool(spec) != ""
	if was := before.GetKubelet().GetVersion(); (was != "" || adopting) && was != spec.GetKubelet().GetVersion() {
		progress("getting the kubelet " + spec.GetKubelet().GetVersion())
		if err := m.kubelets.ensure(ctx, spec.GetKubelet(), progress); err != nil {
			return err
		}
		if adopting {
			if err := m.ownKubelet(ctx, spec.GetKubelet(), progress); err != nil {
				return err
			}
		}
	}
	// Where nothing runs yet there is nothing to protect, and the kubelet pulls for itself.
	runtime := m.runtime.Get()
	if runtime == nil {
		return nil
	}
	for _, pod := range spec.GetStaticPods() {
		i := slices.IndexFunc(before.GetStaticPods(), func(old *pb.StaticPod) bool { return old.GetName() == pod.GetName() })
		// Outside a trial, a user's pod with a bad image must not keep everything else from a node that is catching up.
		guarded := spec.GetTrial() != nil || (i >= 0 || adopting) && pod.GetProbe() != nil
		if !guarded || i >= 0 && slices.Equal(before.GetStaticPods()[i].GetImages(), pod.GetImages()) {
			continue
		}
		for _, image := range pod.GetImages() {
			progress(pullStep + image)
			if err := a.registries.EnsureImage(ctx, runtime, image); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish does what comes once a bundle is being enforced: it gets a host's first kubelet, whose lack
// must not keep files and certificates from it, and undoes a drain.
func (a *agent) finish(ctx context.Context, held *desiredState) {
	progress := func(step string) { a.preparation.Set(preparation{ready: held, obstacle: step, working: true}) }
	for a.machine != nil && !watches(held.spec) {
		a.machine.kubelets.keepOnly(held.spec.GetKubelet().GetVersion())
		err := a.machine.kubelets.ensure(ctx, held.spec.GetKubelet(), progress)
		if err == nil {
			err = a.uncordon(ctx, held)
		}
		if ctx.Err() != nil {
			return
		}
		if next := (preparation{ready: held, obstacle: message(err)}); next != a.preparation.Get() {
			a.preparation.Set(next)
		}
		if err == nil || !watch.Sleep(ctx, retry) {
			return
		}
	}
}

// uncordon waits for the new kubelet to be healthy. It tells the gate to wait too, except while the
// kubelet's own error says more.
func (a *agent) uncordon(ctx context.Context, held *desiredState) error {
	if _, err := os.Stat(a.path(drainedPath)); err != nil {
		return nil //nolint:nilerr // The node was not drained.
	}
	for {
		report, changed := a.report.Watch()
		current := report.GetAppliedHash() == held.hash && len(report.GetComponents()) > 0
		if current && report.GetComponents()[0].GetHealthy() {
			break
		}
		obstacle := uncordonStep
		if current && report.GetFailedHash() != "" {
			obstacle = ""
		}
		if obstacle != a.preparation.Get().obstacle {
			a.preparation.Set(preparation{ready: held, obstacle: obstacle, working: obstacle != ""})
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := kube.Uncordon(ctx, a.Root, a.self.Name); err != nil && !errors.Is(err, kube.ErrNoKubelet) {
		return err
	}
	return os.Remove(a.path(drainedPath))
}
