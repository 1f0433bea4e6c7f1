package state_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

func retireTokens() *storage.Command {
	return &storage.Command{Action: &storage.Command_RetireTokens{RetireTokens: &storage.RetireTokens{}}}
}

// finish ends every phase of the newest operation.
func finish(s state.State) state.State {
	for {
		op := s.GetOperations()[len(s.GetOperations())-1]
		if op.GetEndTime() != nil {
			return s
		}
		s = tc.Apply(s, endPhase(op.GetId(), op.GetSteps()))
	}
}

func rotated(s state.State, overlap time.Duration) state.State {
	return finish(tc.Apply(s, tc.Rotate(s, state.BootstrapToken, overlap)))
}

func TestEachReplacedTokenEndsAtTheEarliestTimeAskedFor(t *testing.T) {
	s := rotated(rotated(tc.Bare(1, 0), time.Hour), 2*time.Hour)
	for after, want := range map[time.Duration][]uint32{time.Minute: {}, time.Hour: {1}, 2 * time.Hour: {1, 2}} {
		if got := s.EndedTokens(tc.Start().Add(after)); !slices.Equal(got, want) {
			t.Errorf("after %s, %v have ended; want %v", after, got, want)
		}
	}
	retire := retireTokens()
	retire.Time = timestamppb.New(tc.Start().Add(time.Hour))
	if got := tc.Apply(s, retire); !slices.Equal(got.Generations(state.BootstrapToken), []uint32{2, 3}) ||
		!slices.Equal(got.Trust(state.BootstrapToken).GetAccepted(), []uint32{2, 3}) {
		t.Errorf("the target is %v", got.Trust(state.BootstrapToken))
	}
	if got := rotated(s, 0).Generations(state.BootstrapToken); !slices.Equal(got, []uint32{4}) {
		t.Errorf("after a leak, %v are left", got)
	}
}

func TestTheTokenOfACompromisedControllerLeaksOnlyOnceItIsOut(t *testing.T) {
	begin, end := tc.Remove("c2"), tc.Remove("c2")
	begin.GetRemoveNode().Permanent, begin.GetRemoveNode().Compromised, end.GetRemoveNode().Finish = true, true, true
	s := tc.Apply(tc.Bare(3, 0), begin)
	if s.GetTokenLeaked() {
		t.Error("a token made now would reach the controller that is leaving")
	}
	if s = tc.Apply(s, end); !rotated(s, time.Hour).GetTokenLeaked() || rotated(s, 0).GetTokenLeaked() {
		t.Error("only a rotation with no overlap should mend a leak")
	}
}

func TestASecretSealedWithTheOldKeyCannotSlipIn(t *testing.T) {
	s := tc.Apply(tc.Bare(1, 0), &storage.Command{Action: &storage.Command_ReserveSealingKey{ReserveSealingKey: &storage.ReserveSealingKey{}}})
	late := []*storage.Command{chunk("a", 0, 1), tc.Rotate(s, state.EtcdCA, 0)}
	s = tc.Apply(s, &storage.Command{Action: &storage.Command_Reseal{Reseal: &storage.Reseal{Generation: s.GetLastSealingGeneration()}}})
	for _, command := range late {
		if _, _, err := state.Apply(s, command); refusal.KindOf(err) != refusal.Conflict {
			t.Errorf("%v got %v", command, err)
		}
	}
}

func TestOnlyARotationThatRecordedRenewalsRevokesCredentials(t *testing.T) {
	renew := func(name, id string) *storage.Command {
		return &storage.Command{Action: &storage.Command_RenewAccess{RenewAccess: &storage.RenewAccess{Name: name, Id: id}}}
	}
	for format, want := range map[uint32][]string{3: {"admin", "idle", "used"}, 4: {"admin", "used"}} {
		before, end := tc.Bare(1, 0), timestamppb.New(tc.Start().Add(time.Hour))
		before.Format, before.Access = format, map[string]*storage.Access{
			"admin": {Id: "a"}, "idle": {Id: "i", ExpireTime: end}, "used": {Id: "u", ExpireTime: end},
		}
		s := tc.Apply(before, tc.Rotate(before, state.EyewallCA, 0))
		// The cluster is upgraded in the overlap.
		s.Format = 4
		s = finish(tc.Apply(s, renew("used", "u"), renew("idle", "of an earlier one"), renew("gone", "")))
		if got := slices.Sorted(maps.Keys(s.GetAccess())); !slices.Equal(got, want) || before.GetAccess()["idle"].GetAwaitsRenewal() {
			t.Errorf("begun in format %d: %v are left, want %v", format, got, want)
		}
	}
}
