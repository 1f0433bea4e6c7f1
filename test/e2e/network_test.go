//go:build lab

package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// dnsPlacement also rolls the pods, since at bring-up they go to whichever nodes are Ready first. The old
// ones, which still run meanwhile, must not push the new ones off the controller.
func dnsPlacement(t *testing.T, c *cluster.Cluster) {
	if nodes := dnsNodes(t, c); nodes[0] == nodes[1] {
		t.Errorf("CoreDNS came up on %v", nodes)
	}
	rollDNS(t, c)
	// This one starts from a known placement.
	rollDNS(t, c)
}

// dnsWithOneNode leaves the second pod nowhere to go, as the drain of a small cluster does.
func dnsWithOneNode(t *testing.T, c *cluster.Cluster) {
	c.Kubectl(t, "cordon", "w1", "w2")
	c.Kubectl(t, "-n", system, "delete", "pods", "-l", "k8s-app=kube-dns", "--field-selector", "spec.nodeName!=c1", "--wait=false")
	cluster.Eventually(t, "a pod of CoreDNS to wait for a node", func() error {
		return cluster.Contains(c.Kubectl(t, "-n", system, "get", "pods", "-l", "k8s-app=kube-dns", "-o", "yaml"), "reason: Unschedulable")
	})
	c.Wait(t, 3)
	c.Kubectl(t, "uncordon", "w1", "w2")
	if nodes := dnsNodes(t, c); nodes[0] == nodes[1] {
		t.Errorf("CoreDNS is on %v", nodes)
	}
}

// dnsNodes waits until CoreDNS has two pods and both are ready, and returns their nodes.
func dnsNodes(t *testing.T, c *cluster.Cluster) (nodes []string) {
	t.Helper()
	cluster.Eventually(t, "CoreDNS to have two pods", func() error {
		pods, err := podsOf(t, c, "coredns")
		nodes = nil
		for _, pod := range pods {
			if cluster.PodReady(&pod) && pod.DeletionTimestamp == nil {
				nodes = append(nodes, pod.Spec.NodeName)
			}
		}
		if len(nodes) != 2 || len(pods) != 2 {
			return errors.Join(err, fmt.Errorf("of %d pods, those on %v are ready", len(pods), nodes))
		}
		return nil
	})
	return nodes
}

func rollDNS(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	c.Kubectl(t, "-n", system, "rollout", "restart", "deployment/coredns")
	c.Kubectl(t, "-n", system, "rollout", "status", "deployment/coredns")
	if nodes := dnsNodes(t, c); !slices.Contains(nodes, "c1") || nodes[0] == nodes[1] {
		t.Errorf("CoreDNS is on %v, want the controller and one other node", nodes)
	}
}

func dnsSettings(t *testing.T, c *cluster.Cluster) {
	c.RunPod(t, "web", "w1")
	c.ExpectProbe(t, "10.3.0.1\n", "web", "lookup", "kubernetes.default")
	c.ExpectProbe(t, "10.3.0.10\n", "web", "lookup", "coredns.kube-system")

	settings, err := c.Kube.CoreV1().ConfigMaps(system).Get(t.Context(), "coredns", metav1.GetOptions{})
	cluster.Check(t, err)
	words := strings.Fields(settings.Data["Corefile"])
	for plugin, want := range map[string]bool{"ready": true, "loop": true, "loadbalance": true, "upstream": false} {
		if slices.Contains(words, plugin) != want {
			t.Errorf("%s in the Corefile: want %t", plugin, want)
		}
	}
	pods, err := podsOf(t, c, "coredns")
	cluster.Check(t, err)
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return cluster.PodReady(&pod) })
	if i < 0 {
		t.Fatal("no CoreDNS pod is ready")
	}
	if port := pods[i].Spec.Containers[0].ReadinessProbe.HTTPGet.Port; port.IntValue() != 8181 {
		t.Errorf("the readiness probe uses port %s", &port)
	}
}

// reverseDNS covers each family that the cluster has.
func reverseDNS(t *testing.T, c *cluster.Cluster) {
	c.ExpectService(t, "web", "w2", "w1")
	for _, address := range c.Expose(t, "web").Spec.ClusterIPs {
		c.ExpectProbe(t, "web.default.svc.cluster.local.", "web-client", "ptr", address)
	}
	for _, address := range c.RunPod(t, "web", "w1").Status.PodIPs {
		c.ExpectProbe(t, ".web.default.svc.cluster.local.", "web-client", "ptr", address.IP)
	}
}

func proxyMetrics(t *testing.T, c *cluster.Cluster) {
	metrics := c.Node(t, "w2").Must(t, "probe", "get", "http://"+c.Node(t, "w1").IPv4.String()+":10249/metrics")
	expectText(t, metrics, "kubeproxy_sync_proxy_rules_duration_seconds")
	pod := expectPodsOn(t, c, "kube-proxy", "c1", "w1", "w2")[0]
	ports := pod.Spec.Containers[0].Ports
	if !slices.ContainsFunc(ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == 10249 }) {
		t.Errorf("the pod lists the ports %v", ports)
	}
}

func dualStackTraffic(t *testing.T, c *cluster.Cluster) {
	c.ExpectService(t, "web", "w2", "w1")
	service, server, client := c.Expose(t, "web"), c.RunPod(t, "web", "w1"), c.RunPod(t, "web-client", "w2")
	if len(service.Spec.ClusterIPs) != 2 || len(server.Status.PodIPs) != 2 || len(client.Status.PodIPs) != 2 {
		t.Fatalf("want two addresses each: %v, %v, %v", service.Spec.ClusterIPs, server.Status.PodIPs, client.Status.PodIPs)
	}
	for family, address := range service.Spec.ClusterIPs {
		if netip.MustParseAddr(address).Is6() != (family == 1) {
			t.Errorf("the Service has the addresses %v", service.Spec.ClusterIPs)
		}
		// The answer has the caller's address, which nothing between pods may translate.
		want := "web " + client.Status.PodIPs[family].IP + "\n"
		c.ExpectProbe(t, want, client.Name, "get", "http://"+net.JoinHostPort(server.Status.PodIPs[family].IP, "8080"))
		c.ExpectProbe(t, want, client.Name, "get", "http://"+net.JoinHostPort(address, "80"))
		c.ExpectProbe(t, address+"\n", client.Name, "lookup", "web")
	}
}

func proxyModes(t *testing.T, c *cluster.Cluster) {
	w2 := c.Node(t, "w2")
	expectMode := func(mode string, listRules ...string) {
		t.Helper()
		cluster.Eventually(t, "kube-proxy in "+mode+" mode", func() error {
			got, err := w2.Try(t.Context(), "probe", "get", "http://127.0.0.1:10249/proxyMode")
			return errors.Join(err, cluster.Contains(got, mode))
		})
		// A new Service, since the rules of the other mode may still carry the old ones.
		c.ExpectService(t, "by-"+mode, "w2", "w1")
		expectText(t, w2.Must(t, listRules[0], listRules[1:]...), c.Expose(t, "by-"+mode).Spec.ClusterIP)
	}
	expectMode("nftables", "nft", "list", "table", "ip", "kube-proxy")
	c.Change(t, "config", "set", "components.kubeProxy.mode=iptables")
	expectMode("iptables", "iptables-nft-save", "-t", "nat")
}
