package addons

import (
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// These keep an addon's further faults to about a kilobyte of a report.
const (
	moreFaults  = 5
	faultLength = 240
)

// problems are what keeps an addon from being applied and available, by how bad they are.
type problems struct{ failed, pending, unavailable []string }

func (p *problems) addRetry(r retry, prefix string) {
	if r.failed {
		p.failed = append(p.failed, prefix+r.err.Error())
	} else if r.err != nil {
		p.pending = append(p.pending, prefix+r.err.Error())
	}
}

func (p *problems) add(it *item, prefix string) {
	p.addRetry(it.retry, prefix)
	if it.waitsFor != "" && it.waitsFor != heldByHooks {
		p.pending = append(p.pending, prefix+it.live().String()+": waits for "+it.waitsFor)
	}
	if !it.shadowed && it.verdict.missing != "" {
		p.unavailable = append(p.unavailable, prefix+it.live().String()+": "+it.verdict.missing)
	}
}

func (w *worker) status() *pb.AddonStatus {
	var p problems
	p.addRetry(retry{err: w.manifest.err, failed: w.manifest.err != nil}, "")
	p.addRetry(w.noting, "")
	for it := range w.all {
		p.add(it, "")
	}
	if !w.holdsObjects() {
		for _, j := range w.jobs {
			j.report(&p, w.revision.spec.GetJudgeEveryKind())
		}
	}
	if w.holdsObjects() || w.complete() {
		w.passage.report(&p)
	}
	p.addRetry(w.pruning, "")

	status := &pb.AddonStatus{Name: w.revision.name, State: pb.AddonState_ADDON_STATE_APPLIED, Fights: w.fights()}
	worst := p.unavailable
	switch {
	case len(p.failed) > 0:
		status.State, worst = pb.AddonState_ADDON_STATE_FAILED, slices.Concat(p.failed, p.pending)
	case len(p.pending) > 0:
		status.State, worst = pb.AddonState_ADDON_STATE_PENDING, p.pending
	}
	if status.Available = len(worst) == 0; !status.GetAvailable() {
		status.Message = summary(worst)
		for _, problem := range worst[1:min(len(worst), 1+moreFaults)] {
			status.MoreFaults = append(status.MoreFaults, conn.BoundedTo(problem, faultLength))
		}
	}
	return status
}

// summary gives the first problem, which by the order of stages is the likeliest cause of the rest.
func summary(problems []string) string {
	if len(problems) == 1 {
		return conn.Bounded(problems[0])
	}
	return conn.Bounded(fmt.Sprintf("%s (and %d more)", problems[0], len(problems)-1))
}
