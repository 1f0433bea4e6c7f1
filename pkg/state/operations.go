package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/internal/undo"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	keptOperations = 100
	// maxUnfinished stops a script from piling changes on a cluster that cannot take them.
	maxUnfinished = 32
)

// Operation returns the operation with this ID, or nil.
func (s State) Operation(id uint32) *storage.Operation {
	for _, op := range s.GetOperations() {
		if op.GetId() == id {
			return op
		}
	}
	return nil
}

// Unfinished returns the operations that have not ended, oldest first.
func (s State) Unfinished() []*storage.Operation {
	return slices.DeleteFunc(slices.Clone(s.GetOperations()), func(op *storage.Operation) bool { return op.GetEndTime() != nil })
}

// Restarts reports whether an operation is in a phase that needs a turn, since it may restart things.
func Restarts(op *storage.Operation) bool { return op.GetExclusive() && !CurrentPhase(op).GetQuiet() }

// Queued reports whether an operation waits for its turn.
func Queued(op *storage.Operation) bool {
	return op.GetState() == pb.OperationState_OPERATION_STATE_QUEUED
}

// Blocker returns the operation for which op must wait, or nil.
func (s State) Blocker(op *storage.Operation) (blocker *storage.Operation) {
	if rebuild := s.overtaker(op); rebuild != nil {
		return rebuild
	}
	// One that is undone from a wait has given up its turn, and needs it back for the phase before.
	returns := op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING && CurrentPhase(op).GetWait() != nil && undo.GoesFurther(op)
	if !returns && (!Queued(op) || !Restarts(op)) {
		return nil
	}
	for _, other := range s.Unfinished() {
		switch {
		case other.GetId() == op.GetId() || !Restarts(other):
		case !Queued(other):
			return other
		case blocker == nil && !returns && other.GetTicket() < op.GetTicket():
			blocker = other
		}
	}
	return blocker
}

// enqueue puts an operation behind all that wait, and runs it if there are none.
func (s State) enqueue(op *storage.Operation) {
	op.State, op.Ticket = pb.OperationState_OPERATION_STATE_QUEUED, s.GetSerial()
	if s.Blocker(op) == nil {
		op.State = pb.OperationState_OPERATION_STATE_RUNNING
	}
}

// CurrentPhase returns the phase that an operation is in.
func CurrentPhase(op *storage.Operation) *storage.Phase { return op.GetPhases()[op.GetPhase()] }

func (s State) addOperation(c *storage.Command, planned *storage.Operation) (uint32, error) {
	if len(planned.GetPhases()) == 0 {
		return 0, refusal.Invalid.Errorf("an operation needs a phase")
	}
	if unfinished := s.Unfinished(); len(unfinished) >= maxUnfinished && !preempts(planned) && !s.answersLeak(planned) {
		return 0, refusal.Precondition.Errorf("%d operations are waiting already; `ctl status` shows what holds up the first", len(unfinished))
	}
	if planned.GetRotateAll() != nil && s.RotatingAll() != nil {
		return 0, refusal.Conflict.Errorf("another rotation of every key has begun meanwhile; try again")
	}
	if err := cmp.Or(s.checkBesideAdoption(planned), s.checkMaintenance(planned)); err != nil {
		return 0, err
	}
	op := shallow(planned)
	op.Id, op.Actor, op.CreateTime = 1, c.GetActor(), c.GetTime()
	if all := s.GetOperations(); len(all) > 0 {
		op.Id = all[len(all)-1].GetId() + 1
	}
	s.enqueue(op)
	s.Operations = slices.DeleteFunc(append(slices.Clone(s.GetOperations()), op), func(old *storage.Operation) bool {
		// The history reads how a revision ended from its operation.
		return old.GetEndTime() != nil && len(old.GetMoved()) == 0 && old.GetId()+keptOperations <= op.GetId() &&
			s.GetRevisions()[old.GetRevision()] == nil
	})
	return op.GetId(), nil
}

// edit puts a copy of an operation in its place and returns it.
func (s State) edit(op *storage.Operation) *storage.Operation {
	i := slices.Index(s.GetOperations(), op)
	s.Operations = slices.Clone(s.GetOperations())
	s.Operations[i] = shallow(op)
	s.Operations[i].Steps++
	return s.Operations[i]
}

