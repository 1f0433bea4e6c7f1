package nodelet

import (
	"context"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/checks"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// ungatedPatience bounds how long a host that no gate judges waits for its pods, after its kubelet has restarted.
const ungatedPatience = time.Minute

func (a *agent) checks() checks.Host {
	return checks.Host{
		Root: a.Root, Name: a.self.Name, KubeletAge: a.anyKubeletAge, CheckKubelet: a.link.CheckKubelet, Limit: &a.machine.checkLimit,
	}
}

// baselineFor returns what the host is held to under its next bundle. It runs before anything is touched.
func (a *agent) baselineFor(ctx context.Context, before, next *desiredState, progress func(string)) *storage.Baseline {
	id, was := next.spec.GetTrial().GetId(), before.spec.GetTrial().GetId()
	switch {
	case before.spec == nil, next.wentBack:
		return nil
	case id == was && (id != "" || len(checks.Scope(before.spec, next.spec)) == 0):
		// The same change goes on, and this bundle differs in something else.
		return before.baseline
	case id != "" && id == a.lastTrial.id:
		// Its operation let another go first. What the trial has broken meanwhile is no excuse.
		return a.lastTrial.baseline
	}
	var unhealthy []string
	for _, component := range a.report.Get().GetComponents() {
		if !component.GetHealthy() {
			unhealthy = append(unhealthy, component.GetName())
		}
	}
	host := a.checks()
	host.Worked, host.Waiting = a.lastTrial.baseline.GetChecks(), progress
	host.OldAPIServer = a.oldAPIServer(before.spec, next.spec)
	baseline := host.Baseline(ctx, asChecked(before.spec, next.spec), next.spec, unhealthy)
	if id != "" && ctx.Err() == nil {
		a.lastTrial.id, a.lastTrial.baseline = id, baseline
		a.log.Info("the change must keep these checks passing", "trial", id, "checks", baseline.GetChecks())
	}
	return baseline
}

// proving holds the host to the baseline of the bundle that it has applied. Its zero value asks nothing.
type proving struct {
	baseline *storage.Baseline
	proof    *checks.Proof
	// onTrial is true if a gate judges the host. Otherwise addons names those that the checks speak for, if any.
	onTrial bool
	addons  []string
}

// next returns the proving of a bundle: p itself, if that has the same baseline. before is the last that was applied.
func (p *proving) next(ctx context.Context, a *agent, before, held *desiredState) *proving {
	if held.baseline == p.baseline {
		return p
	}
	p.end(ctx)
	if held.baseline == nil || a.machine == nil {
		return &proving{}
	}
	p = &proving{baseline: held.baseline, onTrial: held.spec.GetTrial() != nil}
	var was *pb.Spec
	if held.fallback != nil {
		was = held.fallback.spec
	} else if before != nil && !slices.Contains(held.baseline.GetChecks(), checks.Pods) {
		p.addons = checks.ChangedAddons(before.spec, held.spec)
	}
	p.proof = a.checks().Prove(held.baseline, asChecked(was, held.spec), asChecked(held.spec, was))
	return p
}

func (p *proving) end(ctx context.Context) {
	if p.proof != nil {
		p.proof.Close(ctx)
	}
}

// review runs the checks that are due, adds what they find to a report, and returns how the trial stands.
// processes is how it stands by the processes alone.
func (p *proving) review(ctx context.Context, report *pb.Report, processes standing) standing {
	switch {
	case p.proof == nil:
	case p.onTrial:
		return p.reviewTrial(ctx, report, processes)
	case len(p.addons) > 0:
		p.reviewAddons(ctx, report.GetApplier())
	case time.Since(p.baseline.GetTime().AsTime()) < ungatedPatience && report.GetComponents()[0].GetHealthy():
		addFailure(report, p.proof.Run(ctx))
	}
	return processes
}

func (p *proving) reviewTrial(ctx context.Context, report *pb.Report, state standing) standing {
	defer func() { report.Isolated = p.proof.Isolated() }()
	newlyUnhealthy := slices.ContainsFunc(report.GetComponents(), func(c *pb.ComponentStatus) bool {
		return !c.GetHealthy() && !slices.Contains(p.baseline.GetUnhealthy(), c.GetName())
	})
	if state.pending || newlyUnhealthy {
		// The report says why already, and the checks would only repeat it.
		p.proof.Interrupt()
		state.pending, state.passed = p.proof.Passed().IsZero(), p.proof.Passed()
		return state
	}
	failure := p.proof.Run(ctx)
	if addFailure(report, failure); failure == nil {
		report.PassedHash = report.GetAppliedHash()
	}
	state.pending, state.failed, state.passed = failure != nil, failure.Final(), p.proof.Passed()
	return state
}

// reviewAddons keeps the addons that changed from counting as available until Services and DNS answer as they did.
func (p *proving) reviewAddons(ctx context.Context, seen *pb.ApplierStatus) {
	changed := slices.DeleteFunc(slices.Clone(seen.GetAddons()), func(addon *pb.AddonStatus) bool {
		return !slices.Contains(p.addons, addon.GetName()) || addon.GetState() == pb.AddonState_ADDON_STATE_FAILED
	})
	if len(changed) == 0 || slices.ContainsFunc(changed, func(addon *pb.AddonStatus) bool { return !addon.GetAvailable() }) {
		return
	}
	if failure := p.proof.Run(ctx); failure != nil {
		for _, addon := range changed {
			addon.Available, addon.Message = false, "since it changed, "+message(failure.Err)
		}
	} else {
		p.proof, p.addons = nil, nil
	}
}

func addFailure(report *pb.Report, failure *checks.Failure) {
	if failure != nil {
		report.Components = append(report.Components, &pb.ComponentStatus{Name: failure.Check, Message: message(failure.Err)})
	}
}
