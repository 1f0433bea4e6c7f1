package addons

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// A verdict is renewed whenever the watch shows that its workload changed, and also after these times.
const (
	// recheckMissing catches a Node going down, which need not change a DaemonSet's status.
	recheckMissing = 500 * time.Millisecond
	// recheckExcused catches that Node coming back. It is longer, because a host can be off for weeks
	// and each check lists the DaemonSet's pods.
	recheckExcused = 15 * time.Second
)

const unobserved = "waiting for the controller manager to act on it"

// verdict says whether a workload is rolled out and available.
type verdict struct {
	// missing is empty if it is.
	missing string
	expires time.Time
}

func (w *worker) judge(ctx context.Context, it *item) verdict {
	get := func(into runtime.Object) error {
		return w.client.Apps.Get().Namespace(it.live().Namespace).Resource(it.resource.Resource).Name(it.ref.Name).Do(ctx).Into(into)
	}
	var missing string
	var err error
	lifetime := fullPassInterval
	switch {
	case it.is(kindDeployment):
		var d appsv1.Deployment
		err = get(&d)
		missing = deploymentMissing(&d)
	case it.is(kindStatefulSet):
		var s appsv1.StatefulSet
		err = get(&s)
		missing = statefulSetMissing(&s)
	case it.is(kindDaemonSet):
		var d appsv1.DaemonSet
		err = get(&d)
		missing = daemonSetMissing(&d)
		if err == nil && missing != "" && missing != unobserved {
			lifetime = recheckExcused
			missing, err = w.excuseDownNodes(ctx, &d, missing)
		}
	}
	if err != nil {
		missing = "cannot read its state: " + err.Error()
	}
	if missing != "" {
		lifetime = recheckMissing
	}
	return verdict{missing: missing, expires: time.Now().Add(lifetime)}
}

// shortfall describes the first count that falls short, or returns "".
func shortfall(updated, toUpdate, available, wanted int32) string {
	switch {
	case updated < toUpdate:
		return fmt.Sprintf("%d of %d updated", updated, toUpdate)
	case available < wanted:
		return fmt.Sprintf("%d of %d available", available, wanted)
	}
	return ""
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

// excuseDownNodes judges a DaemonSet by its pods, because its counts do not say where the missing ones are.
func (w *worker) excuseDownNodes(ctx context.Context, d *appsv1.DaemonSet, missing string) (string, error) {
	down := w.manager.config.DownNodes()
	if len(down) == 0 || int(d.Status.DesiredNumberScheduled-d.Status.NumberAvailable) > len(down) {
		return missing, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	if err != nil {
		return "", err
	}
	list := func(request *rest.Request, resource string, into runtime.Object) error {
		return request.Namespace(d.Namespace).Resource(resource).Param("labelSelector", selector.String()).Do(ctx).Into(into)
	}
	var revisions appsv1.ControllerRevisionList
	var pods corev1.PodList
	if err := list(w.client.Apps.Get(), "controllerrevisions", &revisions); err != nil {
		return "", err
	}
	if err := list(w.client.Core.Get(), "pods", &pods); err != nil {
		return "", err
	}
	return daemonsMissing(d, currentHash(d, revisions.Items), pods.Items, down, time.Now()), nil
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

// daemonsMissing is daemonSetMissing for the Nodes that are not down.
func daemonsMissing(d *appsv1.DaemonSet, hash string, pods []corev1.Pod, down map[string]bool, now time.Time) string {
	excused, up, updated, available := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	for i := range pods {
		pod := &pods[i]
		node := nodeOf(pod)
		if !metav1.IsControlledBy(pod, d) {
			continue
		}
		if down[node] {
			excused[node] = true
			continue
		}
		up[node] = true
		current := pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == hash || d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
		if current {
			updated[node] = true
		}
		if current && podAvailable(pod, time.Duration(d.Spec.MinReadySeconds)*time.Second, now) {
			available[node] = true
		}
	}
	// A pod on a Node whose taints it does not tolerate counts as misscheduled, and not as desired.
	desiredButDown := max(0, count(excused)-d.Status.NumberMisscheduled)
	wanted := max(count(up), d.Status.DesiredNumberScheduled-desiredButDown)
	return shortfall(count(updated), daemonsToUpdate(d, wanted), count(available), wanted)
}

func count(nodes map[string]bool) int32 { return int32(len(nodes)) } //nolint:gosec // No cluster has 2^31 Nodes.

// nodeOf also knows the Node of a daemon pod that is not scheduled yet, from its affinity.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

func podAvailable(pod *corev1.Pod, minReady time.Duration, now time.Time) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			return pod.DeletionTimestamp == nil && (minReady == 0 || now.Sub(condition.LastTransitionTime.Time) >= minReady)
		}
	}
	return false
}
