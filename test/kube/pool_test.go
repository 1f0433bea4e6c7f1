package kube

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// brokenImage never becomes ready.
	brokenImage = "app:broken"
	// podStart is long enough for the pods of one wave to be seen down together.
	podStart = 400 * time.Millisecond
)

// withControllers returns an apiserver of its own, with Kubernetes' controllers of workloads.
func withControllers(t *testing.T, flags ...string) *apiserver {
	server := newAPIServer(t.TempDir(), shared.bin, shared.etcdURL)
	server.start(flags...)
	t.Cleanup(server.stop)
	check(server.awaitReady(t.Context()))
	t.Cleanup(spawn(server.path("controllers.log"), filepath.Join(server.bin, "kube-controller-manager"),
		"--kubeconfig="+server.path("kubeconfig"), "--secure-port=0", "--leader-elect=false",
		"--controllers=daemonset,deployment,replicaset,statefulset"))
	return server
}

// pool is a test's own Nodes. It plays their kubelets and the scheduler, so that a test can cut a host's power.
type pool struct {
	*cluster
	core  *corev1client.CoreV1Client
	nodes []string

	// mu is held for a whole round of the kubelets.
	mu   sync.Mutex
	off  map[string]bool
	seen map[types.UID]time.Time
	// mostDown is the most live Nodes that were without a ready pod at one time.
	mostDown int
}

func newPool(t *testing.T, server *apiserver, size int) *pool {
	return poolIn(clusterOn(t, server), size)
}

func poolIn(c *cluster, size int) *pool {
	t := c.T
	p := &pool{cluster: c, core: corev1client.NewForConfigOrDie(c.server.config)}
	p.off, p.seen = map[string]bool{}, map[types.UID]time.Time{}
	if p.get(inventoryObject) != nil {
		p.delete(inventoryObject)
	}
	for i := range size {
		name := fmt.Sprintf("%s-%d", p.ns, i)
		p.nodes = append(p.nodes, name)
		p.create(node(name))
		p.patch(node(name), `{metadata: {labels: {pool: $NS}}}`)
	}
	var running sync.WaitGroup
	running.Go(func() {
		for watch.Sleep(t.Context(), 30*time.Millisecond) {
			p.round(t.Context())
		}
	})
	t.Cleanup(running.Wait)
	return p
}

// app returns a workload for the pool. spec and podSpec are more fields, each followed by a comma.
func app(kind, image, spec, podSpec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: $NS, name: app}, spec: {%s selector: {matchLabels: {app: app}},
  template: {metadata: {labels: {app: app}}, spec: {%s nodeSelector: {pool: $NS}, containers: [{name: main, image: %q}]}}}}`,
		kind, spec, podSpec, image)
}

// readinessNow is readiness with the time of the transition, from which minReadySeconds counts.
func readinessNow(status string) string {
	now := time.Now().UTC().Format(time.RFC3339)
	return fmt.Sprintf(`{status: {conditions: [{type: Ready, status: %q, lastTransitionTime: %q}]}}`, status, now)
}

func podReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// round drops its errors, since the next round does again whatever failed.
func (p *pool) round(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	pods := p.core.Pods(p.ns)
	list, err := pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	setReady := func(pod corev1.Pod, status string) {
		_, _ = pods.Patch(ctx, pod.Name, types.MergePatchType, p.json(readinessNow(status)), metav1.PatchOptions{}, "status")
	}
	serving, load := map[string]bool{}, map[string]int{}
	for _, pod := range list.Items {
		load[pod.Spec.NodeName]++
	}
	for _, pod := range list.Items {
		if p.seen[pod.UID].IsZero() {
			p.seen[pod.UID] = time.Now()
		}
		switch host := pod.Spec.NodeName; {
		case host == "":
			target := corev1.ObjectReference{Name: p.place(pod, load)}
			load[target.Name]++
			_ = pods.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: target}, metav1.CreateOptions{})
		case p.off[host]:
			if podReady(pod) {
				setReady(pod, "False")
			}
		case pod.DeletionTimestamp != nil:
			now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID}}
			_ = pods.Delete(ctx, pod.Name, now)
		case podReady(pod):
			serving[host] = true
		case pod.Spec.Containers[0].Image != brokenImage && time.Since(p.seen[pod.UID]) > podStart:
			running := p.json(`{status: {phase: Running}}`)
			_, _ = pods.Patch(ctx, pod.Name, types.MergePatchType, running, metav1.PatchOptions{}, "status")
			setReady(pod, "True")
		}
	}
	p.mostDown = max(p.mostDown, len(p.nodes)-len(p.off)-len(serving))
}

// place returns the Node that a daemon pod asks for, or else the live one with the fewest pods.
func (p *pool) place(pod corev1.Pod, load map[string]int) string {
	if affinity := pod.Spec.Affinity; affinity != nil && pod.OwnerReferences[0].Kind == "DaemonSet" {
		return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
	}
	live := slices.DeleteFunc(slices.Clone(p.nodes), func(name string) bool { return p.off[name] })
	return slices.MinFunc(live, func(a, b string) int { return load[a] - load[b] })
}

// powerOff stops the kubelets of these Nodes, and marks them as Kubernetes does.
func (p *pool) powerOff(names ...string) {
	p.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names {
		p.off[name] = true
		p.patch(node(name), readinessNow("Unknown"), "status")
		p.patch(node(name), `{spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}]}}`)
	}
}

// takeMostDown returns mostDown, and starts it afresh.
func (p *pool) takeMostDown() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	most := p.mostDown
	p.mostDown = 0
	return most
}

func (p *pool) count(which func(corev1.Pod) bool) int {
	p.Helper()
	list, err := p.core.Pods(p.ns).List(p.Context(), metav1.ListOptions{})
	p.ok(err)
	return len(slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !which(pod) }))
}

// ready counts the ready pods that have an image.
func (p *pool) ready(image string) int {
	p.Helper()
	return p.count(func(pod corev1.Pod) bool { return podReady(pod) && pod.Spec.Containers[0].Image == image })
}

// nextSecond puts what follows after what came before, in the whole seconds that Kubernetes records.
func nextSecond() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }
