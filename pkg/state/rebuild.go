package state

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// runningRebuild returns the rebuild that has the turn, or nil.
func (s State) runningRebuild() *storage.Operation {
	for _, op := range s.GetOperations() {
		if op.GetRebuild() != nil && op.GetEndTime() == nil && !Queued(op) {
			return op
		}
	}
	return nil
}

// overtaker returns the rebuild for which an operation must wait, even though it has begun, or nil.
func (s State) overtaker(op *storage.Operation) *storage.Operation {
	if op.GetRebuild() != nil || op.GetEndTime() != nil || !Restarts(op) {
		return nil
	}
	return s.runningRebuild()
}

func (s State) stepRebuild(c *storage.Command, step *storage.StepRebuild) error {
	op := s.Operation(step.GetOperation())
	expected := pb.OperationState_OPERATION_STATE_RUNNING
	if step.GetOvertake() != nil {
		expected = pb.OperationState_OPERATION_STATE_QUEUED
	}
	if op.GetRebuild() == nil || op.GetState() != expected || op.GetPhase() != step.GetPhase() {
		return refusal.Conflict.Errorf("operation %d has moved on", step.GetOperation())
	}
	switch step := step.GetStep().(type) {
	case *storage.StepRebuild_Overtake_:
		if other := s.runningRebuild(); other != nil {
			return refusal.Conflict.Errorf("operation %d must wait for operation %d", op.GetId(), other.GetId())
		}
		s.edit(op).State = pb.OperationState_OPERATION_STATE_RUNNING
	case *storage.StepRebuild_Withdraw_:
		return s.withdraw(op.GetRebuild(), "")
	case *storage.StepRebuild_Forget_:
		return s.withdraw(op.GetRebuild(), op.GetRebuild().GetAside())
	case *storage.StepRebuild_Fail:
		s.failRebuild(c, op, step.Fail)
	default:
		return refusal.Invalid.Errorf("the step is none that this release knows")
	}
	return nil
}

func (s State) failRebuild(c *storage.Command, op *storage.Operation, cause string) {
	op = s.edit(op)
	op.Failure, op.AllMoved = &pb.Failure{Message: cause}, false
	s.end(c, op, pb.OperationState_OPERATION_STATE_FAILED)
}

// failRebuilds is for a cluster that starts anew with one member, which nothing may take out of service.
func (s State) failRebuilds(cause string, now time.Time) {
	for _, op := range s.Unfinished() {
		if op.GetRebuild() != nil {
			s.failRebuild(&storage.Command{Time: timestamppb.New(now)}, op, cause)
		}
	}
}

// withdraw takes a controller out of service and, given where its data goes, out of etcd. It keeps its place among the
// serving controllers, as in a restart, so that no other host's bundle changes.
func (s State) withdraw(rebuild *storage.Rebuild, aside string) error {
	node, err := s.nodeWithID(rebuild.GetNode(), rebuild.GetNodeId())
	if err != nil {
		return err
	}
	if Leaving(node) {
		return refusal.Conflict.Errorf("the controller %s is leaving", node.GetName())
	}
	heir, err := s.Heir(node)
	if err != nil {
		return err
	}
	s.editController(node, func(c *storage.Controller) {
		if aside != "" {
			c.Etcd, c.Setback = nil, nil
		}
		// The data that an earlier rebuild left behind must still go.
		if aside != "" || c.GetRebuilding() == nil {
			c.Rebuilding = &storage.Rebuilding{Aside: aside}
		}
	})
	if s.GetApplier() == node.GetName() {
		s.Applier = heir.GetName()
	}
	return nil
}

// leaveRebuild is for a rebuild that is about to end, in whatever way. A member that has not left etcd serves again,
// and the operation that was overtaken gets its full time anew.
func (s State) leaveRebuild(c *storage.Command, op *storage.Operation) {
	if op.GetRebuild() == nil || Queued(op) {
		return
	}
	node, _ := s.nodeWithID(op.GetRebuild().GetNode(), op.GetRebuild().GetNodeId())
	if rebuilding := node.GetController().GetRebuilding(); rebuilding != nil && rebuilding.GetAside() == "" {
		s.editController(node, func(c *storage.Controller) { c.Rebuilding = nil })
	}
	for _, other := range slices.DeleteFunc(s.Unfinished(), Queued) {
		if s.overtaker(other) != nil && other.GetWaveTime() != nil {
			s.edit(other).WaveTime = c.GetTime()
		}
	}
}
