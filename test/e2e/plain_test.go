//go:build lab

package e2e

import (
	"testing"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// TestPlainCluster runs one controller and two workers with no setting but those that the lab needs.
// RUN=TestPlainCluster/serves is the bring-up alone.
func TestPlainCluster(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Options{Name: "plain"})
	c.Init(t, c.AddHost(t, "c1", 11))
	token := c.WorkerToken(t, "")
	c.Join(t, c.AddHost(t, "w1", 21), token)
	c.Join(t, c.AddHost(t, "w2", 22), token)
	c.Wait(t, 3)

	if !c.Step(t, "serves a Service by name across workers", servesByName) {
		return
	}
	c.Step(t, "logs and exec reach kubelets by address", logsAndExec)
	c.Step(t, "a kubelet with another CA's certificate is refused", impostorKubelet)
	c.Step(t, "the control plane is static pods with leader election", staticControlPlane)
	c.Step(t, "the control plane runs confined and not as root", confinedControlPlane)
	c.Step(t, "system trust is mounted read-only even where the host lacks it", systemTrust)
	c.Step(t, "controllers are labelled and tainted", controllerPlacement)
	c.Step(t, "CoreDNS prefers controllers and separate nodes", dnsPlacement)
	c.Step(t, "CoreDNS waits for a second node, and is available meanwhile", dnsWithOneNode)
	c.Step(t, "CoreDNS has the tenth address and its plugins", dnsSettings)
	c.Step(t, "CoreDNS answers reverse queries", reverseDNS)
	c.Step(t, "kube-proxy can be scraped from another host", proxyMetrics)
	c.Step(t, "a changed host file is repaired and reported", fileDrift)
	c.Step(t, "a changed addon object is repaired and reported", addonDrift)
	c.Step(t, "restarting the daemons restarts no pod and changes no file", quietRestarts)
	c.Step(t, "the kubelet outlives nodelet, and no pod leaves its Service", kubeletOutlivesNodelet)
	c.Step(t, "a wait that times out names node, component and error", waitExplains)
	c.Step(t, "a worker leaves, is reset and joins again", func(t *testing.T, c *cluster.Cluster) { leaveAndReturn(t, c, token) })
	c.Step(t, "leave and reset stop a kubelet that has no nodelet", func(t *testing.T, c *cluster.Cluster) {
		leftKubeletIsStopped(t, c, token)
	})
	// Late, since a kubelet that saw the copy restarts the apiserver when it goes.
	c.Step(t, "a stray copy of a manifest is set aside and reported", strayManifest)
	c.Step(t, "no CA key or join token lies in raft, logs or a worker's disk", func(t *testing.T, c *cluster.Cluster) {
		noSecretLeaks(t, c, token)
	})
	c.Step(t, "hosts reboot into Kubernetes without controlplane-d", rebootAlone)
}

func servesByName(t *testing.T, c *cluster.Cluster) {
	for _, n := range c.Nodes() {
		c.ExpectReady(t, n.Name)
	}
	c.ExpectService(t, "web", "w2", "w1")
}
