package addons

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

const nowhere = "runs on no Ready Node; see with kubectl describe nodes why they are not Ready, or which taint keeps it off"

func (c *check) daemonSet(ctx context.Context) (string, error) {
	var d appsv1.DaemonSet
	if err := c.get(ctx, &d); err != nil {
		return "", err
	}
	c.workload, c.selector, c.everywhere = &d, d.Spec.Selector, c.ours()
	missing := daemonSetMissing(&d)
	if missing == unobserved {
		c.rollout = c.rollout.unfinished(time.Now())
		return missing, nil
	}
	if d.Status.DesiredNumberScheduled == 0 {
		// A Node that comes with a taint changes nothing in the status.
		c.byNodes = true
		if c.essential(&d) {
			return nowhere, nil
		}
	}
	if c.everywhere && d.Status.DesiredNumberScheduled < needingNodes(&d, c.nodes) {
		return uncounted, nil
	}
	// A Node that stops answering leaves the counts, so they cannot end a rollout while one is down.
	if !c.anyNodeDown() || missing == "" && c.rollout.stage == rolloutOver {
		if d.Status.UpdatedNumberScheduled < daemonsToUpdate(&d, d.Status.DesiredNumberScheduled) {
			c.rollout = c.rollout.unfinished(time.Now())
		}
		return missing, nil
	}
	return c.daemonSetByPods(ctx, &d, missing)
}

// daemonSetByPods is for when Nodes are down, because the counts do not say where the missing pods are.
func (c *check) daemonSetByPods(ctx context.Context, d *appsv1.DaemonSet, missing string) (string, error) {
	var revisions appsv1.ControllerRevisionList
	if err := c.list(ctx, c.worker.client.Apps, "controllerrevisions", d.Spec.Selector, &revisions); err != nil {
		return "", err
	}
	pods, err := c.pods(ctx, d.Spec.Selector, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, d) })
	if err != nil {
		return "", err
	}
	all := daemons{set: d, hash: currentHash(d, revisions.Items), pods: pods, now: time.Now()}
	for i := range pods {
		if n := c.nodes[nodeOf(&pods[i])]; all.outdated(&pods[i]) && (n.Ready || c.rollout.wentDown(n)) {
			c.rollout = c.rollout.unfinished(all.now)
		}
	}
	dead, lost := c.rollout.downNodes(c.nodes)
	if names := all.nodesAmong(lost); len(names) > 0 {
		return describeLost(names), nil
	}
	if missing == "" {
		return "", nil
	}
	if missing = all.missing(dead); missing != "" {
		if err := c.deletePods(ctx, all.stalled(dead)); err != nil {
			missing += "; cannot delete an outdated pod: " + err.Error()
		}
	} else if all.live(dead).wanted == 0 && c.essential(d) {
		missing = nowhere
	}
	return missing, nil
}

func (c *check) ours() bool {
	return c.item.addon == config.KubeProxySwitch || c.item.addon == config.CNISwitch
}

// essential reports whether a DaemonSet is one of Eyewall's own, which Nodes need, and there is a Node that it selects.
// Taints do not count: they are how Kubernetes takes it off Nodes that fail.
func (c *check) essential(d *appsv1.DaemonSet) bool {
	if !c.ours() {
		return false
	}
	selector := labels.SelectorFromSet(d.Spec.Template.Spec.NodeSelector)
	for _, n := range c.nodes {
		if selector.Matches(labels.Set(n.Labels)) {
			return true
		}
	}
	return false
}

func describeLost(names []string) string {
	if len(names) == 1 {
		return fmt.Sprintf("Node %s stopped being Ready during the rollout; if the change is not the cause, mend or remove it", names[0])
	}
	return fmt.Sprintf("Node %s and %d more stopped being Ready during the rollout; if the change is not the cause, mend or remove them",
		names[0], len(names)-1)
}

func daemonSetMissing(d *appsv1.DaemonSet) string {
	if d.Status.ObservedGeneration < d.Generation {
		return unobserved
	}
	wanted := d.Status.DesiredNumberScheduled
	return shortfall(d.Status.UpdatedNumberScheduled, daemonsToUpdate(d, wanted), d.Status.NumberAvailable, wanted)
}

func daemonsToUpdate(d *appsv1.DaemonSet, wanted int32) int32 {
	if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		return 0
	}
	return wanted
}

// currentHash returns the revision label of the pods that are up to date.
func currentHash(d *appsv1.DaemonSet, revisions []appsv1.ControllerRevision) string {
	var newest appsv1.ControllerRevision
	for _, r := range revisions {
		if metav1.IsControlledBy(&r, d) && r.Revision > newest.Revision {
			newest = r
		}
	}
	return newest.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
}

// daemons is a DaemonSet and its pods at one time.
type daemons struct {
	set *appsv1.DaemonSet
	// hash is the revision label of the pods that are up to date.
	hash string
	pods []corev1.Pod
	now  time.Time
}

func (d daemons) outdated(pod *corev1.Pod) bool {
	rolls := d.set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType
	return rolls && pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] != d.hash
}

func (d daemons) available(pod *corev1.Pod) bool {
	return podAvailable(pod, d.set.Spec.MinReadySeconds, d.now)
}

// nodesAmong returns those of some Nodes that have a pod, sorted.
func (d daemons) nodesAmong(some map[string]bool) []string {
	var names []string
	for i := range d.pods {
		if node := nodeOf(&d.pods[i]); some[node] {
			names = append(names, node)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// tally counts Nodes.
type tally struct {
	wanted, updated int32
	// available have an available pod that is up to date, and serving one of any revision.
	available, serving int32
}

// live counts the Nodes that are not dead.
func (d daemons) live(dead map[string]bool) tally {
	excused, up := map[string]bool{}, map[string]bool{}
	updated, available, serving := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for i := range d.pods {
		pod := &d.pods[i]
		node := nodeOf(pod)
		if dead[node] {
			excused[node] = true
			continue
		}
		up[node] = true
		if d.available(pod) {
			serving[node] = true
		}
		if !d.outdated(pod) {
			updated[node] = true
			if d.available(pod) {
				available[node] = true
			}
		}
	}
	// A pod on a Node whose taints it does not tolerate counts as misscheduled, and not as desired.
	desiredButDead := max(0, count(excused)-d.set.Status.NumberMisscheduled)
	wanted := max(count(up), d.set.Status.DesiredNumberScheduled-desiredButDead)
	return tally{wanted: wanted, updated: count(updated), available: count(available), serving: count(serving)}
}

// missing is daemonSetMissing for the Nodes that are not dead.
func (d daemons) missing(dead map[string]bool) string {
	live := d.live(dead)
	return shortfall(live.updated, daemonsToUpdate(d.set, live.wanted), live.available, live.wanted)
}

func count(nodes map[string]bool) int32 { return int32(len(nodes)) } //nolint:gosec // No cluster has 2^31 Nodes.

// nodeOf also knows the Node of a daemon pod that is not scheduled yet, from its affinity.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil {
		return pod.Spec.NodeName
	}
	required := ptr.Deref(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{})
	for _, term := range required.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
