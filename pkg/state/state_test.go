package state_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func revoke(id string) *storage.Command {
	return &storage.Command{Action: &storage.Command_RevokeJoinToken{RevokeJoinToken: &storage.RevokeJoinToken{Id: id}}}
}

func chunk(blob string, index, count uint32) *storage.Command {
	return &storage.Command{
		Action: &storage.Command_PutChunk{PutChunk: &storage.PutChunk{Blob: blob, Index: index, ChunkCount: count, Chunk: &storage.Sealed{}}},
	}
}

func setApplier(name string) *storage.Command {
	return &storage.Command{Action: &storage.Command_SetApplier{SetApplier: &storage.SetApplier{Name: name}}}
}

func updateController(name string, port uint32) *storage.Command {
	return &storage.Command{Action: &storage.Command_UpdateController{UpdateController: &storage.UpdateController{
		Name: name, Id: "id-" + name, Controller: &storage.Controller{Port: port},
	}}}
}

func endPhase(id uint32, steps uint64) *storage.Command {
	return tc.Step(&storage.StepOperation{
		Id: id, Steps: steps, Step: &storage.StepOperation_EndPhase_{EndPhase: &storage.StepOperation_EndPhase{}},
	})
}

func TestEachPreconditionRefusesWithItsCause(t *testing.T) {
	s := tc.Apply(tc.Bare(1, 1),
		tc.CreateToken(&storage.JoinToken{Id: "expired", ExpireTime: timestamppb.New(tc.Start())}),
		tc.CreateToken(&storage.JoinToken{Id: "used", MaxUses: 1, Uses: 1}),
		tc.CreateToken(&storage.JoinToken{Id: "revoked"}), revoke("revoked"), chunk("half", 0, 3))
	s = tc.Apply(s, tc.Change(s))
	s = tc.Apply(s, tc.Change(s))
	join := func(edit func(*storage.EnrollNode)) *storage.Command {
		c := tc.Enroll(s, tc.Worker("new", 200))
		edit(c.GetEnrollNode())
		return c
	}
	with := func(token string) *storage.Command {
		return join(func(e *storage.EnrollNode) { e.Node.JoinTokenId = token })
	}
	change := func(edit func(*storage.AddRevision)) *storage.Command {
		c := tc.Change(s)
		edit(c.GetAddRevision())
		return c
	}
	namesake := tc.Remove("w1")
	namesake.GetRemoveNode().Id = "an earlier w1"

	for name, c := range map[string]struct {
		command *storage.Command
		kind    refusal.Kind
		want    string
	}{
		"unknown token": {with("other"), refusal.Unauthenticated, "unknown"},
		"expired token": {with("expired"), refusal.Unauthenticated, "expired"},
		"used-up token": {with("used"), refusal.Unauthenticated, "used up"},
		"revoked token": {with("revoked"), refusal.Unauthenticated, "was revoked"},
		"wrong role": {join(func(e *storage.EnrollNode) {
			e.Node.Role = pb.NodeRole_NODE_ROLE_CONTROLLER
		}), refusal.Denied, "wrong role"},
		"join across a change": {join(func(e *storage.EnrollNode) { e.Revision = 1 }), refusal.Unavailable, "config changed"},
		"name held":            {join(func(e *storage.EnrollNode) { e.Node.Name = "w1" }), refusal.Exists, "the name w1"},
		"address held":         {tc.Enroll(s, tc.Worker("new", 101)), refusal.Exists, "the address 192.0.2.101"},
		"key enrolled":         {tc.Enroll(s, tc.Worker("w1", 200)), refusal.Exists, "enrolled already"},
		"replacing a controller": {join(func(e *storage.EnrollNode) {
			e.Node.Name, e.Replaces = "c1", []string{"id-c1"}
		}), refusal.Exists, "the name c1"},
		"no subnet left":        {join(func(e *storage.EnrollNode) { e.MaxNodes = 2 }), refusal.Precondition, "no room"},
		"removing a namesake":   {namesake, refusal.NotFound, "not in the cluster"},
		"removing a controller": {tc.Remove("c1"), refusal.Precondition, "is a controller"},
		"a worker as applier":   {setApplier("w1"), refusal.Precondition, "not a controller"},
		"promoting a worker":    {updateController("w1", 1), refusal.Precondition, "not a controller"},
		"token ID held":         {tc.CreateToken(&storage.JoinToken{Id: tc.Token}), refusal.Conflict, "already"},
		"revoking nothing":      {revoke("other"), refusal.NotFound, "no join token"},
		"chunk out of order":    {chunk("half", 2, 3), refusal.Conflict, "interrupted"},
		"stale base":            {change(func(a *storage.AddRevision) { a.Base = 1 }), refusal.Conflict, "changed meanwhile"},
		"number used":           {change(func(a *storage.AddRevision) { a.Revision.Number = 2 }), refusal.Conflict, "changed meanwhile"},
		"blob incomplete": {
			change(func(a *storage.AddRevision) { a.Revision.ContentBlobs = []string{"half"} }), refusal.Conflict, "interrupted",
		},
		"pool in use":      {change(func(a *storage.AddRevision) { a.Pools = a.Pools[:1] }), refusal.Precondition, "still has nodes"},
		"no phase":         {change(func(a *storage.AddRevision) { a.Operation.Phases = nil }), refusal.Invalid, "needs a phase"},
		"stale step":       {endPhase(1, 7), refusal.Conflict, "moved on"},
		"step out of turn": {endPhase(2, 0), refusal.Conflict, "must wait"},
		"no action":        {&storage.Command{}, refusal.Invalid, "no action"},
	} {
		c.command.Time = timestamppb.New(tc.Start())
		if _, _, err := state.Apply(s, c.command); refusal.KindOf(err) != c.kind || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v (kind %d), want %q (kind %d)", name, err, refusal.KindOf(err), c.want, c.kind)
		}
	}
}

