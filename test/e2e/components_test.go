//go:build lab

package e2e

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/host/routed"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
)

func withoutComponents(t *testing.T, c *cluster.Cluster) {
	if found := c.Kubectl(t, "-n", system, "get", "deployments,daemonsets,services", "-o", "name"); found != "" {
		t.Errorf("the cluster has %s", found)
	}
	for _, n := range c.Nodes() {
		cluster.Check(t, noFile(n, routed.ConfigPath))
		cluster.Eventually(t, n.Name+" to register", func() error {
			_, err := getNode(t, c, n.Name)
			return err
		})
	}
	expectText(t, c.Ctl(t, "component", "list"), "coredns", "kube-proxy", "bridge-network", "disabled")
}

// othersUntouched gives someone else's objects the names that Eyewall's CoreDNS would have.
func othersUntouched(t *testing.T, c *cluster.Cluster) {
	objects := []string{"configmap/coredns", "serviceaccount/coredns"}
	c.Kubectl(t, "-n", system, "create", "configmap", "coredns", "--from-literal", "Corefile=theirs")
	c.Kubectl(t, "-n", system, "create", "serviceaccount", "coredns")
	get := append([]string{"-n", system, "get", "-o", "yaml", "--show-managed-fields"}, objects...)
	before := c.Kubectl(t, get...)

	// A new applier, a complete apply and a prune are each a chance to take them.
	c.Node(t, "c1").Restart(t, cluster.Nodelet)
	c.Change(t, "component", "enable", "kube-proxy")
	expectPodsOn(t, c, "kube-proxy", "c1", "w1")
	c.Change(t, "component", "disable", "kube-proxy")
	cluster.Check(t, errors.Join(
		expect.Gone(c.Kube.AppsV1().DaemonSets(system).Get(t.Context(), "kube-proxy", metav1.GetOptions{})),
		expect.Gone(c.Kube.CoreV1().ConfigMaps(system).Get(t.Context(), "kube-proxy", metav1.GetOptions{}))))
	if after := c.Kubectl(t, get...); after != before {
		t.Errorf("their objects changed from\n%s\nto\n%s", before, after)
	}
	c.Kubectl(t, append([]string{"-n", system, "delete"}, objects...)...)
}

func networkAsAddon(t *testing.T, c *cluster.Cluster) {
	c.Change(t, "component", "enable", "bridge-network")
	// Its manifest tolerates nothing, and both Nodes are tainted as not ready.
	expectPodsOn(t, c, "bridge-network", "c1", "w1")
	c.Change(t, "component", "enable", "kube-proxy")
	c.Change(t, "component", "enable", "coredns")
	c.ExpectService(t, "web", "c1", "w1")
}

func toggles(t *testing.T, c *cluster.Cluster) {
	deployments := c.Kube.AppsV1().Deployments(system)
	expectReplicas := func(want int32) {
		t.Helper()
		deployment, err := deployments.Get(t.Context(), "coredns", metav1.GetOptions{})
		cluster.Check(t, err)
		if got := *deployment.Spec.Replicas; got != want {
			t.Errorf("CoreDNS has %d replicas, want %d", got, want)
		}
	}

	c.Change(t, "component", "disable", "coredns", "--keep")
	expectText(t, c.Ctl(t, "component", "list"), "kept")
	c.Kubectl(t, "-n", system, "scale", "deployment", "coredns", "--replicas", "1")
	// Once later drift is repaired, the applier has had its chance at this.
	cluster.Check(t, c.Kube.CoreV1().ConfigMaps(system).Delete(t.Context(), "kube-proxy", metav1.DeleteOptions{}))
	expectInStatus(t, c, "ConfigMap kube-system/kube-proxy")
	c.ExpectProbe(t, "10.3.0.1\n", "web", "lookup", "kubernetes.default")
	expectReplicas(1)

	c.Change(t, "component", "enable", "coredns")
	expectReplicas(2)

	c.Kubectl(t, "-n", system, "create", "configmap", "bystander")
	c.Kubectl(t, "-n", system, "label", "configmap", "bystander", "k8s-app=kube-dns")
	c.Change(t, "component", "disable", "coredns")
	cluster.Eventually(t, "CoreDNS to be gone", func() error {
		left, err := c.TryKubectl(t.Context(), "-n", system, "get", "--ignore-not-found", "-o", "name",
			"deployment/coredns", "service/coredns", "configmap/coredns", "serviceaccount/coredns",
			"clusterrole/eyewall:coredns", "configmap/bystander")
		if err == nil && left != "configmap/bystander\n" {
			err = errors.New("what is left: " + left)
		}
		return err
	})
}
