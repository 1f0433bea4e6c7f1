package addons

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

func (c *check) deployment(ctx context.Context) (string, error) {
	var d appsv1.Deployment
	if err := c.get(ctx, &d); err != nil {
		return "", err
	}
	c.workload, c.selector = &d, d.Spec.Selector
	missing := deploymentMissing(&d)
	d.Status.AvailableReplicas = ptr.Deref(d.Spec.Replicas, 1)
	return c.excuseReplicas(ctx, missing, replicas{
		wanted: d.Status.AvailableReplicas, updated: deploymentMissing(&d) == "",
		selector: d.Spec.Selector, minReadySeconds: d.Spec.MinReadySeconds,
		keptApart: c.item.addon == config.CoreDNSSwitch && len(d.Spec.Template.Spec.TopologySpreadConstraints) > 0,
		own: func(pod *corev1.Pod) bool {
			owner := metav1.GetControllerOf(pod)
			return owner != nil && owner.Name == d.Name+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		},
	})
}

func (c *check) statefulSet(ctx context.Context) (string, error) {
	var set appsv1.StatefulSet
	if err := c.get(ctx, &set); err != nil {
		return "", err
	}
	c.workload, c.selector = &set, set.Spec.Selector
	missing := statefulSetMissing(&set)
	set.Status.AvailableReplicas = ptr.Deref(set.Spec.Replicas, 1)
	return c.excuseReplicas(ctx, missing, replicas{
		wanted: set.Status.AvailableReplicas, updated: statefulSetMissing(&set) == "",
		selector: set.Spec.Selector, minReadySeconds: set.Spec.MinReadySeconds, keepsNames: true,
		own: func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, &set) },
	})
}

// replicas is what a Deployment and a StatefulSet have in common.
type replicas struct {
	wanted int32
	// updated says that the workload would lack nothing if its pods were available.
	updated         bool
	selector        *metav1.LabelSelector
	minReadySeconds int32
	own             func(*corev1.Pod) bool
	// keepsNames says that a pod has no successor until it is gone, which on a dead Node it never is.
	keepsNames bool
	// keptApart says that a pod waits for another Node by design, while all but one are down, cordoned or yet to come.
	keptApart bool
}

// excuseReplicas does not wait for pods on dead Nodes, which Kubernetes replaces after five minutes or never.
func (c *check) excuseReplicas(ctx context.Context, missing string, r replicas) (string, error) {
	if !r.updated {
		c.rollout = c.rollout.unfinished(time.Now())
		return missing, nil
	}
	dead, lost := c.rollout.downNodes(c.nodes)
	// A Node that this very rollout took down is no excuse.
	r.keptApart = r.keptApart && len(lost) == 0
	if missing == "" || len(dead) == 0 && !r.keptApart {
		return missing, nil
	}
	pods, err := c.pods(ctx, r.selector, r.own)
	if err != nil || r.availableBut(dead, pods, time.Now()) {
		return "", err
	}
	return missing, nil
}

// availableBut reports whether each replica is available, on a dead Node or kept apart, and at least one is available.
func (r replicas) availableBut(dead map[string]bool, pods []corev1.Pod, now time.Time) bool {
	var available, excused int32
	for i := range pods {
		switch pod := &pods[i]; {
		case pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded:
		case dead[pod.Spec.NodeName] && (pod.DeletionTimestamp == nil || r.keepsNames), r.keptApart && unschedulable(pod):
			excused++
		case podAvailable(pod, r.minReadySeconds, now):
			available++
		}
	}
	return available > 0 && available+excused >= r.wanted
}

func unschedulable(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable
	})
}

func deploymentMissing(d *appsv1.Deployment) string {
	s, wanted := d.Status, ptr.Deref(d.Spec.Replicas, 1)
	switch {
	case s.ObservedGeneration < d.Generation:
		return unobserved
	case s.UpdatedReplicas >= wanted && s.Replicas > s.UpdatedReplicas:
		// The available pods may be the old ones.
		return fmt.Sprintf("%d of %d pods still to be replaced", s.Replicas-s.UpdatedReplicas, s.Replicas)
	}
	return shortfall(s.UpdatedReplicas, wanted, s.AvailableReplicas, wanted)
}

func statefulSetMissing(set *appsv1.StatefulSet) string {
	if set.Status.ObservedGeneration < set.Generation {
		return unobserved
	}
	wanted := ptr.Deref(set.Spec.Replicas, 1)
	toUpdate := wanted
	if strategy := set.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		toUpdate = 0
	} else if strategy.RollingUpdate != nil {
		toUpdate -= ptr.Deref(strategy.RollingUpdate.Partition, 0)
	}
	return shortfall(set.Status.UpdatedReplicas, toUpdate, set.Status.AvailableReplicas, wanted)
}
