//go:build lab

package changes

import (
	"net"
	"net/netip"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// TestIPv6FirstCluster runs a dual-stack cluster whose primary family is IPv6, on hosts that join over IPv4.
func TestIPv6FirstCluster(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Name: "six", DualStack: true, Config: []string{
		`network: {podCIDR: "fd00:20::/56,10.20.0.0/14", serviceCIDR: "fd00:3::/112,10.3.0.0/16"}`,
	}}, 1, 1)
	c.ExpectService(t, "web", "c1", "w1")
	service, server, client := c.Expose(t, "web"), c.RunPod(t, "web", "w1"), c.RunPod(t, "web-client", "c1")
	api, err := c.Kube.CoreV1().Services(metav1.NamespaceDefault).Get(t.Context(), "kubernetes", metav1.GetOptions{})
	cluster.Check(t, err)
	for what, first := range map[string]string{
		"a Service": service.Spec.ClusterIP, "Kubernetes": api.Spec.ClusterIP, "a pod": server.Status.PodIP, "a host": server.Status.HostIP,
	} {
		if !netip.MustParseAddr(first).Is6() {
			t.Errorf("the first address of %s is %s", what, first)
		}
	}
	if len(service.Spec.ClusterIPs) != 2 || len(client.Status.PodIPs) != 2 {
		t.Fatalf("want two addresses each: %v, %v", service.Spec.ClusterIPs, client.Status.PodIPs)
	}
	for family, address := range service.Spec.ClusterIPs {
		c.ExpectProbe(t, "web "+client.Status.PodIPs[family].IP+"\n", client.Name, "get", "http://"+net.JoinHostPort(address, "80"))
	}
	c.ExpectProbe(t, api.Spec.ClusterIP+"\n", client.Name, "lookup", "kubernetes.default")
}
