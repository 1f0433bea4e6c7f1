//go:build lab

package install

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// controllerReboots has no logind to warn the kubelet, so it is nodelet that stops the pods.
func controllerReboots(t *testing.T, c *cluster.Cluster) {
	began := time.Now()
	rebootHost(t, c.Node(t, "c1"))
	c.Wait(t, len(c.Nodes()))
	expectStoppedInOrder(t, c, began)
	expectServes(t, c)
}

// kubeletStopsBothAtOnce has the kubelet end etcd and the apiserver together, as it does when logind warns it.
func kubeletStopsBothAtOnce(t *testing.T, c *cluster.Cluster) {
	// The mount hides the manifests from the kubelet, and nodelet cannot put them back in it.
	stayed := shell(t, c.Node(t, "c1"), `
		apiserver=$(pgrep -x kube-apiserver) etcd=$(pgrep -x etcd)
		mount -t tmpfs -o ro none `+bundle.ManifestDir+`; trap 'umount `+bundle.ManifestDir+`' EXIT
		kill -0 $apiserver $etcd
		timeout 60 tail -s 0.05 --pid $etcd -f /dev/null
		if kill -0 $apiserver 2>/dev/null; then echo yes; fi`)
	if stayed != "" {
		t.Error("etcd stopped while the apiserver still ran")
	}
	c.Wait(t, len(c.Nodes()))
}

func expectStoppedInOrder(t *testing.T, c *cluster.Cluster, since time.Time) {
	t.Helper()
	ends := map[string]*corev1.ContainerStateTerminated{}
	for _, name := range []string{bundle.APIServer, bundle.Etcd} {
		cluster.Eventually(t, "the last end of "+name, func() error {
			pod, err := c.Kube.CoreV1().Pods(metav1.NamespaceSystem).Get(t.Context(), name+"-c1", metav1.GetOptions{})
			if err != nil {
				return err
			}
			for _, status := range pod.Status.ContainerStatuses {
				if end := status.LastTerminationState.Terminated; end != nil && end.FinishedAt.After(since) {
					ends[name] = end
					return nil
				}
			}
			return fmt.Errorf("its containers are %v", pod.Status.ContainerStatuses)
		})
		t.Logf("%s ended after %s", name, ends[name].FinishedAt.Sub(since).Round(time.Second))
		if ends[name].ExitCode != 0 {
			t.Errorf("%s did not end by itself: %v", name, ends[name])
		}
	}
	if ends[bundle.Etcd].FinishedAt.Before(&ends[bundle.APIServer].FinishedAt) {
		t.Errorf("etcd ended before the apiserver: %v", ends)
	}
}
