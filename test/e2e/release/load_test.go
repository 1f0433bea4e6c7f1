//go:build lab

package release

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

const (
	// web names the Deployment, which has a readiness probe, and its Service.
	web = "web"
	// counter names the ConfigMap that the test writes to.
	counter = "counter"
)

// A poller is a pod that makes ten requests a second from the start of the scenario to its end, and logs each that fails.
type poller struct {
	name, node string
	args       []string
}

func pollers() []poller {
	return []poller{
		{"service-from-w1", "w1", []string{"poll", "http://" + web}},
		{"service-from-w2", "w2", []string{"poll", "http://" + web}},
		{"api-from-w2", "w2", []string{"poll-api"}},
	}
}

func (s *scenario) startWorkload(t *testing.T) {
	s.Deploy(t, web, 2)
	s.Expose(t, web)
	placed := s.Kubectl(t, "get", "pods", "-l", "app="+web, "-o", "jsonpath={.items[*].spec.nodeName}")
	cluster.Check(t, cluster.Contains(placed, "w1", "w2"))
	for _, node := range []string{"w1", "w2"} {
		s.RunPod(t, "on-"+node, node)
		s.ExpectProbe(t, web+" ", "on-"+node, "get", "http://"+web)
	}
	for _, p := range pollers() {
		pod := cluster.WebPod(p.name, p.node)
		pod.Spec.Containers[0].Name, pod.Spec.Containers[0].Args = p.name, p.args
		_, err := s.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), pod, metav1.CreateOptions{})
		cluster.Check(t, err)
	}
	_, err := s.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: counter}}, metav1.CreateOptions{})
	cluster.Check(t, err)
	s.awaitPods(t)
}

// awaitPods returns once every pod is ready.
func (s *scenario) awaitPods(t *testing.T) {
	t.Helper()
	cluster.Eventually(t, "every pod to be ready", func() error {
		pods, err := s.Kube.CoreV1().Pods(metav1.NamespaceAll).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if !cluster.PodReady(&pod) {
				return fmt.Errorf("%s is not", pod.Name)
			}
		}
		return nil
	})
}

// underLoad runs a step, and holds it to what the cluster's users may notice.
func (s *scenario) underLoad(t *testing.T, step step) bool {
	return s.Step(t, step.name, func(t *testing.T, _ *cluster.Cluster) {
		before := s.Containers(t)
		func() {
			defer s.keepWriting(t, slices.Contains(step.restarts, bundle.APIServer))()
			step.run(s, t)
		}()
		s.expectNoFailedRequest(t)
		expectRestarts(t, before, s.Containers(t), step.restarts)
	})
}

// keepWriting writes to Kubernetes until stop is called. A client cannot know whether a write arrived on a connection that
// closed, and so does not repeat it by itself. While apiservers restart, such a write may be repeated for cluster.MaxStall.
func (s *scenario) keepWriting(t *testing.T, apiserversRestart bool) (stop func()) {
	var writes, repeated int
	var longest time.Duration
	last := time.Now()
	stopWriting := cluster.Meanwhile(t, func() {
		patch := fmt.Appendf(nil, `{"data":{"n":"%d"}}`, writes)
		_, err := s.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).
			Patch(t.Context(), counter, types.MergePatchType, patch, metav1.PatchOptions{})
		longest = max(longest, time.Since(last))
		switch {
		case err == nil:
			writes, last = writes+1, time.Now()
		case apiserversRestart:
			repeated++
			t.Logf("repeating a write at %s: %v", time.Now().Format(time.TimeOnly), err)
		default:
			t.Errorf("a write failed at %s: %v", time.Now().Format(time.TimeOnly), err)
		}
	})
	return func() {
		stopWriting()
		t.Logf("%d writes, %d repeated, longest stall %.1f s", writes, repeated, longest.Seconds())
		if longest > cluster.MaxStall {
			t.Errorf("writes stalled for more than %s", cluster.MaxStall)
		}
	}
}

// expectNoFailedRequest reads each poller's whole log, once that shows requests from after this call.
func (s *scenario) expectNoFailedRequest(t *testing.T) {
	earlier := map[string]string{}
	for _, p := range pollers() {
		earlier[p.name] = s.logOf(t, p)
	}
	var counts []string
	for _, p := range pollers() {
		var lines []string
		cluster.Eventually(t, p.name+" to make more requests", func() error {
			log := s.logOf(t, p)
			if lines = strings.Split(strings.TrimSpace(log), "\n"); len(log) <= len(earlier[p.name]) {
				return errors.New("it has not")
			}
			return nil
		})
		counts = append(counts, p.name+" "+lines[len(lines)-1])
		if failures := slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "ok ") }); len(failures) > 0 {
			t.Errorf("%d requests of %s failed:\n%s", len(failures), p.name, strings.Join(failures[:min(len(failures), 8)], "\n"))
		}
	}
	t.Logf("requests so far: %s", strings.Join(counts, ", "))
}

// logOf waits for a kubelet that has just started to learn of the pod.
func (s *scenario) logOf(t *testing.T, p poller) string {
	var log []byte
	cluster.Eventually(t, "the log of "+p.name, func() (err error) {
		log, err = s.Kube.CoreV1().Pods(metav1.NamespaceDefault).GetLogs(p.name, &corev1.PodLogOptions{}).DoRaw(t.Context())
		return err
	})
	return string(log)
}