func (s State) stepOperation(c *storage.Command, step *storage.StepOperation) error {
	op := s.Operation(step.GetId())
	if op == nil || op.GetEndTime() != nil || op.GetSteps() != step.GetSteps() {
		return refusal.Conflict.Errorf("operation %d has moved on", step.GetId())
	}
	if blocker := s.Blocker(op); blocker != nil {
		return refusal.Conflict.Errorf("operation %d must wait for operation %d", op.GetId(), blocker.GetId())
	}
	op = s.edit(op)
	reverting := op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING

	switch step := step.GetStep().(type) {
	case *storage.StepOperation_Start_:
		if Queued(op) {
			baseReached := s.GetTarget().GetRevisions().GetKubelet() == s.GetRevisions()[op.GetRevision()].GetBase()
			op.Phases = undo.Reconsidered(op, baseReached)
			if op.GetWaveTime() != nil {
				op.WaveTime = c.GetTime()
			}
		}
		op.State, op.Failure = pb.OperationState_OPERATION_STATE_RUNNING, nil
	case *storage.StepOperation_Move_:
		s.move(op, step.Move, reverting)
		// An overlap runs from its first step, however many nodes are seen afterwards.
		if op.GetWaveTime() == nil || CurrentPhase(op).GetGate() != storage.Gate_GATE_OVERLAP {
			op.Wave, op.WaveTime = step.Move.GetWave(), c.GetTime()
		}
	case *storage.StepOperation_EndPhase_:
		op.Moved, op.AllMoved, op.Wave, op.WaveTime = nil, false, nil, nil
		if reverting {
			s.previousPhase(c, op)
		} else {
			op.Failure = cmp.Or(step.EndPhase.GetRefused(), op.GetFailure())
			s.nextPhase(c, op)
		}
	case *storage.StepOperation_Revert:
		s.revert(c, op, step.Revert)
	case *storage.StepOperation_GiveWay_:
		if !kind.ChangesConfig(op) {
			s.enqueue(op)
			break
		}
		if op.GetAllMoved() {
			s.fold(op)
		}
		op.AllMoved, op.Wave = false, nil
		op.Failure = cmp.Or(op.GetFailure(), &pb.Failure{Message: "it could not go on, so a newer change took over"})
		s.end(c, op, pb.OperationState_OPERATION_STATE_FAILED)
	case *storage.StepOperation_Pause:
		op.State, op.Failure = pb.OperationState_OPERATION_STATE_PAUSED, step.Pause
	default:
		return refusal.Invalid.Errorf("the step is none that this release knows")
	}
	return nil
}

func (s State) move(op *storage.Operation, move *storage.StepOperation_Move, back bool) {
	switch {
	case move.GetAll():
		op.Moved, op.AllMoved = nil, !back
	case back:
		moved := op.GetMoved()
		if op.GetAllMoved() {
			moved = s.index.nodes.rows.Keys()
		}
		op.AllMoved = false
		op.Moved = slices.DeleteFunc(slices.Clone(moved), func(name string) bool { return slices.Contains(move.GetNodes(), name) })
	default:
		op.Moved = slices.Compact(slices.Sorted(slices.Values(slices.Concat(op.GetMoved(), move.GetNodes()))))
	}
}

// fold makes the phase's target the cluster's. Nodes that were absent catch up from that.
func (s State) fold(op *storage.Operation) {
	phase := shallow(CurrentPhase(op))
	phase.Replaced = replacedBy(s.GetTarget(), phase.GetTarget())
	op.Phases = slices.Clone(op.GetPhases())
	op.Phases[op.GetPhase()] = phase
	s.Target = Overlay(s.GetTarget(), phase.GetTarget())
	s.endAdoption()
	for _, old := range s.GetOperations() {
		if old.GetEndTime() != nil && len(old.GetMoved()) > 0 && covers(phase.GetTarget(), CurrentPhase(old).GetTarget()) {
			s.edit(old).Moved = nil
		}
	}
}

func (s State) nextPhase(c *storage.Command, op *storage.Operation) {
	s.fold(op)
	switch {
	case int(op.GetPhase())+1 < len(op.GetPhases()):
		hadTurn := Restarts(op)
		if op.Phase++; !hadTurn && Restarts(op) {
			s.enqueue(op)
		}
		if task.Of(CurrentPhase(op)) == task.PurgeKeys {
			s.retire(c, op.GetRotation().GetKey())
		}
	case op.GetFailure() != nil:
		s.end(c, op, pb.OperationState_OPERATION_STATE_FAILED)
	default:
		s.end(c, op, pb.OperationState_OPERATION_STATE_SUCCEEDED)
		if preempts(op) {
			s.beginTokenOverlap(c, op.GetRotation())
		}
	}
}

