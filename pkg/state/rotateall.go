package state

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// RotatingAll returns the operation that is replacing every key, or nil.
func (s State) RotatingAll() *storage.Operation {
	for _, op := range s.GetOperations() {
		if op.GetEndTime() == nil && op.GetRotateAll() != nil {
			return op
		}
	}
	return nil
}

// AwaitedHolder returns the credentials that a rotation must not end before they are renewed, or nil.
func (s State) AwaitedHolder(rotation *storage.Operation) *storage.Holder {
	all := s.RotatingAll().GetRotateAll()
	holder := all.GetAwaited()
	if rotation.GetRotation().GetKey() != EyewallCA || stepOf(all, rotation) < 0 || s.GetAccess()[holder.GetName()].GetId() != holder.GetId() {
		return nil
	}
	return holder
}

func stepOf(all *storage.RotateAll, rotation *storage.Operation) int {
	return slices.IndexFunc(all.GetSteps(), func(step *storage.RotateAll_Step) bool { return step.GetOperation() == rotation.GetId() })
}

// answersLeak reports whether an operation is part of the answer to a compromise, which no queue may keep out.
func (s State) answersLeak(planned *storage.Operation) bool {
	return len(planned.GetRotateAll().GetCompromised()) > 0 ||
		planned.GetRotation() != nil && len(s.RotatingAll().GetRotateAll().GetCompromised()) > 0
}

// editAll is edit for an operation whose RotateAll changes too.
func (s State) editAll(op *storage.Operation) *storage.Operation {
	op = s.edit(op)
	op.RotateAll = proto.CloneOf(op.GetRotateAll())
	return op
}

// stepRotateAll returns the operation's ID.
func (s State) stepRotateAll(c *storage.Command, step *storage.StepRotateAll) (string, error) {
	op := s.RotatingAll()
	if op == nil || op.GetId() != step.GetId() {
		return "", refusal.Conflict.Errorf("operation %d has just ended; `ctl operation list` shows how", step.GetId())
	}
	var err error
	switch step := step.GetStep().(type) {
	case *storage.StepRotateAll_Begin_:
		err = s.beginStep(c, op, step.Begin)
	case *storage.StepRotateAll_Resume:
		op = s.editAll(op)
		was, now := op.GetRotateAll().GetChoices(), step.Resume
		op.RotateAll.Choices = &storage.RotateAll_Choices{
			KeepOld: cmp.Or(now.GetKeepOld(), was.GetKeepOld()), Overlap: cmp.Or(now.GetOverlap(), was.GetOverlap()),
			Force: now.GetForce() || was.GetForce(), Urgent: now.GetUrgent() || was.GetUrgent(),
		}
		op.Held, op.Failure = false, nil
		s.passChoicesOn(op)
	case *storage.StepRotateAll_Renewed_:
		s.editAll(op).RotateAll.Awaited = nil
	default:
		err = refusal.Invalid.Errorf("the step is none that this release knows")
	}
	return fmt.Sprint(op.GetId()), err
}

func (s State) beginStep(c *storage.Command, op *storage.Operation, begin *storage.StepRotateAll_Begin) error {
	steps := op.GetRotateAll().GetSteps()
	if int(begin.GetIndex()) >= len(steps) || steps[begin.GetIndex()].GetOperation() != 0 || op.GetHeld() {
		return refusal.Conflict.Errorf("operation %d has moved on", op.GetId())
	}
	if begin.GetStart() != nil {
		if _, err := s.startOperation(c, begin.GetStart()); err != nil {
			return err
		}
	}
	rotation := s.Rotating(steps[begin.GetIndex()].GetKey())
	if rotation == nil {
		return refusal.Conflict.Errorf("the rotation that operation %d was to join has ended", op.GetId())
	}
	op = s.editAll(s.RotatingAll())
	op.RotateAll.Steps[begin.GetIndex()].Operation = rotation.GetId()
	s.passChoices(op.GetRotateAll(), rotation)
	return nil
}

