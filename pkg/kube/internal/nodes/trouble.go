package nodes

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// These keep the applier's report small when every Node of a large cluster ails, whatever their kubelets write.
const (
	maxTroubled     = 100
	maxTroubleBytes = 32 << 10
)

// ailmentsOf leaves out conditions that others add, since nothing says which of their values is the good one. Of a Node
// that has fallen silent every condition is Unknown, and Ready speaks for them all.
func ailmentsOf(n *corev1.Node) (ailments []*pb.NodeCondition) {
	for _, kind := range []corev1.NodeConditionType{
		corev1.NodeReady, corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable,
	} {
		c := corev1.NodeCondition{Status: corev1.ConditionUnknown, Message: "the kubelet has yet to report on it"}
		if i := slices.IndexFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
			c = n.Status.Conditions[i]
		}
		if (c.Status == corev1.ConditionTrue) == (kind == corev1.NodeReady) {
			continue
		}
		ailment := &pb.NodeCondition{
			Type: string(kind), Status: conn.Bounded(string(c.Status)), Reason: conn.Bounded(c.Reason), Message: conn.Bounded(c.Message),
		}
		if !c.LastTransitionTime.IsZero() {
			ailment.TransitionTime = timestamppb.New(c.LastTransitionTime.Time)
		}
		ailments = append(ailments, ailment)
	}
	return ailments
}

func (n *node) ailsAs(other *node) bool {
	return slices.EqualFunc(n.ailments, other.ailments, func(a, b *pb.NodeCondition) bool { return proto.Equal(a, b) })
}

// Troubles returns, by name, what is wrong with the Nodes of enrolled nodes. It returns none while the Nodes cannot be listed.
func (k *Keeper) Troubles() map[string]*pb.NodeTrouble {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.known {
		return nil
	}
	all := map[string]*pb.NodeTrouble{}
	for name, g := range k.goals {
		if n := k.live[name]; n == nil {
			all[name] = &pb.NodeTrouble{Missing: true}
		} else if unconfigured := !n.meets(g); unconfigured || len(n.ailments) > 0 {
			all[name] = &pb.NodeTrouble{Conditions: n.ailments, Unconfigured: unconfigured}
		}
	}
	size := 0
	for i, name := range slices.Sorted(maps.Keys(all)) {
		if size += proto.Size(all[name]); i >= maxTroubled || size > maxTroubleBytes {
			// It must still not pass for a Node that is well.
			all[name] = &pb.NodeTrouble{}
		}
	}
	return all
}
