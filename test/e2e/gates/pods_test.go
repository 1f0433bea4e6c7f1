//go:build lab

package gates

import (
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

func tooFewPods(t *testing.T, c *cluster.Cluster) {
	c.RunPod(t, "second", "w1")
	stopsAt("w1", "waiting will not mend it", "nodePools.default.kubelet.config.maxPods=1")(t, c)
}

// waveWaitsForPods gives each worker a pod that takes 15 seconds to count as ready again.
func waveWaitsForPods(t *testing.T, c *cluster.Cluster) {
	pods := c.Kube.CoreV1().Pods(metav1.NamespaceDefault)
	workers := []string{"w1", "w2", "w3"}
	for _, worker := range workers {
		pod := cluster.WebPod("slow-"+worker, worker)
		pod.Labels["slow"] = "true"
		pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt(cluster.WebPort)}},
			PeriodSeconds: 1, SuccessThreshold: 15,
		}
		_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
		cluster.Check(t, err)
	}
	for _, worker := range workers {
		c.RunPod(t, "slow-"+worker, worker)
	}
	unready := func() (n int64, err error) {
		list, err := pods.List(t.Context(), metav1.ListOptions{LabelSelector: "slow"})
		if err != nil {
			return 0, err
		}
		for _, pod := range list.Items {
			if !cluster.PodReady(&pod) {
				n++
			}
		}
		return n, nil
	}
	var most atomic.Int64
	stop := cluster.Meanwhile(t, func() {
		if n, err := unready(); err == nil {
			most.Store(max(most.Load(), n))
		}
		time.Sleep(200 * time.Millisecond)
	})
	c.Change(t, "config", "set", "nodePools.default.kubelet.config.maxPods=100")
	stop()
	left, err := unready()
	cluster.Check(t, err)
	t.Logf("at most %d of the three pods were not ready at once", most.Load())
	if most.Load() > 1 || left > 0 {
		t.Errorf("%d pods were not ready at once, and %d still were at the end", most.Load(), left)
	}
}
