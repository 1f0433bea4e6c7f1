package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// maxProblems keeps the status of a large cluster small, when every node has the same fault.
	maxProblems = 20
	maxRepairs  = 10
)

// Status sums the survey up. controllers say how each controlplane-d is, and warnings are the leader's own.
func (s *Survey) Status(leader string, controllers []*pb.Controller, warnings ...*pb.Problem) (*pb.Status, error) {
	c, err := s.Resolver.Newest(s.State)
	if err != nil {
		return nil, err
	}
	status := &pb.Status{
		Name: c.Name, KubernetesVersion: c.KubernetesVersion, Revision: s.State.GetRevision(), Leader: leader,
		Controllers: s.withHolder(controllers), Nodes: &pb.NodeCounts{}, Components: s.Components(c), Repairs: s.repairs(),
		BackupTime: s.State.GetBackupTime(), Format: s.State.GetFormat(), Renderer: c.Release.Renderer(), Unmet: s.unmet(c),
	}

	unanswered := s.unanswered()
	problems := s.etcdProblems()
	if unanswered != nil {
		problems = append(problems, unanswered)
	}
	problems = slices.Concat(problems, raftProblems(controllers), s.nodeProblems(c, status.Nodes), s.joinProblems(), s.strandedRevision(),
		s.resolverProblems(c), s.addonProblems(c), s.fights(), warnings, s.credentialWarnings(), endOfLife(c, s.Now))
	problems = slices.Concat(problems, s.virtualIPProblems(), s.watched(), sharedIdentity(c))
	for _, op := range s.State.Unfinished() {
		shown := s.Operation(op)
		status.Operations = append(status.Operations, shown)
		problem := &pb.Problem{
			Blocks: pb.Condition_CONDITION_CONVERGED, Component: fmt.Sprintf("operation %d", op.GetId()),
			Message: op.GetSummary() + ": " + cmp.Or(shown.GetWaitingFor(), shown.GetPhase()),
		}
		switch waiting := shown.GetState() == pb.OperationState_OPERATION_STATE_WAITING; {
		case waiting && (shown.GetResumeTime() != nil || shown.GetWaitEndTime() != nil):
			continue
		case waiting:
			problem.Blocks, problem.Message = pb.Condition_CONDITION_UNSPECIFIED, op.GetSummary()+": waiting for "+shown.GetWaitingFor()
		case shown.GetState() == pb.OperationState_OPERATION_STATE_PAUSED:
			problem.Message = "paused, waiting for " + shown.GetWaitingFor()
			// A rotation that an operator holds leaves nothing of the config undone.
			if !kind.ChangesConfig(op) && op.GetFailure() == nil {
				problem.Blocks = pb.Condition_CONDITION_UNSPECIFIED
			}
		}
		problems = append(problems, problem)
	}

	blocked := map[pb.Condition]int{}
	for _, problem := range problems {
		blocked[problem.GetBlocks()]++
		repeats := problem != unanswered && unanswered != nil && Describe(problem) == Describe(unanswered)
		if blocked[problem.GetBlocks()] <= maxProblems && !repeats {
			status.Problems = append(status.Problems, problem)
		}
	}
	slices.SortStableFunc(status.Problems, func(a, b *pb.Problem) int { return cmp.Compare(rank(a), rank(b)) })
	status.Api = unanswered == nil
	status.Converged = blocked[pb.Condition_CONDITION_CONVERGED] == 0 && (status.GetApi() || s.WithoutKubernetes())
	status.Ready = status.GetApi() && status.GetConverged() && blocked[pb.Condition_CONDITION_READY] == 0
	return status, nil
}

// ownsNetwork is false when Nodes turn Ready, and pods start, only once someone installs a pod network.
func ownsNetwork(c *config.Cluster) bool {
	return c.Network.Provider != config.NoNetwork && c.Components.CNI.Enable
}

// rank puts warnings after the problems that block something.
func rank(p *pb.Problem) pb.Condition { return cmp.Or(p.GetBlocks(), pb.Condition_CONDITION_READY+1) }

