package health

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Course returns the way that an operation takes, and where on it each node is.
func (s *Survey) Course(op *storage.Operation) *pb.Course {
	course := &pb.Course{Phase: op.GetPhase()}
	for _, phase := range op.GetPhases() {
		course.Phases = append(course.Phases, phase.GetName())
	}
	if op.GetEndTime() != nil {
		return course
	}
	s.addControls(op, course)
	switch phase := state.CurrentPhase(op); {
	case op.GetMaintenance() != nil:
		s.placeTurns(op, course)
	case state.Queued(op) && len(op.GetMoved()) == 0:
		// Whom it affects depends on how those before it end.
	case task.Of(phase) != "", phase.GetWait() != nil:
	case phase.GetGate() == storage.Gate_GATE_ADDONS, phase.GetGate() == storage.Gate_GATE_OVERLAP:
	default:
		s.placeNodes(op, course)
	}
	course.Awaited = course.GetAwaited()[:min(len(course.GetAwaited()), maxProblems)]
	return course
}

// addControls asks the state machine itself, so that what is offered is what it takes.
func (s *Survey) addControls(op *storage.Operation, course *pb.Course) {
	if op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING {
		return
	}
	for _, control := range []pb.Control{pb.Control_CONTROL_PAUSE, pb.Control_CONTROL_RESUME, pb.Control_CONTROL_ABORT} {
		after, _, err := state.Apply(s.State, &storage.Command{Time: timestamppb.New(s.Now), Action: &storage.Command_ControlOperation{
			ControlOperation: &storage.ControlOperation{Id: op.GetId(), Control: control},
		}})
		switch {
		case err != nil && control == pb.Control_CONTROL_ABORT:
			course.AbortRefusal = err.Error()
		// All of them count, since a control of the rotation of every key reaches the rotations that it has begun.
		case err == nil && !slices.EqualFunc(s.State.GetOperations(), after.GetOperations(), sameStanding):
			course.Controls = append(course.Controls, control)
		}
	}
}

// sameStanding overlooks the count of steps, which any control raises, and the clock that any resume of a drain or a reboot restarts.
func sameStanding(a, b *storage.Operation) bool {
	if a == b {
		return true
	}
	b = proto.CloneOf(b)
	b.Steps, b.WaveTime = a.GetSteps(), a.GetWaveTime()
	return proto.Equal(a, b)
}

func (s *Survey) placeNodes(op *storage.Operation, course *pb.Course) {
	view := operation.View{Now: s.Now, Since: s.Since, Nodes: s.nodesFor(op)}
	if state.CurrentPhase(op).GetOrder() == storage.Order_ORDER_ROLLING && s.State.Blocker(op) != nil {
		// The engine has no use for this while another goes first.
		for i := range view.Nodes {
			before, after := s.Resolver.Step(s.State, op, s.Nodes[i].Record)
			view.Nodes[i].Affected = before.Hash != after.Hash
		}
	}
	standing := operation.StandingOf(s.State, op, view)
	course.Done, course.Changing, course.Pending = standing.Done, standing.Changing, standing.Pending
	for _, name := range standing.Changing {
		lack, problem := standing.Lacks[name], s.Node(name).Problem
		if lack == nil {
			continue
		}
		if problem == nil || Describe(problem) != lack.GetMessage() {
			// The gate asks for more than health, and says so in the form that Describe has.
			component, message, _ := strings.Cut(lack.GetMessage(), " on "+name+": ")
			problem = &pb.Problem{Blocks: pb.Condition_CONDITION_CONVERGED, Node: name, Component: component, Message: message}
		}
		course.Awaited = append(course.Awaited, problem)
	}
}

func (s *Survey) placeTurns(op *storage.Operation, course *pb.Course) {
	m := op.GetMaintenance()
	// Unlike its count of those that are done, this has the hosts that were passed over too.
	course.DoneUnnamed = uint32(max(0, int(m.GetTotal())-len(m.GetPending())-len(m.GetTurns())))
	// After an abort, no further turn comes. Nor does that of a node that has been removed.
	if op.GetState() != pb.OperationState_OPERATION_STATE_REVERTING {
		course.Pending = slices.DeleteFunc(slices.Sorted(slices.Values(m.GetPending())), func(name string) bool { return s.Node(name) == nil })
	}
	stages := map[storage.Turn_Stage]string{
		storage.Turn_STAGE_INSPECT:  "its workloads are being noted",
		storage.Turn_STAGE_DRAIN:    "its pods are being evicted",
		storage.Turn_STAGE_REBOOT:   "it has been told to reboot",
		storage.Turn_STAGE_RETURN:   "it has booted, and has yet to be healthy",
		storage.Turn_STAGE_UNCORDON: "it is being uncordoned",
		storage.Turn_STAGE_SETTLE:   "its workloads have yet to be as available as they were",
	}
	byNode := func(a, b *storage.Turn) int { return strings.Compare(a.GetNode(), b.GetNode()) }
	for _, turn := range slices.SortedFunc(slices.Values(m.GetTurns()), byNode) {
		course.Changing = append(course.Changing, turn.GetNode())
		course.Awaited = append(course.Awaited, &pb.Problem{Node: turn.GetNode(), Message: cmp.Or(turn.GetFailure(), stages[turn.GetStage()])})
	}
}
