//go:build lab

package rotation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// The pods that must not notice a rotation.
const (
	apiClient     = "api-client"
	serviceClient = "service-client"
)

func startWorkloads(t *testing.T, c *cluster.Cluster) {
	c.ExpectService(t, "web", "w1", "c2")
	for name, args := range map[string][]string{apiClient: {"poll-api"}, serviceClient: {"poll", "http://web"}} {
		pod := cluster.WebPod(name, "w1")
		pod.Spec.Containers[0].Args = args
		_, err := c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), pod, metav1.CreateOptions{})
		cluster.Check(t, err)
		c.RunPod(t, name, "w1")
	}
}

// containers identifies the running container of every pod that is not static.
func containers(t *testing.T, c *cluster.Cluster) map[string]string {
	pods, err := c.Kube.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{LabelSelector: "tier!=control-plane"})
	cluster.Check(t, err)
	ids := map[string]string{}
	for _, pod := range pods.Items {
		for _, container := range pod.Status.ContainerStatuses {
			ids[pod.Name] += container.ContainerID
		}
	}
	return ids
}

// load is a client on the worker that reads and writes Secrets.
type load struct {
	c      *cluster.Cluster
	client atomic.Pointer[kubernetes.Clientset]
}

// renew does what an operator does while the Kubernetes CA is rotated: it prints new kubeconfigs.
func (l *load) renew(t *testing.T) {
	l.client.Store(l.c.ThroughProxy(t, l.c.Node(t, "w1")))
	l.c.Connect(t)
}

// underLoad holds a rotation to its promises.
func underLoad(rotate func(*testing.T, *cluster.Cluster, *load)) func(*testing.T, *cluster.Cluster) {
	return func(t *testing.T, c *cluster.Cluster) {
		l := &load{c: c}
		l.renew(t)
		secrets := func() typedcorev1.SecretInterface { return l.client.Load().CoreV1().Secrets(metav1.NamespaceDefault) }
		first, err := secrets().Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "read-"}}, metav1.CreateOptions{})
		cluster.Check(t, err)
		before, logs := containers(t, c), map[string]string{}
		for _, pod := range []string{apiClient, serviceClient} {
			logs[pod] = logOf(t, c, pod)
		}

		var reads, retries int
		var longest time.Duration
		var written []string
		begin, labels := time.Now(), map[string]string{"load": first.Name}
		lastWrite := begin
		stop := cluster.Meanwhile(t, func() {
			if _, err := secrets().Get(t.Context(), first.Name, metav1.GetOptions{}); err != nil {
				t.Errorf("a read failed at %s: %v", time.Now().Format(time.TimeOnly), err)
			}
			reads++
		}, func() {
			secret := &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{GenerateName: "load-", Labels: labels}, StringData: map[string]string{"n": fmt.Sprint(len(written))},
			}
			created, err := secrets().Create(t.Context(), secret, metav1.CreateOptions{})
			if stall := time.Since(lastWrite); stall > cluster.MaxStall && err == nil {
				t.Errorf("writes stalled for %s until %s", stall, time.Now().Format(time.TimeOnly))
			}
			if longest = max(longest, time.Since(lastWrite)); err != nil {
				retries++
				return
			}
			written, lastWrite = append(written, created.Name), time.Now()
		})
		func() {
			defer stop()
			rotate(t, c, l)
		}()
		t.Logf("in %.0f s: %d reads, %d writes, %d retried, longest stall %.1f s", time.Since(begin).Seconds(),
			reads, len(written), retries, longest.Seconds())
		if time.Since(lastWrite) > cluster.MaxStall {
			t.Errorf("no write has worked since %s", lastWrite)
		}

		selected := metav1.ListOptions{LabelSelector: "load=" + first.Name}
		stored, err := secrets().List(t.Context(), selected)
		cluster.Check(t, err)
		values := map[string]string{}
		for _, secret := range stored.Items {
			values[secret.Name] = string(secret.Data["n"])
		}
		for n, name := range written {
			if values[name] != fmt.Sprint(n) {
				t.Errorf("the acknowledged write %d is lost: %s holds %q", n, name, values[name])
			}
		}
		expectUndisturbed(t, c, before, logs)
		// One call for them all would outlast the client's timeout.
		selected.Limit = 100
		for range slices.Chunk(stored.Items, int(selected.Limit)) {
			cluster.Check(t, c.Kube.CoreV1().Secrets(metav1.NamespaceDefault).DeleteCollection(t.Context(), metav1.DeleteOptions{}, selected))
		}
	}
}

func expectUndisturbed(t *testing.T, c *cluster.Cluster, before, logs map[string]string) {
	after := containers(t, c)
	for pod, id := range before {
		if after[pod] != id {
			t.Errorf("the pod %s restarted", pod)
		}
	}
	for pod, earlier := range logs {
		// Requests from after the end show that the pod still works with what it has.
		atEnd := logOf(t, c, pod)
		var log string
		cluster.Eventually(t, pod+" to make more requests", func() error {
			if log = logOf(t, c, pod); strings.Count(log, "\n") < strings.Count(atEnd, "\n")+2 {
				return errors.New("it has not")
			}
			return nil
		})
		failures := slices.DeleteFunc(strings.Split(strings.TrimPrefix(log, earlier), "\n"), func(line string) bool {
			return !strings.HasPrefix(line, "failed")
		})
		if len(failures) > 0 {
			t.Errorf("%d requests of %s failed:\n%s", len(failures), pod, strings.Join(failures[:min(len(failures), 8)], "\n"))
		}
	}
}

// logOf tries again, since an apiserver drops its first call to a kubelet after its own certificate was renewed.
func logOf(t *testing.T, c *cluster.Cluster, pod string) (log string) {
	cluster.Within(t, cluster.MaxStall, "the log of "+pod, func() (err error) {
		log, err = c.TryKubectl(t.Context(), "logs", pod)
		return err
	})
	return log
}
