package client

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// OperationError is an operation that was undone, failed, was cancelled or is paused.
type OperationError struct {
	Operation *pb.Operation
	text      string
}

// Error says what became of the operation, and quotes the cause and the last lines of its log.
func (e *OperationError) Error() string { return e.text }

// Outcome judges an operation that WaitOperation has returned. The result is nil if it succeeded or only has time
// to let pass, and else an *OperationError.
func Outcome(op *pb.Operation) error {
	if op.GetState() == pb.OperationState_OPERATION_STATE_SUCCEEDED || op.GetResumeTime() != nil || op.GetWaitEndTime() != nil {
		return nil
	}
	text := outcome(op)
	if failure := op.GetFailure(); failure != nil {
		text = strings.TrimRight(text+": "+failure.GetMessage()+"\n"+describe.Quote(failure.GetLog()), "\n")
	}
	return &OperationError{Operation: op, text: text}
}

func outcome(op *pb.Operation) string {
	ended, state := op.GetEndTime() != nil, op.GetState()
	switch {
	case op.GetKind() == kind.RotateAll && ended:
		return fmt.Sprintf("operation %d has ended before every key was replaced", op.GetId())
	case op.GetKind() == kind.RotateAll:
		return fmt.Sprintf("operation %d is paused; mend any cause, and repeat `ctl rotate all`", op.GetId())
	case state == pb.OperationState_OPERATION_STATE_PAUSED && op.GetFailure() == nil:
		return fmt.Sprintf("operation %d was paused; go on with `ctl operation resume %[1]d`", op.GetId())
	case kind.TakesTurns(op.GetKind()) && ended:
		return fmt.Sprintf("operation %d has ended unfinished", op.GetId())
	case kind.TakesTurns(op.GetKind()):
		return fmt.Sprintf("operation %d is paused", op.GetId())
	case op.GetKind() == kind.Adoption && state == pb.OperationState_OPERATION_STATE_REVERTED:
		return "the adoption was undone, and the old tool runs the cluster again"
	}
	return cmp.Or(map[pb.OperationState]string{
		pb.OperationState_OPERATION_STATE_REVERTED:  "the change failed and was rolled back",
		pb.OperationState_OPERATION_STATE_FAILED:    "the change stands, but a part of it failed",
		pb.OperationState_OPERATION_STATE_CANCELLED: "the change was cancelled",
		pb.OperationState_OPERATION_STATE_PAUSED: "the change is paused, and is not undone by itself. It goes on once this is mended, " +
			"on the host or by applying a change that does",
	}[state], fmt.Sprintf("operation %d is %s", op.GetId(), describe.Word(state)))
}
