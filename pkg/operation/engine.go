package operation

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Held is what an operation waits for when an operator has paused it and no node is still changing.
const Held = "`ctl operation resume`"

// Decision is an operation's next step or, if there is none yet, what it waits for.
type Decision struct {
	Step    *storage.StepOperation
	Waiting string
	// Idle is true if it waits for time to pass or for absent nodes, and nothing is wrong.
	Idle bool
	// stuck is true if it may wait for ever, and can be neither undone nor aborted.
	stuck bool
}

// Next decides what an operation that has not ended does now.
func Next(s state.State, op *storage.Operation, view View) Decision {
	if blocker := s.Blocker(op); blocker != nil {
		return Decision{Waiting: fmt.Sprintf("operation %d (%s) goes first", blocker.GetId(), blocker.GetSummary())}
	}
	e := engine{state: s, op: op, phase: state.CurrentPhase(op), view: view}
	decision := e.decide()
	if decision.stuck && state.Restarts(op) && slices.ContainsFunc(s.Unfinished(), func(other *storage.Operation) bool { return other.GetRevision() > op.GetRevision() }) {
		// An operation that is stuck must not hold up the one that would mend it.
		decision = Decision{Step: &storage.StepOperation{Step: &storage.StepOperation_GiveWay_{GiveWay: &storage.StepOperation_GiveWay{}}}}
	}
	if decision.Step != nil {
		decision.Step.Id, decision.Step.Steps = op.GetId(), op.GetSteps()
	}
	return decision
}

type engine struct {
	state state.State
	op    *storage.Operation
	phase *storage.Phase
	view  View
}

func (e engine) is(s pb.OperationState) bool { return e.op.GetState() == s }

func (e engine) reverting() bool { return e.is(pb.OperationState_OPERATION_STATE_REVERTING) }

func (e engine) decide() Decision {
	if e.is(pb.OperationState_OPERATION_STATE_QUEUED) {
		return start()
	}
	if e.phase.GetGate() == storage.Gate_GATE_OVERLAP {
		return e.overlap()
	}
	if problem, hopeless := e.gate(); problem != nil {
		switch {
		case e.is(pb.OperationState_OPERATION_STATE_PAUSED):
			return Decision{Waiting: problem.GetMessage(), stuck: true}
		case !hopeless && !e.overdue():
			return Decision{Waiting: problem.GetMessage()}
		case !e.reverting():
			return e.fail(problem, hopeless)
		}
		// A node that stays unhealthy on its old target must not keep the others on the bad one.
	}
	if e.is(pb.OperationState_OPERATION_STATE_PAUSED) {
		return start()
	}
	decision, more := e.nextWave()
	// Unlike a change, a rotation loses nothing by letting others go first.
	decision.stuck = decision.stuck || decision.Step == nil && more && e.op.GetRevision() == 0 && !e.reverting() && e.overdue()
	if e.op.GetHeld() {
		decision, more = Decision{Waiting: Held}, true
	}
	if more && decision.Step == nil && e.phase.GetCanary() && !e.reverting() && len(e.op.GetMoved()) > 0 && state.Revertible(e.op) {
		// The canary has passed and may serve for long. An empty wave records that there is no way back.
		return move(&storage.StepOperation_Move{})
	}
	if more {
		return decision
	}
	if e.phase.GetGate() == storage.Gate_GATE_ADDONS {
		return endPhase(e.view.Addons.Refused)
	}
	return endPhase(nil)
}

func endPhase(refused *pb.Failure) Decision {
	return Decision{Step: &storage.StepOperation{Step: &storage.StepOperation_EndPhase_{EndPhase: &storage.StepOperation_EndPhase{Refused: refused}}}}
}

func start() Decision {
	return Decision{Step: &storage.StepOperation{Step: &storage.StepOperation_Start_{Start: &storage.StepOperation_Start{}}}}
}

// gate returns what keeps the nodes that last moved from passing, or nil. hopeless is true if
// waiting for the deadline would not help.
func (e engine) gate() (problem *pb.Failure, hopeless bool) {
	gate := e.phase.GetGate()
	waiting := e.view.Chore
	if gate == storage.Gate_GATE_ADDONS {
		waiting = e.view.Addons.Waiting
	}
	switch clusterWide := gate == storage.Gate_GATE_ADDONS || IsChore(gate); {
	case e.op.GetWaveTime() == nil, IsChore(gate) && e.reverting(), clusterWide && waiting == "", gate == storage.Gate_GATE_DELIVERED && e.overdue():
		return nil, false
	case clusterWide:
		return &pb.Failure{Message: waiting}, false
	}
	needsHealth := gate == storage.Gate_GATE_HEALTHY || gate == storage.Gate_GATE_KUBELETS
	for _, node := range e.view.Nodes {
		switch {
		// An absent worker holds nothing up, nor does any absent node where nothing restarts. It catches up when it returns.
		case !e.gated(node) || node.Presence == Absent && !node.Controller || node.Presence != Connected && e.phase.GetQuiet():
		case node.Failed && !e.phase.GetQuiet():
			return node.Problem, true
		case node.Presence != Connected || !node.Applied || !node.Healthy && needsHealth:
			problem = cmp.Or(problem, node.Problem)
		case gate == storage.Gate_GATE_KUBELETS && node.Uncertified:
			problem = cmp.Or(problem, &pb.Failure{Message: uncertified(node)})
		case gate == storage.Gate_GATE_SERVED && node.Behind != "":
			problem = cmp.Or(problem, &pb.Failure{Message: node.Behind})
		}
	}
	return problem, false
}

func (e engine) gated(node Node) bool {
	if e.phase.GetOrder() == storage.Order_ORDER_AT_ONCE {
		return len(e.phase.GetNodes()) == 0 || slices.Contains(e.phase.GetNodes(), node.Name)
	}
	return slices.Contains(e.op.GetWave(), node.Name)
}

func (e engine) overdue() bool {
	since := e.op.GetWaveTime().AsTime()
	if since.Before(e.view.Since) {
		since = e.view.Since
	}
	return e.phase.GetTimeout() != nil && e.view.Now.Sub(since) > e.phase.GetTimeout().AsDuration()
}

func (e engine) fail(problem *pb.Failure, hopeless bool) Decision {
	failure := &pb.Failure{Message: problem.GetMessage(), Log: problem.GetLog()}
	if !hopeless {
		failure.Message = fmt.Sprintf("after %s, %s", e.phase.GetTimeout().AsDuration(), problem.GetMessage())
	}
	if state.Revertible(e.op) {
		return Decision{Step: &storage.StepOperation{Step: &storage.StepOperation_Revert{Revert: failure}}}
	}
	return Decision{Step: &storage.StepOperation{Step: &storage.StepOperation_Pause{Pause: failure}}}
}
