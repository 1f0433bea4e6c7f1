package state

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// keptAudit, with each text cut to 300 characters, keeps the log under a megabyte.
const keptAudit = 1000

func (s State) record(time *timestamppb.Timestamp, actor, action, outcome string) {
	kept := s.GetAudit()[max(0, len(s.GetAudit())-keptAudit+1):]
	var last uint64
	if len(kept) > 0 {
		last = kept[len(kept)-1].GetSequence()
	}
	s.Audit = append(slices.Clip(kept), &pb.AuditEntry{
		Sequence: last + 1, Time: time, Actor: actor, Action: fmt.Sprintf("%.300s", action), Outcome: fmt.Sprintf("%.300s", outcome),
	})
}

// outcomeOf is for a command that was applied. An operation adds its own entry when it ends.
func outcomeOf(c *storage.Command) string {
	if c.GetAddRevision() != nil || c.GetStartOperation() != nil {
		return "accepted"
	}
	return cmp.Or(c.GetNote().GetOutcome(), "done")
}
