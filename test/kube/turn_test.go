package kube

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestCoreDNSKeepsItsPodsWhileProxiesRestart(t *testing.T) {
	p := newPool(t, withControllers(t), 2)
	dns := func(image string) string {
		return strings.NewReplacer("name: app}", "name: dns}", "app: app", "app: dns").Replace(app("Deployment", image, "", ""))
	}
	set := func(a *applier, proxy, coreDNS string) {
		a.set(p.addon("kube-proxy", app("DaemonSet", proxy, "", "")), p.addon("coredns", dns(coreDNS)))
	}
	held := func(a *applier) {
		t.Helper()
		a.awaitAddon("coredns", pending, "waits for the rollout of kube-proxy: DaemonSet $NS/app: 1 of 2 updated")
		p.stays("CoreDNS as it was", func() bool { return p.field(dns(""), "metadata", "generation") == "2" })
	}

	// A first kube-proxy that never runs holds up nothing.
	a := p.newApplier()
	set(a, brokenImage, "dns:0")
	a.awaitAvailable("coredns")
	set(a, brokenImage, "dns:1")
	a.awaitAvailable("coredns")
	set(a, "proxy:1", "dns:1")
	a.awaitAvailable("kube-proxy")
	nextSecond()

	set(a, brokenImage, "dns:2")
	held(a)
	a = a.takeOver()
	set(a, brokenImage, "dns:2")
	held(a)

	// Going back changes nothing in CoreDNS, and so need not wait.
	set(a, brokenImage, "dns:1")
	a.awaitAvailable("coredns")

	// Nor do more pods of the same kind.
	a.set(p.addon("kube-proxy", app("DaemonSet", brokenImage, "", "")),
		p.addon("coredns", strings.Replace(dns("dns:1"), "spec: {", "spec: {replicas: 2,", 1)))
	p.eventually("a second pod", func() bool { return p.ready("dns:1") == 2 })

	set(a, "proxy:2", "dns:2")
	a.awaitAvailable("coredns")
	if proxies, servers := p.ready("proxy:2"), p.ready("dns:2"); proxies != 2 || servers != 1 {
		t.Errorf("%d proxies and %d servers are new and ready, want 2 and 1", proxies, servers)
	}
}

func TestKubeProxyIsNotAvailableUntilANewNodeIsCounted(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	proxy := app("DaemonSet", "proxy:1", "", "")
	join := func(name, spec string) {
		c.create(`{apiVersion: v1, kind: Node, metadata: {name: ` + name + `, labels: {pool: $NS}}, spec: {` + spec + `},
  status: {conditions: [{type: Ready, status: "True"}]}}`)
	}
	counted := func(n int) {
		c.patch(proxy, fmt.Sprintf(`{status: {observedGeneration: 1, desiredNumberScheduled: %d, updatedNumberScheduled: %[1]d,
  numberAvailable: %[1]d}}`, n), "status")
	}
	join("$NS-first", "")
	join("$NS-reserved", "taints: [{key: gpu, effect: NoSchedule}]")
	a.setWork(&pb.Applier{Addons: []*pb.Addon{c.addon("kube-proxy", proxy)}, Nodes: []*pb.NodeObject{{Name: c.expand("$NS-new")}}})
	a.awaitAddon("kube-proxy", applied, "waiting for the controller manager")
	counted(1)
	a.awaitAvailable("kube-proxy")

	join("$NS-new", "")
	a.await("the new Node", func(s *pb.ApplierStatus) bool {
		ready := slices.Contains(s.GetReadyNodes(), c.expand("$NS-new"))
		if ready && addonIn(s, "kube-proxy").GetAvailable() {
			t.Fatal("the Node is Ready and kube-proxy available, though it has no pod there")
		}
		return ready
	})
	a.expectUnavailable("kube-proxy", "a Node that has just become Ready")
	counted(2)
	a.awaitAvailable("kube-proxy")
}
