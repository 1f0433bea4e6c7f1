package nodelet

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/rehearsal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// rehearsalLimit is twenty times what an idle host needs.
	rehearsalLimit = 20 * time.Second
	// rehearsalShare is the inverse of the part of a short gate's time that a rehearsal may take.
	rehearsalShare = 3
)

// baselineAndRehearsal takes the baseline while it rehearses, since both come before anything is touched.
func (a *agent) baselineAndRehearsal(ctx context.Context, before, next *desiredState, progress func(string)) (*storage.Baseline, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.rehearse(ctx, before, next) })
	baseline := a.baselineFor(ctx, before, next, progress)
	return baseline, group.Wait()
}

// rehearse returns an error if a pod of the control plane would not start under the next bundle.
func (a *agent) rehearse(ctx context.Context, before, next *desiredState) error {
	// Only the first controller of a change of config is given a way to lead. All get the same flags, so it speaks for the rest.
	// A revert and a boot have no trial.
	trial, runtime := next.spec.GetTrial(), a.runtime()
	if trial.GetLeadThrough() == nil || next.wentBack || runtime == nil {
		return nil
	}
	change := rehearsal.Change{Before: before.rehearsed(), Next: next.rehearsed(), Limit: rehearsalLimit}
	if limit := trial.GetRevertAfter(); limit != nil {
		change.Limit = min(rehearsalLimit, limit.AsDuration()/rehearsalShare)
	}
	for _, component := range a.report.Get().GetComponents() {
		if component.GetHealthy() {
			change.Healthy = append(change.Healthy, component.GetName())
		}
	}
	return a.rehearsals.Try(ctx, runtime, change)
}

func (h *desiredState) rehearsed() rehearsal.Bundle {
	b := rehearsal.Bundle{Spec: h.spec}
	for _, c := range h.spec.GetCertificates() {
		b.Certificates = append(b.Certificates,
			&pb.File{Path: c.GetPath(), Content: h.certificates[c.GetPath()].GetPem(), Mode: 0o600, Owner: c.GetOwner()})
	}
	return b
}

// clearRehearsals removes what a nodelet that was killed in a rehearsal has left.
func (a *agent) clearRehearsals(ctx context.Context) error {
	if runtime, err := a.machine.runtime.Until(ctx, func(r *cri.Runtime) bool { return r != nil }); err == nil {
		a.rehearsals.Clear(ctx, runtime)
	}
	return nil
}