// rotationsOf returns the rotations under way that an operation has begun. After a compromise, those of others count too,
// since it must wait for them: their new keys have leaked as well.
func (s State) rotationsOf(op *storage.Operation) []*storage.Operation {
	all := op.GetRotateAll()
	return slices.DeleteFunc(s.Unfinished(), func(other *storage.Operation) bool {
		return other.GetRotation() == nil || stepOf(all, other) < 0 && len(all.GetCompromised()) == 0
	})
}

// passChoicesOn gives an operation's rotations its choices, and lets them go on.
func (s State) passChoicesOn(op *storage.Operation) {
	for _, rotation := range s.rotationsOf(op) {
		s.passChoices(op.GetRotateAll(), rotation)
	}
	s.holdRotations(op, false)
}

func (s State) passChoices(all *storage.RotateAll, rotation *storage.Operation) {
	key, chosen := keys.Named(rotation.GetRotation().GetKey()), all.GetChoices()
	// A token's phases are planned for its overlap.
	if key.Method != keys.Preempting {
		// It fails only for a rotation that has ended.
		_, _ = s.amendRotation(&storage.AmendRotation{
			Id: rotation.GetId(), Overlap: key.OverlapIn(all), Force: chosen.GetForce(),
			Urgent: chosen.GetUrgent() && (key.SignsPods || key.KeptByPods && s.GetAdoption() != nil),
		})
	}
}

func (s State) holdRotations(op *storage.Operation, held bool) {
	for _, rotation := range s.rotationsOf(op) {
		if rotation.GetState() != pb.OperationState_OPERATION_STATE_REVERTING {
			s.edit(rotation).Held = held
		}
	}
}

// endStep notes the end of a rotation in the operation that began it. One that was undone pauses that, rather than be tried for ever.
func (s State) endStep(rotation *storage.Operation) {
	op := s.RotatingAll()
	i := stepOf(op.GetRotateAll(), rotation)
	if i < 0 {
		return
	}
	op = s.editAll(op)
	step := op.GetRotateAll().GetSteps()[i]
	if step.Done = rotation.GetState() == pb.OperationState_OPERATION_STATE_SUCCEEDED; step.GetDone() {
		return
	}
	// A token's rotation ends early only if a newer one takes over.
	if step.Operation = 0; !preempts(rotation) {
		op.Held, op.Failure = true, &pb.Failure{
			Message: fmt.Sprintf("operation %d (%s) was undone: %s", rotation.GetId(), rotation.GetSummary(), rotation.GetFailure().GetMessage()),
			Log:     rotation.GetFailure().GetLog(),
		}
	}
}

// controlRotateAll takes an operation that is being edited. A pause reaches its rotations, and an abort leaves them to finish.
func (s State) controlRotateAll(c *storage.Command, op *storage.Operation, control pb.Control) error {
	switch {
	case control == pb.Control_CONTROL_PAUSE, control == pb.Control_CONTROL_RESUME:
		if op.Held = control == pb.Control_CONTROL_PAUSE; !op.GetHeld() {
			op.Failure = nil
		}
		s.holdRotations(op, op.GetHeld())
	case control != pb.Control_CONTROL_ABORT:
		return refusal.Invalid.Errorf("operation %d can be paused, resumed or aborted; to shorten a wait, "+
			"repeat `ctl rotate all` with --urgent, --overlap or --keep-old", op.GetId())
	case s.AwaitsSoundCA():
		return refusal.Precondition.Errorf("operation %d has yet to make a new eyewall CA, without which nobody could get credentials; "+
			"`ctl status` shows what it waits for", op.GetId())
	default:
		s.holdRotations(op, false)
		s.cancelRotateAll(c, op, "aborted by "+c.GetActor()+"; the rotations that it has begun go on")
	}
	return nil
}

func (s State) cancelRotateAll(c *storage.Command, op *storage.Operation, why string) {
	op.AllMoved, op.Failure = false, &pb.Failure{Message: why}
	s.end(c, op, pb.OperationState_OPERATION_STATE_CANCELLED)
}
