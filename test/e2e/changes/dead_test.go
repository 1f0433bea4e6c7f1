//go:build lab

package changes

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// deadWorker changes kube-proxy while the last worker, which has a pod of CoreDNS, is off.
func deadWorker(t *testing.T, c *cluster.Cluster) {
	nodes := c.Nodes()
	live, dead := nodes[:len(nodes)-1], nodes[len(nodes)-1]
	moveDNSPod(t, c, live, dead)
	dead.PowerOff(t)
	cluster.Eventually(t, "Kubernetes to give up on "+dead.Name, func() error {
		if systemPods(t, c, "kube-dns")[dead.Name].ready {
			return errors.New("its pod of CoreDNS is ready")
		}
		return cluster.Contains(c.Kubectl(t, "get", "node", dead.Name, "-o", "jsonpath={.spec.taints[*].key}"), corev1.TaintNodeUnreachable)
	})
	old := systemPods(t, c, "kube-proxy")[dead.Name].revision

	begin := time.Now()
	c.Change(t, "config", "set", "components.kubeProxy.config.configSyncPeriod=14m", "rollout.timeout=90s")
	t.Logf("the good change took %.1f s", time.Since(begin).Seconds())
	good := systemPods(t, c, "kube-proxy")
	current := good[live[0].Name].revision
	for _, n := range live {
		if pod := good[n.Name]; !pod.ready || pod.revision == old {
			t.Errorf("kube-proxy on %s is %+v, and the old revision is %s", n.Name, pod, old)
		}
	}

	status, err := c.TryStatus(t.Context())
	cluster.Check(t, err)
	dnsAvailable := func(c *pb.Component) bool { return c.GetName() == "coredns" && c.GetState() == "available" }
	if !slices.ContainsFunc(status.GetComponents(), dnsAvailable) {
		t.Errorf("CoreDNS waits for its pod on %s: %v", dead.Name, status.GetComponents())
	}

	_, err = c.TryCtl(t.Context(), "config", "set", "images.overrides.kube-proxy=lab.test/missing:1", "rollout.timeout=20s", "--yes")
	if err == nil {
		t.Fatal("the bad change succeeded")
	}
	cluster.Check(t, cluster.Contains(err.Error(), "rolled back", "kube-proxy"))
	after := systemPods(t, c, "kube-proxy")
	reached := slices.DeleteFunc(slices.Clone(live), func(n *cluster.Node) bool { return after[n.Name].name == good[n.Name].name })
	if len(reached) != 1 {
		t.Errorf("the bad change reached %d live nodes, want 1: %v became %v", len(reached), good, after)
	}

	dead.PowerOn(t)
	cluster.Eventually(t, "every node to run the good change", func() error {
		pods := systemPods(t, c, "kube-proxy")
		for _, n := range nodes {
			if pod := pods[n.Name]; !pod.ready || pod.revision != current {
				return fmt.Errorf("%s has %+v, want revision %s", n.Name, pod, current)
			}
		}
		return nil
	})
	c.Change(t, "config", "set", "rollout.timeout=null")
	c.Wait(t, len(nodes))
}

// moveDNSPod leaves a pod of CoreDNS on one of others, and puts one on target.
func moveDNSPod(t *testing.T, c *cluster.Cluster, others []*cluster.Node, target *cluster.Node) {
	for _, n := range others {
		c.Kubectl(t, "cordon", n.Name)
		defer c.Kubectl(t, "uncordon", n.Name)
	}
	if _, there := systemPods(t, c, "kube-dns")[target.Name]; !there {
		pods := c.Kubectl(t, "get", "pods", "-n", metav1.NamespaceSystem, "-l", "k8s-app=kube-dns", "-o", "name")
		c.Kubectl(t, "delete", "-n", metav1.NamespaceSystem, strings.Fields(pods)[0])
	}
	cluster.Eventually(t, "CoreDNS to run on "+target.Name, func() error {
		if pods := systemPods(t, c, "kube-dns"); !pods[target.Name].ready || len(pods) < 2 {
			return fmt.Errorf("its pods are %v", pods)
		}
		return nil
	})
}

type systemPod struct {
	name, revision string
	ready          bool
}

// systemPods returns an app's pod on each node.
func systemPods(t *testing.T, c *cluster.Cluster, app string) map[string]systemPod {
	list, err := c.Kube.CoreV1().Pods(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{LabelSelector: "k8s-app=" + app})
	cluster.Check(t, err)
	pods := map[string]systemPod{}
	for _, pod := range list.Items {
		pods[pod.Spec.NodeName] = systemPod{pod.Name, pod.Labels["controller-revision-hash"], cluster.PodReady(&pod)}
	}
	return pods
}
