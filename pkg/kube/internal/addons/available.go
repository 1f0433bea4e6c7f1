package addons

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/nodes"
)

// A verdict is renewed whenever the watch shows that its workload changed, and also after these times.
const (
	// recheckUnknown is short because the first list of Nodes is already on its way. It costs no request.
	recheckUnknown = 50 * time.Millisecond
	// recheckMissing catches a Node going down, which need not change a workload's status.
	recheckMissing = 500 * time.Millisecond
	// recheckExcused catches that Node coming back. It is longer, because a host can be off for weeks
	// and each check lists the workload's pods.
	recheckExcused = 15 * time.Second
)

const unobserved = "waiting for the controller manager to act on it"

// verdict says whether an object is ready: for a workload, rolled out and available.
type verdict struct {
	// missing is empty if it is.
	missing string
	expires time.Time
	// nodes are those that it speaks for, if each needs a pod of the workload.
	nodes map[string]nodes.State
	// changed says that the workload's spec is not its first, or could not be read.
	changed bool
	// status is kept for an object that is judged by kstatus.
	status statusKind
}

// judgeAll renews the verdicts that are out of date, and ends a pass.
func (w *worker) judgeAll(ctx context.Context) {
	var others []*item
	for it := range w.all {
		switch {
		case it.shadowed:
			it.waitsFor = ""
		case it.retry.err != nil || it.waitsFor != "" || w.stopped(ctx) || !w.outdated(it.verdict):
		case it.is(kindDeployment) || it.is(kindStatefulSet) || it.is(kindDaemonSet):
			it.verdict = w.judge(ctx, it)
		case w.revision.spec.GetJudgeEveryKind() && it.record != (record{}) && !it.is(kindCRD):
			// A CRD, which can be large, counts as applied only once it is established.
			others = append(others, it)
		}
	}
	w.judgeByStatus(ctx, others)
	w.recordClearance(ctx)
}

func (w *worker) outdated(v verdict) bool {
	if v.nodes == nil || time.Now().After(v.expires) {
		return time.Now().After(v.expires)
	}
	live, _ := w.manager.config.Nodes()
	return outgrown(v.nodes, live)
}

// judgedNodes returns the Nodes that the addon's verdicts speak for, if any does.
func (w *worker) judgedNodes() map[string]nodes.State {
	for _, it := range w.items[stageWorkloads] {
		if it.verdict.nodes != nil {
			return it.verdict.nodes
		}
	}
	return nil
}

// check is one look at one workload.
type check struct {
	worker  *worker
	item    *item
	nodes   map[string]nodes.State
	rollout rollout
	// byNodes says that the verdict rests on the Nodes, and not on the workload's status alone.
	byNodes bool
	// everywhere says that Nodes do not work without a pod of it.
	everywhere bool
	// workload and its selector are set once it has been read.
	workload metav1.Object
	selector *metav1.LabelSelector
}

func (w *worker) judge(ctx context.Context, it *item) verdict {
	c := &check{worker: w, item: it}
	var judge func(context.Context) (string, error)
	switch {
	case it.is(kindDeployment):
		judge = c.deployment
	case it.is(kindStatefulSet):
		judge = c.statefulSet
	case it.is(kindDaemonSet):
		judge = c.daemonSet
	default:
		return verdict{expires: time.Now().Add(fullPassInterval)}
	}
	var known bool
	if c.nodes, known = w.manager.config.Nodes(); !known {
		return verdict{missing: "waiting for the list of Nodes", expires: time.Now().Add(recheckUnknown), changed: true}
	}

	c.rollout = w.revision.rollouts[it.ref].at(w.lastWrite())
	missing, err := judge(ctx)
	if err != nil {
		missing = "cannot read its state: " + err.Error()
	}
	lifetime := recheckMissing
	if missing == "" {
		c.rollout.stage, lifetime = rolloutOver, fullPassInterval
		if c.byNodes {
			lifetime = recheckExcused
		}
	}
	w.revision.rollouts[it.ref] = c.rollout
	if missing == "" {
		it.cause = cause{available: time.Now()}
	} else if it.cause = c.explainShortfall(ctx, time.Now()); it.cause.text != "" {
		missing += "; " + it.cause.text
	}
	found := verdict{missing: missing, expires: time.Now().Add(lifetime), changed: c.workload == nil || c.workload.GetGeneration() > 1}
	if c.everywhere {
		found.nodes = c.nodes
	}
	return found
}

// lastWrite returns when an apply last changed any object of the addon.
func (w *worker) lastWrite() time.Time {
	var last int64
	for it := range w.all {
		last = max(last, it.record.mark.written)
	}
	return time.Unix(last, 0)
}

func (c *check) get(ctx context.Context, into runtime.Object) error {
	it := c.item
	return c.worker.client.Apps.Get().Namespace(it.live().Namespace).Resource(it.resource.Resource).Name(it.ref.Name).Do(ctx).Into(into)
}

// list reads what a selector matches in the workload's namespace.
func (c *check) list(ctx context.Context, api *rest.RESTClient, resource string, of *metav1.LabelSelector, into runtime.Object) error {
	selector, err := metav1.LabelSelectorAsSelector(of)
	if err != nil {
		return err
	}
	return api.Get().Namespace(c.item.live().Namespace).Resource(resource).Param("labelSelector", selector.String()).Do(ctx).Into(into)
}

// pods returns those that a selector matches and that are the workload's own.
func (c *check) pods(ctx context.Context, selector *metav1.LabelSelector, own func(*corev1.Pod) bool) ([]corev1.Pod, error) {
	c.byNodes = true
	var pods corev1.PodList
	err := c.list(ctx, c.worker.client.Core, "pods", selector, &pods)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !own(&pod) }), err
}

func (c *check) anyNodeDown() bool {
	for _, n := range c.nodes {
		if !n.Ready {
			return true
		}
	}
	return false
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

func podAvailable(pod *corev1.Pod, minReadySeconds int32, now time.Time) bool {
	minReady := time.Duration(minReadySeconds) * time.Second
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			return pod.DeletionTimestamp == nil && (minReady == 0 || now.Sub(condition.LastTransitionTime.Time) >= minReady)
		}
	}
	return false
}
