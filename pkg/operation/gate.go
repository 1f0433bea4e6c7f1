package operation

import (
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/internal/undo"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// verdict is how the last wave stands at its gate.
type verdict struct {
	// problem is nil once the wave has passed.
	problem *pb.Failure
	// final is true if waiting for the timeout would not help.
	final bool
	// progressed is when what it waits for last made progress.
	progressed time.Time
}

func (v verdict) passed() bool { return v.problem == nil }

// waitingFor passes if there is nothing to wait for.
func waitingFor(what string) verdict {
	if what == "" {
		return verdict{}
	}
	return verdict{problem: &pb.Failure{Message: what}}
}

func (e engine) gate() verdict {
	begun, runsTask := e.op.GetWaveTime() != nil, task.Of(e.phase) != ""
	switch {
	case !begun:
		return verdict{}
	case runsTask && e.reverting():
		// No task is undone.
		return verdict{}
	case runsTask:
		return waitingFor(e.view.task())
	case e.phase.GetGate() == storage.Gate_GATE_ADDONS:
		v := waitingFor(e.view.Addons.Waiting)
		v.progressed = e.anyProgress()
		return v
	case e.phase.GetGate() == storage.Gate_GATE_DELIVERED && e.overdue():
		return verdict{}
	}
	var first verdict
	for _, node := range e.view.Nodes {
		switch {
		case !e.owesProof(node):
		case node.Failed && !e.phase.GetQuiet():
			return verdict{problem: node.Problem, final: true}
		default:
			// A slow host buys no time for one that is stuck.
			if problem := e.lacks(node); problem != nil && (first.passed() || e.stalled(node.Progressed) && !e.stalled(first.progressed)) {
				first = verdict{problem: problem, progressed: node.Progressed}
			}
		}
	}
	return first
}

// owesProof reports whether the gate waits for a node.
func (e engine) owesProof(node Node) bool {
	if rolling(e.phase) {
		// A wave has only nodes that were connected when it began, so from then on silence is a failure.
		return slices.Contains(e.op.GetWave(), node.Name) && !e.forcedPast(node)
	}
	named := len(e.phase.GetNodes()) == 0 || slices.Contains(e.phase.GetNodes(), node.Name)
	// Where nothing restarts, one that is away holds nothing up. It catches up when it returns.
	return named && (node.Presence == Connected || !e.phase.GetQuiet())
}

// forcedPast reports whether --force takes a rotation that cannot go back past a worker whose time is up.
// It does not while every worker that has tried the phase, and more than one, is lost: the phase is then the cause.
func (e engine) forcedPast(node Node) bool {
	if !e.forced() || node.Controller || undo.Possible(e.op) || !e.paused() && !e.stalled(node.Progressed) && !node.Failed {
		return false
	}
	lost := e.count(func(other Node) bool { return !other.Controller && state.HasMoved(e.op, other.Name) && !e.works(other) })
	return lost <= 1 || e.workerProved()
}

// works reports whether a node has its bundle, and the bundle has broken nothing. A fault from before
// is excused, unless an operation that gave way may have left it: that one would spread.
func (e engine) works(node Node) bool {
	if node.Presence != Connected || !node.Applied {
		return false
	}
	if node.Healthy || !node.Passed {
		return node.Healthy
	}
	ahead, _ := e.state.LeftAhead(node.Name, nil)
	return !ahead
}

// lacks returns what a node has yet to show at this phase's gate, or nil.
func (e engine) lacks(node Node) *pb.Failure {
	gate := e.phase.GetGate()
	mustWork := gate == storage.Gate_GATE_HEALTHY || gate == storage.Gate_GATE_KUBELETS
	switch {
	case node.Presence != Connected, !node.Applied, mustWork && !e.works(node):
		return node.Problem
	case gate == storage.Gate_GATE_KUBELETS && node.Uncertified && !node.isolatedAndPassed():
		return &pb.Failure{Message: uncertified(node)}
	case gate == storage.Gate_GATE_SERVED && node.Behind != "":
		return &pb.Failure{Message: node.Behind}
	}
	return nil
}

// isolatedAndPassed reports whether the node itself has found that it was isolated before the change.
// Isolation that only Kubernetes shows may be the change's doing.
func (n Node) isolatedAndPassed() bool { return n.Isolated && n.Passed }

func uncertified(node Node) string {
	return "kubelet on " + node.Name + ": has yet to get a certificate from the new CA"
}
