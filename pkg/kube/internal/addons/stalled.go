package addons

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// stalled returns the pods to delete so that a rollout goes over the live Nodes as if there were no dead ones.
//
// Kubernetes counts each dead Node that has a pod against maxUnavailable, and that pod never goes: only
// its kubelet could confirm the delete. To force it would be to claim that it no longer runs.
func (d daemons) stalled(dead map[string]bool) []*corev1.Pod {
	strategy := d.set.Spec.UpdateStrategy.RollingUpdate
	// A surge does not stall: a Node stops counting against it once its old pod is being deleted.
	if strategy == nil || d.hash == "" || d.scaled(strategy.MaxSurge) > 0 {
		return nil
	}

	wasted := map[string]bool{}
	for i := range d.pods {
		if pod := &d.pods[i]; dead[nodeOf(pod)] && !d.available(pod) {
			wasted[nodeOf(pod)] = true
		}
	}
	live := d.live(dead)
	room := max(1, d.scaled(strategy.MaxUnavailable)) - int(live.wanted-live.serving)
	// With more room than the dead Nodes take, Kubernetes is about to delete pods of its own choice.
	// Waiting for that is what keeps the two together within the budget.
	if room <= 0 || room > len(wasted) {
		return nil
	}
	var next []*corev1.Pod
	for i := range d.pods {
		// Kubernetes replaces an outdated pod that is not available, whatever the budget.
		if pod := &d.pods[i]; d.outdated(pod) && d.available(pod) && !dead[nodeOf(pod)] {
			next = append(next, pod)
		}
	}
	slices.SortFunc(next, func(a, b *corev1.Pod) int { return cmp.Compare(nodeOf(a), nodeOf(b)) })
	return next[:min(room, len(next))]
}

// scaled turns a part of the strategy into a number of Nodes, as Kubernetes does.
func (d daemons) scaled(limit *intstr.IntOrString) int {
	n, err := intstr.GetScaledValueFromIntOrPercent(limit, int(d.set.Status.DesiredNumberScheduled), true)
	if err != nil {
		// It is absent, since the apiserver stores no invalid one.
		return 0
	}
	return n
}

// deletePods gives each its grace period, as the DaemonSet's controller would.
func (c *check) deletePods(ctx context.Context, pods []*corev1.Pod) error {
	if len(pods) == 0 {
		return nil
	}
	w := c.worker
	if err := w.manager.config.Inventory.Sync(ctx, w.client); err != nil {
		w.manager.wake.Raise()
		return err
	}
	for _, pod := range pods {
		if w.stopped(ctx) {
			break
		}
		options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}}
		err := w.client.Core.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(options).Do(ctx).Error()
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			continue
		}
		if err != nil {
			return err
		}
		w.manager.config.Log.Info("deleted an outdated pod, since dead Nodes hold up its DaemonSet",
			"pod", pod.Namespace+"/"+pod.Name, "node", nodeOf(pod))
	}
	return nil
}