// nodeProblems also counts the nodes. Controllers come first: their troubles cause the workers'.
func (s *Survey) nodeProblems(c *config.Cluster, counts *pb.NodeCounts) []*pb.Problem {
	var controllers, workers []*pb.Problem
	for _, node := range s.Nodes {
		counts.Enrolled++
		if node.Connected {
			counts.Connected++
		}
		problem := node.Problem
		switch {
		case problem == nil:
			counts.Converged++
			if problem = s.problemOfNode(c, &node); problem == nil {
				if s.ready(node.Record.GetName()) {
					counts.Ready++
				}
				continue
			}
		case problem.GetComponent() == bundle.Runtime && s.trouble(&node) != nil:
			problem = proto.CloneOf(problem)
			problem.Message += "; " + s.faultOfNode(&node)
		case node.Presence == operation.Absent && node.Record.GetController() == nil:
			problem = &pb.Problem{Node: problem.GetNode(), Component: problem.GetComponent(), Message: problem.GetMessage()}
			if op := s.lostTo(&node); op != nil {
				problem.Blocks = pb.Condition_CONDITION_CONVERGED
				problem.Message = fmt.Sprintf("fell silent under operation %d and has not come back; look at the host, or use `ctl node remove`",
					op.GetId())
			}
		}
		if node.Record.GetController() != nil {
			controllers = append(controllers, problem)
		} else {
			workers = append(workers, problem)
		}
	}
	return append(controllers, workers...)
}

// Components returns the toggles of a config, each with what the applier says of it.
func (s *Survey) Components(c *config.Cluster) []*pb.Component {
	seen, _ := s.kubernetes()
	var components []*pb.Component
	for _, toggle := range c.Switches() {
		component := &pb.Component{
			Name: toggle.Name, Enabled: toggle.Enable, Kept: !toggle.Enable && toggle.Keep, Addon: toggle.Addon, State: "disabled",
		}
		i := slices.IndexFunc(seen.GetAddons(), func(addon *pb.AddonStatus) bool { return addon.GetName() == toggle.Name })
		switch {
		case component.GetKept():
			component.State = "kept"
		case i >= 0:
			addon := seen.GetAddons()[i]
			component.State = describe.AddonState(addon)
			component.Message = strings.TrimPrefix(strings.Join(append([]string{addon.GetMessage()}, addon.GetFights()...), "; "), "; ")
		case toggle.Enable:
			component.State = "enabled"
		}
		components = append(components, component)
	}
	return components
}

func (s *Survey) repairs() []*pb.Repair {
	var repairs []*pb.Repair
	for _, node := range s.Nodes {
		repairs = append(repairs, node.Report.GetRepairs()...)
	}
	slices.SortStableFunc(repairs, func(a, b *pb.Repair) int { return b.GetTime().AsTime().Compare(a.GetTime().AsTime()) })
	return repairs[:min(len(repairs), maxRepairs)]
}

// Show returns a node as the API shows it.
func (s *Survey) Show(node *Node) *pb.Node {
	record := node.Record
	shown := &pb.Node{
		Name: record.GetName(), Id: record.GetId(), Role: record.GetRole(), Pool: record.GetPool(), Addresses: record.GetAddresses(),
		JoinTime: record.GetJoinTime(), JoinTokenId: record.GetJoinTokenId(),
		Connected: node.Connected, Applied: node.Applied, Healthy: node.Problem == nil, Ready: s.ready(record.GetName()),
		Revision:       revisionOf(s.State, record.GetName()),
		NodeletVersion: node.Report.GetNodeletVersion(), Components: node.Report.GetComponents(), Repairs: node.Report.GetRepairs(),
		Conditions: s.trouble(node).GetConditions(), Host: node.Report.GetHost(), Boot: node.Report.GetBoot(), Message: s.faultOfNode(node),
	}
	if problem := node.Problem; problem != nil {
		shown.Message = problem.GetComponent() + ": " + problem.GetMessage()
	} else if s.State.Adopting() {
		shown.Message = "Eyewall looks at its Node once the cluster is adopted"
	} else if seen, _ := s.kubernetes(); seen == nil {
		shown.Message = "Kubernetes does not answer, so nothing is known of its Node"
	}
	if !node.Connected && !node.LastSeen.IsZero() {
		shown.LastSeenTime = timestamppb.New(node.LastSeen)
	}
	return shown
}

func revisionOf(s state.State, node string) uint32 {
	return s.TargetOf(node).GetRevisions().GetKubelet()
}