func TestARepeatedJoinKeepsItsIDAndSpendsNoUse(t *testing.T) {
	s, again := tc.Bare(1, 1), tc.Worker("w1", 101)
	again.Id = "another"
	s, id, err := state.Apply(s, tc.Enroll(s, again))
	if uses := s.GetJoinTokens()[tc.Token].GetUses(); id != "id-w1" || uses != 1 {
		t.Errorf("got ID %q and %d uses, %v", id, uses, err)
	}
}

func TestARemovedNodesSubnetGoesToItsNamesakeOrLast(t *testing.T) {
	s := tc.Apply(tc.Bare(1, 2), tc.Remove("w1"))
	for _, c := range []struct {
		name       string
		room, want uint32
	}{{"w1", 9, 1}, {"new", 9, 3}, {"new", 3, 1}} {
		join := tc.Enroll(s, tc.Worker(c.name, 200))
		join.GetEnrollNode().MaxNodes = c.room
		if got := tc.Apply(s, join).GetNodes()[c.name].GetSubnet(); got != c.want {
			t.Errorf("%s with room for %d got subnet %d, want %d", c.name, c.room, got, c.want)
		}
	}
}

func TestARevertCancelsTheChangesBuiltOnIt(t *testing.T) {
	s := tc.Bare(1, 0)
	s = tc.Apply(s, tc.Change(s))
	s = tc.Apply(s, tc.Change(s), tc.Step(&storage.StepOperation{Id: 1, Step: &storage.StepOperation_Revert{Revert: &pb.Failure{}}}))
	if got := s.Operation(2).GetState(); got != pb.OperationState_OPERATION_STATE_CANCELLED || s.GetRevision() != 1 ||
		s.GetLastRevision() != 3 {
		t.Errorf("the later change is %s, at revision %d of %d", got, s.GetRevision(), s.GetLastRevision())
	}
}

func TestHistoryIsBounded(t *testing.T) {
	s := tc.Apply(tc.Bare(1, 2), chunk("abandoned", 0, 2), tc.Remove("w1"))
	for id := uint32(1); id <= 150; id++ {
		s = tc.Apply(s, tc.Change(s), endPhase(id, 0), endPhase(id, 1))
	}
	for i := range 1100 {
		c := setApplier("c1")
		c.ReceiptKey = fmt.Sprint(i)
		s = tc.Apply(s, c)
	}
	late := tc.Remove("w2")
	late.Time = timestamppb.New(tc.Start().Add(31 * 24 * time.Hour))
	s = tc.Apply(s, late)
	got := fmt.Sprint(len(s.GetRevisions()), len(s.GetOperations()), len(s.GetBlobs()), len(s.GetReceipts()), len(s.GetRemovedNodes()))
	if _, newest := s.Receipt("1099"); got != "50 100 1 1024 1" || !newest {
		t.Errorf("revisions, operations, blobs, receipts and removed nodes: %s; the newest receipt is kept: %v", got, newest)
	}
}

func TestANewerSnapshotIsRefused(t *testing.T) {
	newer := state.State{State: &storage.State{Format: format.Newest + 1}}
	if _, err := state.Unmarshal(testca.Must(newer.Marshal())); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("got %v", err)
	}
}
