package health

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// rolloutOf returns the operation of a revision, or nil.
func (s *Survey) rolloutOf(revision uint32) *storage.Operation {
	for _, op := range s.State.GetOperations() {
		if op.GetRevision() == revision {
			return op
		}
	}
	return nil
}

func failed(op *storage.Operation) bool {
	return op.GetState() == pb.OperationState_OPERATION_STATE_FAILED
}

// lastChange returns the latest change to an addon that the config still holds, or nil.
func (s *Survey) lastChange(addon string) *storage.Operation {
	for number := s.State.GetRevision(); number != 0; number = s.State.GetRevisions()[number].GetBase() {
		if op := s.rolloutOf(number); changes(op, addon) {
			return op
		}
	}
	return nil
}

// podsRun is false with no kubelets, or no pod network of ours or of an adopted cluster's. Workloads then wait for someone else.
func (s *Survey) podsRun(c *config.Cluster) bool {
	return (ownsNetwork(c) || s.State.GetAdoption() != nil) && !s.applier().Report.GetFilesOnly()
}

// addonUnmet reports whether Kubernetes refuses an addon, it still lacks what a failed change waited for, or it waits
// with no operation to answer for it.
func (s *Survey) addonUnmet(c *config.Cluster, addon *pb.AddonStatus) bool {
	works := addon.GetState() == pb.AddonState_ADDON_STATE_APPLIED && (addon.GetAvailable() || !s.podsRun(c))
	answers := func(op *storage.Operation) bool { return changes(op, addon.GetName()) || kind.Of(op) == kind.BringUp }
	return addon.GetState() == pb.AddonState_ADDON_STATE_FAILED || !works && failed(s.lastChange(addon.GetName())) ||
		waits(addon) && !slices.ContainsFunc(s.State.Unfinished(), answers)
}

// strandedRevision says why the newest revision failed, unless the applier can tell how it stands now. That is
// beyond it when the rollout gave way halfway, to a change that was then undone.
func (s *Survey) strandedRevision() []*pb.Problem {
	number := s.State.GetRevision()
	op := s.rolloutOf(number)
	everywhere := &storage.Revisions{Etcd: number, Apiserver: number, Managers: number, Kubelet: number, Addons: number}
	problem := &pb.Problem{Blocks: pb.Condition_CONDITION_CONVERGED, Component: fmt.Sprint("revision ", number)}
	switch seen, _ := s.kubernetes(); {
	case !failed(op) && seen == nil:
		return s.unconfirmedAddons()
	case !failed(op):
		return nil
	case !proto.Equal(s.State.GetTarget().GetRevisions(), everywhere):
		problem.Message = "reached only a part of the cluster, and the next change takes it further: " + op.GetFailure().GetMessage()
	case seen == nil:
		problem.Message = unconfirmed + op.GetFailure().GetMessage()
	default:
		return nil
	}
	return []*pb.Problem{problem}
}

const unconfirmed = "failed, and Kubernetes cannot be asked whether that is mended: "

// unconfirmedAddons names the earlier revisions that failed, and are still the last to have changed some addon.
func (s *Survey) unconfirmedAddons() (problems []*pb.Problem) {
	for _, op := range s.State.GetOperations() {
		if failed(op) && slices.ContainsFunc(state.CurrentPhase(op).GetAddons(), func(addon string) bool { return s.lastChange(addon) == op }) {
			problems = append(problems, &pb.Problem{
				Blocks: pb.Condition_CONDITION_CONVERGED, Component: fmt.Sprint("revision ", op.GetRevision()),
				Message: unconfirmed + op.GetFailure().GetMessage(),
			})
		}
	}
	return problems
}

// unmet lists the parts of the config that failed and were not undone.
func (s *Survey) unmet(c *config.Cluster) (parts []string) {
	for _, problem := range s.strandedRevision() {
		parts = append(parts, Describe(problem))
	}
	seen, _ := s.kubernetes()
	for _, addon := range seen.GetAddons() {
		if s.addonUnmet(c, addon) {
			parts = append(parts, "addon "+addon.GetName()+": "+addon.GetMessage())
		}
	}
	return parts
}

// Outstanding says why the cluster does not match its newest config, and nothing if it does. rollout is the operation
// that is to bring it there, if one is.
func (s *Survey) Outstanding() (reasons []string, rollout *storage.Operation, err error) {
	c, err := s.Resolver.Newest(s.State)
	if err != nil {
		return nil, nil, err
	}
	for _, op := range s.State.Unfinished() {
		if !kind.ChangesConfig(op) && kind.Of(op) != kind.BringUp {
			continue
		}
		shown, stands := s.Operation(op), "has yet to end"
		switch shown.GetState() {
		case pb.OperationState_OPERATION_STATE_PAUSED:
			stands = "is paused"
		case pb.OperationState_OPERATION_STATE_REVERTING:
			stands = "is being undone"
		}
		reasons = append(reasons, fmt.Sprintf("operation %d (%s) %s, and waits for %s", op.GetId(), op.GetSummary(), stands,
			cmp.Or(shown.GetWaitingFor(), "the phase "+state.CurrentPhase(op).GetName())))
		if rollout = op; op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING {
			rollout = nil
		}
	}
	if len(reasons) == 0 {
		reasons = s.leftBehind()
	}
	return append(reasons, s.unmet(c)...), rollout, nil
}

// leftBehind names the first nodes that cannot take the config, or that a change cut off. One that is merely away, or
// at work on it, catches up by itself.
func (s *Survey) leftBehind() (reasons []string) {
	for i := range s.Nodes {
		node := &s.Nodes[i]
		fails := node.outdated || node.Report.GetApplyError() != "" && !node.Report.GetWorking()
		if len(reasons) < maxProblems && (node.Connected && fails || !node.Connected && s.lostTo(node) != nil) {
			reasons = append(reasons, Describe(node.Problem))
		}
	}
	return reasons
}
