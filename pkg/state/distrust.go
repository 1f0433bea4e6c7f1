package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// leaksFormat is the first that records a leak of Eyewall's CA.
const leaksFormat = 7

// AwaitsSoundCA reports whether every generation of Eyewall's CA has leaked, so that none can vouch for a new key.
func (s State) AwaitsSoundCA() bool {
	return s.GetDistrust() != nil && s.NextGeneration(EyewallCA)-1 <= s.GetDistrust().GetGeneration()
}

// noteLeak remembers a compromised controller, so that the next rotation of Eyewall's CA is no routine one.
func (s State) noteLeak(controller string) {
	if s.GetFormat() >= leaksFormat {
		s.LeakedBy = slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(s.GetLeakedBy()), controller))))
	}
}

// answerLeak returns the ID of the operation that it starts.
func (s State) answerLeak(c *storage.Command, answer *storage.AnswerLeak) (string, error) {
	for _, remove := range answer.GetRemovals() {
		if err := s.removeNode(c, remove); err != nil {
			return "", err
		}
	}
	for _, node := range s.Controllers() {
		if !Leaving(node) && !slices.Contains(answer.GetControllers(), node.GetName()) {
			return "", refusal.Precondition.Errorf("the controller %s has joined since the plan, and would get the new keys; "+
				"nothing was changed. Repeat the command, and name it as compromised unless it is yours", node.GetName())
		}
	}
	s.LeakedBy, s.Distrust = nil, &storage.Distrust{Generation: s.NextGeneration(EyewallCA) - 1, Holder: answer.GetHolder()}
	s.revokeAllBut(c, answer.GetHolder())

	planned := answer.GetStart().GetOperation()
	if earlier := s.RotatingAll(); earlier != nil && planned.GetRotateAll() != nil {
		s.cancelRotateAll(c, s.edit(earlier), "one for a newer compromise took over")
	}
	id, err := s.startOperation(c, answer.GetStart())
	if err == nil && planned.GetRotateAll() != nil {
		s.passChoicesOn(s.RotatingAll())
	}
	return id, err
}

// revokeAllBut ends whatever a thief could have made. The first credentials keep their record, for root on a controller.
func (s State) revokeAllBut(c *storage.Command, holder *storage.Holder) {
	var names []string
	s.Access = without(s.GetAccess(), func(name string, access *storage.Access) bool {
		kept := access.GetId() == holder.GetId() || rootsAccess(access)
		if !kept {
			names = append(names, name)
		}
		return !kept
	})
	// A copy of the holder's file has its durable key too.
	if access := s.GetAccess()[holder.GetName()]; Durable(access) {
		access = shallow(access)
		access.DurableKeyHash = nil
		s.Access = with(s.GetAccess(), holder.GetName(), access)
	}
	if slices.Sort(names); len(names) > 0 {
		s.record(c.GetTime(), c.GetActor(), "revoke, since the keys have leaked, the credentials "+strings.Join(names, ", "), "done")
	}
	for id := range maps.Collect(s.AllJoinTokens()) {
		_ = s.revokeJoinToken(c, id) // It fails only for an unknown ID.
	}
}
