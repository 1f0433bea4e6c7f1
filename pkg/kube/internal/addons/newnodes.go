package addons

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/nodes"
)

// A Node can be Ready before the controller manager has counted it, and the counts of a DaemonSet then look complete.
const uncounted = "waiting for its pod on a Node that has just become Ready"

// needingNodes counts the Ready Nodes that are certain to want a pod of a DaemonSet.
func needingNodes(d *appsv1.DaemonSet, all map[string]nodes.State) int32 {
	pod := d.Spec.Template.Spec
	if pod.Affinity != nil || pod.NodeName != "" {
		return 0
	}
	keepsOff := func(taint corev1.Taint) bool {
		return !slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool {
			return t.Operator == corev1.TolerationOpExists && t.Effect == "" && (t.Key == "" || t.Key == taint.Key)
		})
	}
	selector, needing := labels.SelectorFromSet(pod.NodeSelector), int32(0)
	for _, n := range all {
		if n.Ready && selector.Matches(labels.Set(n.Labels)) && !slices.ContainsFunc(n.Taints, keepsOff) {
			needing++
		}
	}
	return needing
}

// outgrown reports whether a Node has become Ready since a verdict that rests on the Nodes in judged, if it rests on any.
func outgrown(judged, now map[string]nodes.State) bool {
	if judged == nil {
		return false
	}
	for name, n := range now {
		if n.Ready && !judged[name].Ready {
			return true
		}
	}
	return false
}