func (s State) end(c *storage.Command, op *storage.Operation, how pb.OperationState) {
	s.leaveRebuild(c, op)
	op.State, op.EndTime, op.Held = how, c.GetTime(), false
	s.endStep(op)
	if op.GetMaintenance() != nil {
		s.trimMaintenance(c, op)
	}
	outcome := strings.ToLower(strings.TrimPrefix(how.String(), "OPERATION_STATE_"))
	if op.GetFailure() != nil {
		outcome += ": " + op.GetFailure().GetMessage()
	}
	s.record(c.GetTime(), op.GetActor(), fmt.Sprintf("operation %d: %s", op.GetId(), op.GetSummary()), outcome)
}

// previousPhase is the inverse of nextPhase. No node's target changes: all count as moved again, and
// go back in the phase's own order.
func (s State) previousPhase(c *storage.Command, op *storage.Operation) {
	if !undo.GoesFurther(op) {
		s.end(c, op, pb.OperationState_OPERATION_STATE_REVERTED)
		return
	}
	op.Phase--
	op.AllMoved = true
	s.Target = Overlay(s.GetTarget(), CurrentPhase(op).GetReplaced())
}

// Revertible reports whether an operation can be undone from where it stands.
func Revertible(op *storage.Operation) bool { return undo.Possible(op) }

func (s State) revert(c *storage.Command, op *storage.Operation, cause *pb.Failure) {
	op.State, op.Failure, op.Held = pb.OperationState_OPERATION_STATE_REVERTING, cause, false
	op.Wave, op.WaveTime = nil, nil
	s.dropRevision(c, op)
}

// dropRevision makes the config what it was before op. The changes queued behind op contain its
// mistake, so they are cancelled.
func (s State) dropRevision(c *storage.Command, op *storage.Operation) {
	if !kind.ChangesConfig(op) {
		return
	}
	s.Revision = s.GetRevisions()[op.GetRevision()].GetBase()
	for _, later := range s.Unfinished() {
		if later.GetRevision() > op.GetRevision() {
			later = s.edit(later)
			later.Failure = &pb.Failure{Message: fmt.Sprintf("it builds on revision %d, which was undone; make the change again", op.GetRevision())}
			s.end(c, later, pb.OperationState_OPERATION_STATE_CANCELLED)
		}
	}
}

func (s State) controlOperation(c *storage.Command, control *storage.ControlOperation) error {
	op := s.Operation(control.GetId())
	switch {
	case op == nil:
		return refusal.NotFound.Errorf("there is no operation %d; `ctl operation list` shows them", control.GetId())
	case op.GetEndTime() != nil:
		return refusal.Precondition.Errorf("operation %d has ended; `ctl rollback` undoes a change", op.GetId())
	case op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING:
		return refusal.Precondition.Errorf("operation %d is being reverted, and must finish that", op.GetId())
	}
	op = s.edit(op)
	cause := &pb.Failure{Message: "aborted by " + c.GetActor()}
	switch {
	case op.GetRotateAll() != nil:
		return s.controlRotateAll(c, op, control.GetControl())
	case control.GetControl() == pb.Control_CONTROL_PAUSE, control.GetControl() == pb.Control_CONTROL_RESUME:
		op.Held = control.GetControl() == pb.Control_CONTROL_PAUSE
		if !op.GetHeld() && op.GetMaintenance() != nil {
			resumeMaintenance(c, op)
		}
	case control.GetControl() == pb.Control_CONTROL_SKIP_WAIT:
		return skipWait(op)
	case control.GetControl() != pb.Control_CONTROL_ABORT:
		return refusal.Invalid.Errorf("say what to do: pause, resume or abort")
	case s.Blocker(op) != nil && op.GetPhase() == 0 && op.GetWaveTime() == nil:
		op.Failure = cause
		s.end(c, op, pb.OperationState_OPERATION_STATE_CANCELLED)
		s.dropRevision(c, op)
	case op.GetMaintenance() != nil:
		s.abortMaintenance(c, op, cause)
	case s.Blocker(op) != nil:
		return refusal.Precondition.Errorf("operation %d has begun, and waits for operation %d before it can go on or back", op.GetId(),
			s.Blocker(op).GetId())
	case !undo.Possible(op):
		return undo.Refusal(op)
	default:
		s.revert(c, op, cause)
	}
	return nil
}

// skipWait takes an operation that is being edited.
func skipWait(op *storage.Operation) error {
	if CurrentPhase(op).GetWait() == nil {
		return refusal.Precondition.Errorf("operation %d is in no wait that can be skipped, but in the phase %q; "+
			"to shorten a rotation's overlap, repeat its command with --overlap or --keep-old", op.GetId(), CurrentPhase(op).GetName())
	}
	phase := shallow(CurrentPhase(op))
	phase.Wait = durationpb.New(0)
	op.Phases = slices.Clone(op.GetPhases())
	op.Phases[op.GetPhase()] = phase
	return nil
}
