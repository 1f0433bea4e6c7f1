package addons

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/loop"
)

const (
	// causePause keeps the events of a rollout that goes well from being read at all.
	causePause = 2 * time.Second
	// causePauseLimit is long, because etcd reads all of a namespace's events for each list.
	causePauseLimit = 30 * time.Second
)

// cause is what Kubernetes says of a workload that falls short.
type cause struct {
	// available is when the workload was last seen not to, and since when it has been seen to.
	available, since time.Time
	text             string
	expires          time.Time
}

// explainShortfall returns the item's cause, which it looks up again now and then.
func (c *check) explainShortfall(ctx context.Context, now time.Time) cause {
	known := c.item.cause
	if known.since.IsZero() {
		known.since, known.expires = now, now.Add(causePause)
	}
	if now.After(known.expires) && c.selector != nil {
		known.text = ""
		// Without the events there is still the count to report.
		if words := c.lastWords(ctx); words != "" {
			known.text = words
		} else if event, err := c.latestWarning(ctx, known.available); err == nil && event != nil {
			known.text = fmt.Sprintf("%s %s has the event %s: %s", event.InvolvedObject.Kind, event.InvolvedObject.Name, event.Reason, event.Message)
		}
		known.expires = now.Add(max(causePause, loop.Backoff(now.Sub(known.since), causePauseLimit)))
	}
	return known
}

// lastWords returns the last line of a CoreDNS that keeps exiting, which says what it refuses in its Corefile. Its events do not.
func (c *check) lastWords(ctx context.Context) string {
	var pods corev1.PodList
	if c.item.addon != config.CoreDNSSwitch || c.list(ctx, c.worker.client.Core, "pods", c.selector, &pods) != nil {
		return ""
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		for _, status := range pod.Status.ContainerStatuses {
			exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated, &corev1.ContainerStateTerminated{})
			if words := strings.TrimSpace(exit.Message); words != "" && !status.Ready && pod.DeletionTimestamp == nil {
				return fmt.Sprintf("Pod %s exited with %.500q", pod.Name, words[strings.LastIndex(words, "\n")+1:])
			}
		}
	}
	return ""
}

// latestWarning returns the newest warning about the workload, its ReplicaSets or its pods that are not ready. It returns
// nil if there is none. A warning about the first two is history once the workload has been available or has changed.
func (c *check) latestWarning(ctx context.Context, available time.Time) (*corev1.Event, error) {
	owners := map[types.UID]bool{c.workload.GetUID(): true}
	if c.item.is(kindDeployment) {
		var sets appsv1.ReplicaSetList
		if err := c.list(ctx, c.worker.client.Apps, "replicasets", c.selector, &sets); err != nil {
			return nil, err
		}
		for i := range sets.Items {
			owners[sets.Items[i].UID] = metav1.IsControlledBy(&sets.Items[i], c.workload)
		}
	}
	var pods corev1.PodList
	if err := c.list(ctx, c.worker.client.Core, "pods", c.selector, &pods); err != nil {
		return nil, err
	}
	stuck := map[types.UID]bool{}
	for i := range pods.Items {
		pod, owner := &pods.Items[i], metav1.GetControllerOf(&pods.Items[i])
		node, placed := c.nodes[pod.Spec.NodeName]
		stuck[pod.UID] = owner != nil && owners[owner.UID] && !podAvailable(pod, 0, time.Time{}) && (!placed || node.Ready)
	}

	var events corev1.EventList
	err := c.worker.client.Core.Get().Namespace(c.item.live().Namespace).Resource("events").
		Param("fieldSelector", "type="+corev1.EventTypeWarning).Do(ctx).Into(&events)
	var latest *corev1.Event
	history := max(available.Unix(), c.rollout.began.Unix()-1)
	for i := range events.Items {
		event := &events.Items[i]
		about := event.InvolvedObject.UID
		if (stuck[about] || owners[about] && lastSeen(event).Unix() >= history) && (latest == nil || lastSeen(event).After(lastSeen(latest))) {
			latest = event
		}
	}
	return latest, err
}

// lastSeen knows both the older form of an event and that of events.k8s.io.
func lastSeen(event *corev1.Event) time.Time {
	switch {
	case event.Series != nil:
		return event.Series.LastObservedTime.Time
	case event.LastTimestamp.IsZero():
		return event.EventTime.Time
	}
	return event.LastTimestamp.Time
}
