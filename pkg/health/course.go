package health

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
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
		placeTurns(op.GetMaintenance(), course)
	case state.Queued(op), task.Of(phase) != "", phase.GetWait() != nil, op.GetRotateAll() != nil:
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
	// A turn that has failed is tried again on a resume. Any other gate opens by itself.
	failedTurn := slices.ContainsFunc(op.GetMaintenance().GetTurns(), func(turn *storage.Turn) bool { return turn.GetFailure() != "" })
	if op.GetHeld() || failedTurn {
		course.Controls = append(course.Controls, pb.Control_CONTROL_RESUME)
	} else {
		course.Controls = append(course.Controls, pb.Control_CONTROL_PAUSE)
	}
	_, _, err := state.Apply(s.State, &storage.Command{Time: timestamppb.New(s.Now), Action: &storage.Command_ControlOperation{
		ControlOperation: &storage.ControlOperation{Id: op.GetId(), Control: pb.Control_CONTROL_ABORT},
	}})
	if err != nil {
		course.AbortRefusal = err.Error()
	} else {
		course.Controls = append(course.Controls, pb.Control_CONTROL_ABORT)
	}
}

func (s *Survey) placeNodes(op *storage.Operation, course *pb.Course) {
	phase, back := state.CurrentPhase(op), op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING
	rolling := phase.GetOrder() == storage.Order_ORDER_ROLLING
	inWave := make(map[string]bool, len(op.GetWave()))
	for _, name := range op.GetWave() {
		inWave[name] = true
	}
	for i := range s.Nodes {
		node, name := &s.Nodes[i], s.Nodes[i].Record.GetName()
		if !inWave[name] && !s.affects(op, node) {
			continue
		}
		sent := state.HasMoved(op, name) != back
		// Where all go at once there is no wave, and a node's turn lasts until it has shown what the gate asks.
		lacks := !node.Applied || node.Problem != nil && !node.passed && phase.GetGate() == storage.Gate_GATE_HEALTHY
		switch {
		case inWave[name], !rolling && sent && lacks:
			course.Changing = append(course.Changing, name)
			if node.Problem != nil {
				course.Awaited = append(course.Awaited, node.Problem)
			}
		case sent:
			course.Done = append(course.Done, name)
		default:
			course.Pending = append(course.Pending, name)
		}
	}
}

func (s *Survey) affects(op *storage.Operation, node *Node) bool {
	phase := state.CurrentPhase(op)
	if phase.GetOrder() != storage.Order_ORDER_ROLLING {
		return len(phase.GetNodes()) == 0 || slices.Contains(phase.GetNodes(), node.Record.GetName())
	}
	// As for the engine, a target that cannot be rendered counts as a change.
	before, after := s.Resolver.Step(s.State, op, node.Record)
	return before.Hash != after.Hash
}

func placeTurns(m *storage.Maintenance, course *pb.Course) {
	course.Pending, course.DoneUnnamed = slices.Sorted(slices.Values(m.GetPending())), m.GetDone()
	stages := map[storage.Turn_Stage]string{
		storage.Turn_STAGE_INSPECT:  "its workloads are being noted",
		storage.Turn_STAGE_DRAIN:    "its pods are being evicted",
		storage.Turn_STAGE_REBOOT:   "it has been told to reboot",
		storage.Turn_STAGE_RETURN:   "it has booted, and has yet to be healthy",
		storage.Turn_STAGE_UNCORDON: "it is being uncordoned",
		storage.Turn_STAGE_SETTLE:   "its workloads have yet to be as available as they were",
	}
	for _, turn := range m.GetTurns() {
		course.Changing = append(course.Changing, turn.GetNode())
		course.Awaited = append(course.Awaited, &pb.Problem{Node: turn.GetNode(), Message: cmp.Or(turn.GetFailure(), stages[turn.GetStage()])})
	}
	slices.Sort(course.GetChanging())
}
