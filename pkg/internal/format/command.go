package format

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Refuse is the answer to a request that needs a newer format than the cluster has.
func Refuse(what string, needed, has uint32) error {
	return refusal.Precondition.Errorf("%s needs format %d of the cluster's state, which has format %d, so nothing was changed; "+
		"install this release on every controller and run `ctl upgrade` first", what, needed, has)
}

// Lower returns a command as a cluster of the given format writes it. It drops only what a reader
// works out again, and refuses a command that would lose anything else.
func Lower(command *storage.Command, has uint32) (*storage.Command, error) {
	// Every controller has been seen to read what raises the format.
	if has >= Newest || command.GetRaiseFormat() != nil {
		return command, nil
	}
	command = proto.CloneOf(command)
	if op := cmp.Or(command.GetAddRevision().GetOperation(), command.GetStartOperation().GetOperation()); op != nil && has == 1 {
		if op.GetKind() == kind.InFormat1(op) {
			op.Kind = ""
		}
		for _, phase := range op.GetPhases() {
			if phase.GetTask() == task.InFormat1(phase.GetGate()) {
				phase.Task = ""
			}
		}
	}
	if needed := Of(command); needed > has {
		return nil, Refuse("this request", needed, has)
	}
	return command, nil
}

// Raise returns an operation with all that format 1 left out.
func Raise(op *storage.Operation) *storage.Operation {
	op = proto.CloneOf(op)
	op.Kind = kind.Of(op)
	for _, phase := range op.GetPhases() {
		phase.Task = task.Of(phase)
	}
	return op
}
