package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/space"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// trouble returns what the applier has found wrong with a node's Node. An older applier tells nothing.
func (s *Survey) trouble(node *Node) *pb.NodeTrouble {
	seen, _ := s.kubernetes()
	return seen.GetTroubledNodes()[node.Record.GetName()]
}

// faultOfNode says what is wrong with a node's Node. It returns "" if nothing is, or if Kubernetes does not answer.
func (s *Survey) faultOfNode(node *Node) string {
	seen, _ := s.kubernetes()
	trouble := s.trouble(node)
	var faults []string
	switch {
	case seen == nil:
	case trouble.GetMissing() && node.Report.GetFilesOnly():
		faults = append(faults, "its Node is not Ready: Kubernetes has none, since nodelet runs no kubelet here")
	case trouble.GetMissing():
		faults = append(faults, "its Node is missing from Kubernetes: the kubelet has yet to register it, or it was deleted")
	case proto.Size(trouble) > 0:
	case !s.ready(node.Record.GetName()):
		faults = append(faults, "its Node is not Ready")
	case trouble != nil:
		faults = append(faults, "its Node has a bad condition, as many have; `kubectl describe node` shows it")
	}
	for _, condition := range trouble.GetConditions() {
		faults = append(faults, describeCondition(condition, node.Report.GetHost()))
	}
	if obstacle := node.Report.GetJoinObstacle(); obstacle != "" && len(faults) > 0 {
		faults = append(faults, obstacle)
	}
	if trouble.GetUnconfigured() {
		faults = append(faults, "its Node has yet to get its labels, taints or pod subnet")
	}
	return strings.Join(faults, "; ")
}

// describeCondition adds the host's figures to a pressure, of which the kubelet says only that it has it.
func describeCondition(condition *pb.NodeCondition, host *pb.HostFacts) string {
	text := "its Node has " + condition.GetType()
	if condition.GetType() == "Ready" {
		text = "its Node is not Ready"
	}
	if cause := cmp.Or(condition.GetMessage(), condition.GetReason()); cause != "" {
		text += ": " + cause
	}
	var figures []string
	switch {
	case condition.GetType() == "DiskPressure":
		for _, disk := range host.GetDisks() {
			figures = append(figures, disk.GetPath()+" has "+space.Describe(disk))
		}
	case condition.GetType() == "MemoryPressure" && host.GetMemory() != nil:
		figures = append(figures, space.Describe(host.GetMemory()))
	default:
		return text
	}
	if len(figures) > 0 {
		text += fmt.Sprintf(" (%s)", strings.Join(figures, ", "))
	}
	return text
}

// problemOfNode is faultOfNode as a problem, or nil. Without a pod network of ours, a Node that is
// merely not Ready waits for someone else to install one, and blocks nothing.
func (s *Survey) problemOfNode(c *config.Cluster, node *Node) *pb.Problem {
	fault, trouble := s.faultOfNode(node), s.trouble(node)
	if fault == "" {
		return nil
	}
	problem := &pb.Problem{Node: node.Record.GetName(), Component: bundle.Kubelet, Message: fault}
	beyondNetwork := trouble.GetMissing() || slices.ContainsFunc(trouble.GetConditions(), func(c *pb.NodeCondition) bool {
		return c.GetStatus() == "Unknown" || strings.HasSuffix(c.GetType(), "Pressure")
	})
	if ownsNetwork(c) || beyondNetwork && !node.Report.GetFilesOnly() {
		problem.Blocks = pb.Condition_CONDITION_READY
	}
	return problem
}
