package verdict

import (
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// The states of a node.
const (
	Absent       = "absent"
	Applying     = "applying"
	Unhealthy    = "unhealthy"
	NodeNotReady = "not-ready"
	Degraded     = "degraded"
	// AllWell is the one in which nothing is wrong.
	AllWell = "ready"
)

// NodeState returns the first state that applies.
func NodeState(n *pb.Node) string {
	switch {
	case !n.GetConnected():
		return Absent
	case !n.GetApplied():
		return Applying
	case !n.GetHealthy():
		return Unhealthy
	case !n.GetReady():
		return NodeNotReady
	case n.GetMessage() != "":
		return Degraded
	}
	return AllWell
}

// LogsOf returns the components that may have a log on a node.
func LogsOf(node *pb.Node) []string {
	names := append(ScheduledComponents(), bundle.Nodelet, bundle.Kubelet)
	for _, component := range node.GetComponents() {
		names = append(names, component.GetName())
	}
	if node.GetRole() == pb.NodeRole_NODE_ROLE_CONTROLLER {
		names = append(names, bundle.ControlPlaneD, bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler)
	}
	if node.GetHost().GetRuntime() != "" {
		names = append(names, bundle.Runtime)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ScheduledComponents have logs only on the nodes where Kubernetes runs them.
func ScheduledComponents() []string { return []string{"coredns", "kube-proxy"} }
