package takeover

import (
	"context"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

// GiveBack returns the whole host to the old tool, and leaves no journal. It does nothing once the takeover is committed.
func (t *Takeover) GiveBack(ctx context.Context) error {
	if !t.Reversible() {
		return nil
	}
	if err := t.giveControlPlaneBack(ctx); err != nil {
		return err
	}
	p := t.journal.Kubelet
	if err := t.goBack(p, func() error { return t.Machine.StopOwnKubelet(ctx) }); err != nil {
		return err
	}
	if err := inTurn(func() error { return t.release(ctx, p) }, func() error { return t.remove(journalPath) }); err != nil {
		return err
	}
	t.journal = journal{}
	t.dropCopies(p)
	return nil
}

// goBack takes a part as far as restarting.
func (t *Takeover) goBack(p *part, stopOurs func() error) error {
	for !p.is(restarting) {
		var err error
		next := restoring
		switch p.Step {
		case taken:
			next = leaving
		case leaving:
			err = stopOurs()
		case restoring:
			next, err = restarting, t.restoreFiles(p)
		default:
		}
		if err != nil {
			return err
		}
		if err := t.advance(p, next); err != nil {
			return err
		}
	}
	return nil
}

func (t *Takeover) giveControlPlaneBack(ctx context.Context) error {
	p := t.journal.ControlPlane
	if p == nil {
		return nil
	}
	end := func(pods ...string) error {
		t.Progress("stopping " + pods[0] + ", to go back to " + t.journal.Tool + "'s")
		for _, pod := range pods {
			// With no record of the path, nodelet has never written there.
			if t.recorded(bundle.ManifestPath(pod)) {
				if err := t.remove(bundle.ManifestPath(pod)); err != nil {
					return err
				}
			}
		}
		return t.Machine.EndPods(ctx, pods...)
	}
	start := func(pods ...string) error {
		for _, e := range p.Entries {
			if slices.Contains(pods, e.Pod) {
				if err := t.restore(e); err != nil {
					return err
				}
			}
		}
		return nil
	}
	stopOurs := func() error {
		return inTurn(
			func() error { return end(apiServerAndClients...) },
			func() error { return end(bundle.Etcd) },
			func() error { return t.Machine.NoEtcd(ctx) },
		)
	}
	if err := inTurn(
		func() error { return t.goBack(p, stopOurs) },
		func() error { return t.release(ctx, p) },
		func() error { return start(bundle.Etcd, bundle.APIServer) },
	); err != nil {
		return err
	}
	// The managers exit if their apiserver does not answer, and would then sit out a back-off.
	t.Progress("starting the old " + bundle.APIServer)
	t.Machine.AwaitAPIServer(ctx)
	if err := start(bundle.ControllerManager, bundle.Scheduler); err != nil {
		return err
	}
	t.journal.ControlPlane = nil
	if err := t.save(); err != nil {
		return err
	}
	t.dropCopies(p)
	return nil
}
