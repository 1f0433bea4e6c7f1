//go:build lab

package e2e

import (
	"testing"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

const tailoredConfig = `
apiServer: {hosts: [10.99.0.5], externalPort: 443}
network:
  podCIDR: 10.20.0.0/14,fd00:20::/56
  serviceCIDR: 10.3.0.0/16,fd00:3::/112
`

// TestTailoredCluster runs a dual-stack cluster behind a load balancer, with pools and extra
// settings, and changes them while it runs.
func TestTailoredCluster(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Options{Name: "tailored", DualStack: true, Config: []string{
		tailoredConfig, auditConfig, poolsConfig, "certificates: {kubeletLifetime: " + kubeletLifetime.String() + "}",
	}})
	c1 := c.AddHost(t, "c1", 11)
	_, err := c.AddHost(t, "lb", 5).Host.Start("balancer", "probe", "forward", ":443", c1.IPv4.String()+":6443")
	cluster.Check(t, err)
	c.Init(t, c1)
	c.AddWorker(t, "w1", 21, "")
	c.AddWorker(t, "w2", 22, "gpu")
	c.Wait(t, 3)

	c.Step(t, "a kubelet gets its certificate with the bootstrap token", kubeletBootstraps)
	c.Step(t, "nodes and clients use a load balancer on 443", behindBalancer)
	c.Step(t, "extra settings turn on an audit log", auditLog)
	c.Step(t, "a pool's labels, taints and kubelet settings are kept true", poolsKeptTrue)
	c.Step(t, "static pods run in their pools", staticPodsByPool)
	if !c.Step(t, "kube-proxy stays off a tainted node until the key is listed", proxyTolerations) {
		return
	}
	c.Step(t, "pods and Services work over IPv4 and IPv6", dualStackTraffic)
	c.Step(t, "CoreDNS answers reverse queries in both families", reverseDNS)
	c.Step(t, "kube-proxy works with nftables and with iptables", proxyModes)
	c.Step(t, "a pool changes live", poolsChange)
	// Last, since the wait for it has passed meanwhile.
	c.Step(t, "a kubelet renews its certificate", kubeletRenews)
}
