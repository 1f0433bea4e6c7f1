package nodelet

import (
	"context"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/registries"
)

// runtime returns nil until there is one.
func (a *agent) runtime() *cri.Runtime {
	if a.machine == nil {
		return nil
	}
	return a.machine.runtime.Get()
}

func (a *agent) kubeletAge() (age time.Duration, running bool) {
	if a.machine == nil {
		return 0, false
	}
	return a.machine.kubelet.Age()
}

func (a *agent) watchRegistries(ctx context.Context) error {
	a.registries.Run(ctx, a.runtime)
	return nil
}

// succeedWithRegistries is succeed, with the new bundle's registries in place for its pulls.
func (a *agent) succeedWithRegistries(
	ctx context.Context, before, held *desiredState, progress func(string),
) (next *desiredState, err error) {
	if a.machine != nil && a.runtime() == nil && before.spec != nil && registries.MustTry(before.spec, held.spec) {
		progress("waiting for the container runtime, to try the registries")
		if _, err := a.machine.runtime.Until(ctx, func(r *cri.Runtime) bool { return r != nil }); err != nil {
			return nil, err
		}
	}
	if err = a.registries.Prepare(ctx, a.runtime(), before.spec, held.spec, progress); err == nil {
		next, err = a.succeed(ctx, before, held, progress)
	}
	if err != nil {
		a.registries.Abandon(before.spec)
	}
	return next, err
}

// syncRegistries comes before the manifests and the kubelet, which pull through what it writes.
func (a *agent) syncRegistries(ctx context.Context, held *desiredState, o *outcome) error {
	if a.machine != nil && a.runtime() == nil {
		return nil
	}
	result, err := a.registries.Sync(ctx, a.runtime(), held.spec)
	if len(result.Written) > 0 {
		a.log.Info("wrote files", "paths", result.Written)
	}
	for _, repair := range result.Repaired {
		a.noteRepair(o, repair.Path, repair.What)
	}
	return err
}
