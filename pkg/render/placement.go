package render

import (
	"iter"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
)

const (
	controllerLabel = "node.kubernetes.io/controller"
	// controlPlaneLabel is what kubectl and most charts look for. A kubelet may not set it.
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
)

// poolOf returns the named pool, or the default one if c has no such pool.
func poolOf(c *config.Cluster, name string) config.NodePool {
	pool, ok := c.Pool(name)
	if !ok {
		pool, _ = c.Pool(config.DefaultPool)
	}
	return pool
}

// nodeLabels returns every label that Eyewall keeps on n. Its own come last, so nothing overrides them.
func nodeLabels(c *config.Cluster, n Node) map[string]string {
	pool := poolOf(c, n.Pool)
	labels := map[string]string{}
	maps.Copy(labels, pool.Labels)
	labels[bundle.PoolLabel] = pool.Name
	if n.ID != "" {
		labels[bundle.NodeIDLabel] = n.ID
	}
	if pool.Name == config.ControllerPool {
		labels[controllerLabel] = "true"
		labels[controlPlaneLabel] = ""
	}
	return labels
}

// poolTaints returns the taints of a pool's nodes. A Node may have each key and effect only once.
func poolTaints(pool config.NodePool) []corev1.Taint {
	var taints []corev1.Taint
	for _, taint := range pool.Taints {
		taints = append(taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
	}
	ours := corev1.Taint{Key: config.ControllerTaint, Effect: corev1.TaintEffectNoSchedule}
	if pool.HasDefaultTaint() && !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&ours) }) {
		taints = append(taints, ours)
	}
	return taints
}

// systemTolerations are those of a DaemonSet that nodes need in order to work. They name each key,
// so that any other taint keeps the DaemonSet off a node.
func systemTolerations(c *config.Cluster, more ...string) []corev1.Toleration {
	return tolerate(slices.Concat(c.SystemTaints(), more, c.DaemonSetTolerations)...)
}

func tolerate(keys ...string) []corev1.Toleration {
	var tolerations []corev1.Toleration
	for _, key := range distinct(keys) {
		tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	return tolerations
}

// preferControllers draws an app's pods to controllers, which outlive preemptible workers, and
// spreads them over nodes. Both are only wishes.
func preferControllers(app string) *corev1.Affinity {
	return &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight: 100,
			Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: controllerLabel, Operator: corev1.NodeSelectorOpExists},
			}},
		}}},
		PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
			Weight: 100,
			PodAffinityTerm: corev1.PodAffinityTerm{
				LabelSelector: appSelector(app),
				TopologyKey:   corev1.LabelHostname,
				// Or the pods that a rollout replaces would push their successors off the controllers.
				MatchLabelKeys: []string{appsv1.DefaultDeploymentUniqueLabelKey},
			},
		}}},
	}
}

// onSeveralNodes holds an app's pods back, beyond the first few, until a second node can take one. The scheduler never
// moves a pod, so without this they would all stay on whichever node was Ready first.
func onSeveralNodes(app string, few int) []corev1.TopologySpreadConstraint {
	return []corev1.TopologySpreadConstraint{{
		TopologyKey: corev1.LabelHostname, MaxSkew: int32(few), MinDomains: new(int32(2)), WhenUnsatisfiable: corev1.DoNotSchedule,
		// A node that is down, cordoned or reserved is not counted as one that lacks a pod.
		NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
		LabelSelector:    appSelector(app),
		MatchLabelKeys:   []string{appsv1.DefaultDeploymentUniqueLabelKey},
	}}
}

// SingleNode returns Target.SingleNode for a cluster whose nodes are in these pools.
func SingleNode(c *config.Cluster, pools iter.Seq[string]) bool {
	open, tolerated := 0, c.ControllerTaints()
	for name := range pools {
		reserved := slices.ContainsFunc(poolOf(c, name).Taints, func(taint config.Taint) bool {
			return !slices.Contains(tolerated, taint.Key) && taint.Effect != string(corev1.TaintEffectPreferNoSchedule)
		})
		if !reserved {
			open++
		}
		if open > 1 {
			return false
		}
	}
	return true
}
