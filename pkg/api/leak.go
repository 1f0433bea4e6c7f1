package api

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// planAnswer plans `ctl rotate all` after a compromise. expected are the controllers that the operator has seen stay, if any.
func (c *clusterService) planAnswer(
	ctx context.Context, start *storage.StartOperation, holder *storage.Holder, expected []string,
) (*plan.Rotation, []string, error) {
	s, now, op := c.Store.State(), time.Now(), start.GetOperation()
	answer := &storage.AnswerLeak{Holder: holder, Start: start}
	var phases []*pb.RotationPhase
	var notes []string
	for _, name := range op.GetRotateAll().GetCompromised() {
		name, isNode := strings.CutPrefix(name, nodePrefix)
		node := s.Node(name)
		if !isNode || node == nil || state.Leaving(node) && node.GetController().GetCompromised() {
			continue
		}
		if joinedSince(s, node) {
			notes = append(notes, name+" has joined again since it was removed, and stays; if that host is not yours, "+
				"run `ctl node remove "+name+" --compromised` first")
			continue
		}
		if node.GetController() != nil {
			if err := c.checkControllerRemoval(ctx, s, node); err != nil {
				return nil, nil, err
			}
		}
		remove := &storage.RemoveNode{Name: name, Id: node.GetId(), Reason: leader.RemovedByOperator, Permanent: true, Compromised: true}
		// The next removal must be safe after this one.
		after, _, err := state.Apply(s, &storage.Command{Time: timestamppb.New(now), Action: &storage.Command_RemoveNode{RemoveNode: remove}})
		if err != nil {
			return nil, nil, err
		}
		s, answer.Removals = after, append(answer.Removals, remove)
		phases = append(phases, &pb.RotationPhase{Name: "remove the node " + name + ", without a drain"})
	}
	staying := plan.Staying(s)
	if answer.Controllers = expected; len(expected) == 0 {
		answer.Controllers = staying
	}

	live, err := c.Resolver.Newest(s)
	if err != nil {
		return nil, nil, err
	}
	described, err := plan.RotateAll(s, c.Resolver, op, now)
	if err != nil {
		return nil, nil, err
	}
	described.Phases = slices.Concat(phases, described.GetPhases())
	described.Consequences = slices.Concat(notes, plan.Leak(s, live, holder.GetName(), now), described.GetConsequences())
	if len(staying) == 2 {
		described.Consequences = append(described.Consequences, "two controllers remain, which survive no failure; join a third")
	}
	command := &storage.Command{Audit: op.GetSummary(), Action: &storage.Command_AnswerLeak{AnswerLeak: answer}}
	return &plan.Rotation{Plan: described, Command: command}, staying, nil
}

// joinedSince reports whether a node is the successor of a namesake whose compromise the cluster knows of already.
func joinedSince(s state.State, node *storage.Node) bool {
	return slices.Contains(s.GetLeakedBy(), node.GetName()) ||
		slices.Contains(s.RotatingAll().GetRotateAll().GetCompromised(), nodePrefix+node.GetName())
}

// distrustIfLeaked makes a rotation of Eyewall's CA the answer to a leak, if a controller was removed as compromised.
func (c *clusterService) distrustIfLeaked(ctx context.Context, s state.State, rotation *plan.Rotation, request *pb.RotateRequest) error {
	leakedBy, start := strings.Join(s.GetLeakedBy(), ", "), rotation.Command.GetStartOperation()
	switch {
	case request.GetSecret() != pb.Secret_SECRET_EYEWALL_CA:
		return nil
	case start != nil && s.AwaitsSoundCA():
		return refusal.Precondition.Errorf("operation %d is about to rotate it; `ctl status` shows what that waits for", s.RotatingAll().GetId())
	case leakedBy == "":
		return nil
	case start == nil:
		rotation.Plan.Consequences = append(rotation.Plan.Consequences,
			"its new key has leaked too, with "+leakedBy+"; `ctl rotate all` ends this rotation and makes another")
		return nil
	case slices.ContainsFunc(s.Controllers(), state.Leaving):
		return refusal.Precondition.Errorf("a controller is still being removed, and would learn the new key; wait for that, "+
			"or run `ctl rotate all --compromised %s`, which does", strings.Join(s.GetLeakedBy(), ","))
	}
	live, err := c.Resolver.Newest(s)
	if err != nil {
		return err
	}
	caller := callOf(ctx).caller
	rotation.Plan.Consequences = slices.Concat(
		[]string{"the old CA has leaked with " + leakedBy + ", as has every other key; `ctl rotate all` replaces them in a safe order"},
		plan.Leak(s, live, caller.Name, time.Now()))
	csr, err := pki.ParseRequest(request.GetCsr())
	if err != nil && !request.GetValidateOnly() {
		return refusal.InvalidField("csr", "the old CA has leaked, so the caller's credentials must be renewed in this same call; give a csr")
	}
	rotation.Command.Audit += ", which has leaked with " + leakedBy
	rotation.Command.Action = &storage.Command_AnswerLeak{AnswerLeak: &storage.AnswerLeak{
		Holder: &storage.Holder{Name: caller.Name, Id: caller.ID, KeyHash: csr.KeyHash}, Controllers: plan.Staying(s), Start: start,
	}}
	return nil
}
