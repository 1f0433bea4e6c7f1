package state

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Rotating returns the operation that is rotating a key, or nil.
func (s State) Rotating(key string) *storage.Operation {
	for _, op := range s.GetOperations() {
		if op.GetEndTime() == nil && op.GetRotation().GetKey() == key {
			return op
		}
	}
	return nil
}

// preempts reports whether an operation is a rotation that waits for nothing.
func preempts(op *storage.Operation) bool {
	return keys.Named(op.GetRotation().GetKey()).Method == keys.Preempting
}

// Key returns one generation of a key, or nil.
func (s State) Key(name string, generation uint32) *storage.Key {
	return s.GetKeyrings()[name].GetGenerations()[generation]
}

// Generations returns those that are kept of a key, oldest first.
func (s State) Generations(name string) []uint32 {
	return slices.Sorted(maps.Keys(s.GetKeyrings()[name].GetGenerations()))
}

// NextGeneration returns the number of a key's next generation.
func (s State) NextGeneration(name string) uint32 {
	return slices.Max(append(s.Generations(name), 0)) + 1
}

// Trust returns the cluster's target for a key.
func (s State) Trust(name string) *storage.Trust { return s.GetTarget().GetKeys()[name] }

// startOperation returns the operation's ID.
func (s State) startOperation(c *storage.Command, start *storage.StartOperation) (string, error) {
	if op := start.GetOperation(); kind.ReplacesKey(op) {
		if err := s.beginRotation(c, op.GetRotation(), start.GetKey()); err != nil {
			return "", err
		}
	}
	for _, phase := range start.GetOperation().GetPhases() {
		for name, trust := range phase.GetTarget().GetKeys() {
			if slices.ContainsFunc(trust.GetAccepted(), func(generation uint32) bool { return s.Key(name, generation) == nil }) {
				return "", refusal.Conflict.Errorf("a generation of the %s key was retired meanwhile; try again", name)
			}
		}
	}
	id, err := s.addOperation(c, start.GetOperation())
	return strconv.FormatUint(uint64(id), 10), err
}

func (s State) beginRotation(c *storage.Command, rotation *storage.Rotation, key *storage.Key) error {
	name := rotation.GetKey()
	earlier, preempting := s.Rotating(name), keys.Named(name).Method == keys.Preempting
	if earlier != nil && !preempting || key != nil && rotation.GetGeneration() != s.NextGeneration(name) {
		return refusal.Conflict.Errorf("another rotation of the %s key has begun meanwhile; try again", name)
	}
	if earlier != nil {
		// The token may have leaked, so its rotation waits for nothing.
		if earlier = s.edit(earlier); earlier.GetAllMoved() {
			s.fold(earlier)
		}
		earlier.AllMoved, earlier.Failure = false, &pb.Failure{Message: "a newer rotation took over"}
		s.end(c, earlier, pb.OperationState_OPERATION_STATE_CANCELLED)
	}
	if preempting && rotation.GetOverlap().AsDuration() == 0 {
		s.TokenLeaked = false
	}
	if key == nil {
		return nil
	}
	if name == EyewallCA {
		s.awaitRenewals()
	}
	s.setKey(name, rotation.GetGeneration(), key)
	return s.checkSealed(key.GetSecret())
}

func (s State) setKey(name string, generation uint32, key *storage.Key) {
	s.Keyrings = with(s.GetKeyrings(), name, &storage.Keyring{Generations: with(s.GetKeyrings()[name].GetGenerations(), generation, key)})
}

// amendRotation returns the operation's ID.
func (s State) amendRotation(amend *storage.AmendRotation) (string, error) {
	op := s.Operation(amend.GetId())
	if !kind.ReplacesKey(op) || op.GetEndTime() != nil {
		return "", refusal.Precondition.Errorf("the rotation has just ended; `ctl operation list` shows how")
	}
	op = s.edit(op)
	op.Rotation = shallow(op.GetRotation())
	op.Rotation.Overlap = cmp.Or(amend.GetOverlap(), op.GetRotation().GetOverlap())
	op.Rotation.Force = op.GetRotation().GetForce() || amend.GetForce()
	op.Rotation.Urgent = op.GetRotation().GetUrgent() || amend.GetUrgent()
	return strconv.FormatUint(uint64(op.GetId()), 10), nil
}

// dropUnaccepted takes out of the state the generations of a key that the target no longer has.
func (s State) dropUnaccepted(name string) {
	kept := without(s.GetKeyrings()[name].GetGenerations(), func(generation uint32, _ *storage.Key) bool {
		return !slices.Contains(s.Trust(name).GetAccepted(), generation)
	})
	s.Keyrings = with(s.GetKeyrings(), name, &storage.Keyring{Generations: kept})
}

// retire drops the old generations of a key, and has every replica erase them.
func (s State) retire(c *storage.Command, name string) {
	s.PurgeIndex = c.GetIndex()
	if keys.Named(name).Method == keys.Resealing {
		s.OldestSealingGeneration = s.GetSealingGeneration()
		return
	}
	if s.dropUnaccepted(name); name == EyewallCA {
		s.revokeUnrenewed(c)
	}
	for id, token := range maps.Collect(s.AllJoinTokens()) {
		// An honest host would refuse the server, but the token's secret alone would still enrol one.
		if keys.Named(name).PinnedByJoinTokens && s.Key(name, token.GetCaGeneration()) == nil {
			_ = s.revokeJoinToken(c, id) // It fails only for an unknown ID.
		}
	}
}

// beginTokenOverlap gives each token that has been replaced its end, unless it has an earlier one.
func (s State) beginTokenOverlap(c *storage.Command, rotation *storage.Rotation) {
	s.dropUnaccepted(BootstrapToken)
	end := c.GetTime().AsTime().Add(rotation.GetOverlap().AsDuration())
	for generation, key := range s.GetKeyrings()[BootstrapToken].GetGenerations() {
		if generation != s.Trust(BootstrapToken).GetSigner() && (key.GetRetireTime() == nil || key.GetRetireTime().AsTime().After(end)) {
			key = shallow(key)
			key.RetireTime = timestamppb.New(end)
			s.setKey(BootstrapToken, generation, key)
		}
	}
}

// EndedTokens returns the generations of the bootstrap token that RetireTokens would drop. A rotation
// under way names them in its phases, so they stay until it ends.
func (s State) EndedTokens(now time.Time) []uint32 {
	if s.Rotating(BootstrapToken) != nil {
		return nil
	}
	return slices.DeleteFunc(s.Generations(BootstrapToken), func(generation uint32) bool {
		end := s.Key(BootstrapToken, generation).GetRetireTime()
		return end == nil || now.Before(end.AsTime())
	})
}

func (s State) retireTokens(c *storage.Command) error {
	ended := s.EndedTokens(c.GetTime().AsTime())
	if len(ended) == 0 {
		return refusal.Conflict.Errorf("no bootstrap token has reached its end")
	}
	trust := shallow(s.Trust(BootstrapToken))
	trust.Accepted = slices.DeleteFunc(slices.Clone(trust.GetAccepted()),
		func(generation uint32) bool { return slices.Contains(ended, generation) })
	s.Target = Overlay(s.GetTarget(), &storage.Target{Keys: map[string]*storage.Trust{BootstrapToken: trust}})
	s.dropUnaccepted(BootstrapToken)
	return nil
}
