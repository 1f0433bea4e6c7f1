package health

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Decide asks the engine what an operation that has not ended does next.
func (s *Survey) Decide(op *storage.Operation) operation.Decision {
	if op.GetRotateAll() != nil {
		return s.decideRotateAll(op)
	}
	view := operation.View{Now: s.Now, Since: s.Since, Task: s.task(op)}
	if operation.NeedsNodes(op) {
		view.Addons, view.Nodes = s.addons(op), s.nodesFor(op)
	}
	return operation.Next(s.State, op, view)
}

// RestartsEtcd returns the controller whose running etcd member a step of an operation restarts, or nil.
func (s *Survey) RestartsEtcd(op *storage.Operation, step *storage.StepOperation) *storage.Node {
	wave := step.GetMove().GetWave()
	if len(wave) != 1 || !state.VotesInEtcd(s.State.Node(wave[0])) {
		return nil
	}
	for _, node := range s.nodesFor(op) {
		if node.Name == wave[0] && node.ChangesEtcd && node.EtcdUp {
			return s.State.Node(node.Name)
		}
	}
	return nil
}

func (s *Survey) nodesFor(op *storage.Operation) []operation.Node {
	phase, notReady := state.CurrentPhase(op), s.notReady()
	rolling := phase.GetOrder() == storage.Order_ORDER_ROLLING && s.State.Blocker(op) == nil
	nodes := make([]operation.Node, 0, len(s.Nodes))
	for i := range s.Nodes {
		node := &s.Nodes[i]
		seen := operation.Node{
			Name: node.Record.GetName(), Controller: state.VotesInEtcd(node.Record), Presence: node.Presence,
			Applied: node.Applied, Healthy: node.Healthy, Passed: node.passed, Failed: node.Failed, EtcdUp: node.Runs(bundle.Etcd),
			Checks:   node.Report.GetBundleFormat() > 1 && node.Runs(bundle.Kubelet),
			Isolated: node.Report.GetIsolated() || notReady(node), LeadsEtcd: node.Record.GetName() == s.EtcdLeader,
		}
		seen.OutOfEtcd = node.Record.GetController().GetServing() && !seen.Controller
		seen.DiskFault = s.DiskFaults[node.Record.GetId()]
		if seen.Progressed = node.Progressed; node.Problem.GetComponent() == bundle.Soak {
			// A slow host may begin its soak late. Each moment of it is a moment nearer the end.
			seen.Progressed = s.Now
		}
		if op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING && node.Problem.GetComponent() == bundle.Soak {
			// It works. Were it to count as sick, it would go back at once with all the others that soak.
			seen.Healthy = true
		}
		if node.outdated {
			// It is sent nothing, so it can no more be asked to change than one that is away.
			seen.Presence = operation.Absent
		}
		if node.Problem != nil {
			seen.Problem = &pb.Failure{Message: Describe(node.Problem), Log: node.Problem.GetLog()}
		}
		seen.Unmanaged = operation.NeedsEveryAPIServer(op) && seen.Controller && !node.Connected && !s.Down[node.Record.GetId()]
		if kind.ReplacesKey(op) && phase.GetGate() != storage.Gate_GATE_DELIVERED {
			s.seeRotation(op.GetRotation(), node, &seen)
		}
		if rolling {
			// A target that cannot be rendered has no hash, so it counts as a change and fails its gate.
			before, after := s.Resolver.Step(s.State, op, node.Record)
			seen.Affected = before.Hash != after.Hash
			if seen.Controller && seen.Affected {
				was, now := controlPlaneHashes(before.Parts), controlPlaneHashes(after.Parts)
				seen.Harmless, seen.ChangesEtcd = maps.Equal(was, now), was[bundle.Etcd] != now[bundle.Etcd]
			}
		}
		nodes = append(nodes, seen)
	}
	return nodes
}

// notReady returns a test for a node that Kubernetes has lost while it has others. Where no Node is
// Ready, or nobody can ask, that says nothing about any one of them.
func (s *Survey) notReady() func(*Node) bool {
	seen, _ := s.kubernetes()
	return func(node *Node) bool {
		_, ready := slices.BinarySearch(seen.GetReadyNodes(), node.Record.GetName())
		return !ready && len(seen.GetReadyNodes()) > 0 && !node.Report.GetFilesOnly() && !node.provedItself()
	}
}

// provedItself reports whether the node's own checks have just found it in touch with Kubernetes. The applier may not know yet.
func (n *Node) provedItself() bool { return n.passed && !n.Report.GetIsolated() }

// lostTo returns the operation that failed because the node fell silent in its wave, unless the node has been heard from since.
func (s *Survey) lostTo(node *Node) *storage.Operation {
	silence := Describe(node.Problem)
	for _, op := range slices.Backward(s.State.GetOperations()) {
		heardSince := op.GetEndTime() != nil && node.LastSeen.After(op.GetEndTime().AsTime())
		if !heardSince && strings.HasSuffix(op.GetFailure().GetMessage(), silence) {
			return op
		}
	}
	return nil
}

// controlPlaneHashes identifies the control plane's pods, which are those with a probe.
func controlPlaneHashes(parts []*pb.Part) map[string]string {
	hashes := map[string]string{}
	spec, _ := bundle.Open(parts)
	for _, pod := range spec.GetStaticPods() {
		if pod.GetProbe() != nil {
			hashes[pod.GetName()] = pod.GetHash()
		}
	}
	return hashes
}

func (s *Survey) task(op *storage.Operation) string {
	tasks := s.Tasks
	if tasks == nil {
		tasks = s.Chores
	}
	switch err, tried := tasks[TaskOf(op)]; {
	case !tried:
		return "the leader"
	case err != nil:
		return err.Error()
	}
	return ""
}

// Still reports whether an operation is changing nothing, and will not until something else happens.
func (s *Survey) Still(op *storage.Operation) bool {
	return op.GetState() == pb.OperationState_OPERATION_STATE_PAUSED || s.State.Blocker(op) != nil ||
		op.GetHeld() && s.Decide(op).Waiting == operation.Held
}

// Operation returns an operation as the API shows it.
func (s *Survey) Operation(op *storage.Operation) *pb.Operation {
	shown := &pb.Operation{
		Id: op.GetId(), Kind: kind.Of(op), Summary: op.GetSummary(), Actor: op.GetActor(), State: op.GetState(),
		Revision: op.GetRevision(), CreateTime: op.GetCreateTime(), EndTime: op.GetEndTime(), Failure: op.GetFailure(),
	}
	if op.GetHeld() {
		shown.State = pb.OperationState_OPERATION_STATE_PAUSED
	}
	if op.GetEndTime() == nil {
		decision := s.Decide(op)
		shown.Phase, shown.WaitingFor = state.CurrentPhase(op).GetName(), decision.Waiting
		shown.Progress = s.phaseProgress(op)
		if decision.Idle && !op.GetHeld() {
			shown.State = pb.OperationState_OPERATION_STATE_WAITING
		}
		if end, ok := operation.OverlapEnd(op); ok && s.Now.Before(end) && !op.GetHeld() {
			shown.ResumeTime = timestamppb.New(end)
		}
		if end, ok := operation.WaitEnd(op); ok && decision.Idle {
			shown.WaitEndTime = timestamppb.New(end)
		}
		if op.GetRotateAll() != nil {
			s.showRotations(op, shown)
		}
	}
	return shown
}
