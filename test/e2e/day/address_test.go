//go:build lab

package day

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

func TestASoleControllerMovesToANewAddress(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Name: "address"}, 1, 1)
	c.ExpectService(t, "kept", "w1", "c1")
	c.Step(t, "a join to the wrong port", addressWrongPort)
	_ = c.Step(t, "a planned move", addressPlanned) && c.Step(t, "another address after a power cut", addressUnplanned) &&
		c.Step(t, "a move from the address in apiServer.hosts", addressInHosts)
}

func addressWrongPort(t *testing.T, c *cluster.Cluster) {
	host, token := c.Node(t, "c1").IPv4.String(), c.WorkerToken(t, "")
	for port, reached := range map[string]string{"6443": "a Kubernetes apiserver", "2379": "etcd", "10250": "a kubelet"} {
		join := []string{"join", "--server", host + ":" + port, "--token", token, "--timeout", "30s"}
		for program, args := range map[string][]string{
			"nodelet": join, "controlplane-d": join,
			"ctl": {"status", "--config", "/var/lib/eyewall/nodelet/credentials.yaml", "--server", host + ":" + port},
		} {
			_, err := c.Node(t, "w1").Try(t.Context(), program, args...)
			if err := cluster.Contains(fmt.Sprint(err), "it is "+reached, "--server "+host+":7443"); err != nil {
				t.Errorf("%s to port %s: %v", program, port, err)
			}
		}
	}
}

// addressPlanned keeps the old address on the host until the worker has followed, with no login there.
func addressPlanned(t *testing.T, c *cluster.Cluster) {
	addressOverlap(t, c.Node(t, "c1"), "10.99.0.12")
	addressExpectWhole(t, c)
}

// addressInHosts leaves the kubelets, which then have no local proxy, without an apiserver until the cluster file is changed.
func addressInHosts(t *testing.T, c *cluster.Cluster) {
	c.Change(t, "config", "set", "apiServer.hosts=[10.99.0.11]")
	addressOverlap(t, c.Node(t, "c1"), "10.99.0.13")
	c.Change(t, "config", "set", "apiServer.hosts=[10.99.0.13]")
	addressExpectWhole(t, c)
}

func addressOverlap(t *testing.T, n *cluster.Node, address string) {
	followed := func() int {
		return strings.Count(n.ReadFile(t, "/var/log/controlplane-d.log"), "every node knows the new address")
	}
	old, before := n.IPv4.String(), followed()
	n.Must(t, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/conf/eth0/promote_secondaries")
	n.Must(t, "ip", "address", "add", address+"/24", "dev", "eth0")
	n.Stop(t, cluster.Nodelet)
	n.Stop(t, cluster.ControlPlane)
	addressChange(t, n, address)
	cluster.Eventually(t, "every node to follow", func() error {
		if followed() == before {
			return errors.New("controlplane-d has not said so")
		}
		return nil
	})
	n.Must(t, "ip", "address", "del", old+"/24", "dev", "eth0")
}

// addressUnplanned has the host boot with its first address again, as if DHCP had given it another.
func addressUnplanned(t *testing.T, c *cluster.Cluster) {
	c1, w1 := c.Node(t, "c1"), c.Node(t, "w1")
	c1.Stop(t, cluster.ControlPlane)
	c1.PowerCycle(t)
	_, err := c1.Try(t.Context(), "controlplane-d", "run")
	cluster.Check(t, cluster.Contains(fmt.Sprint(err), "controlplane-d change-address"))
	cluster.Eventually(t, "nodelet to run with the old bundle", func() error {
		output, _ := c1.Try(t.Context(), "nodelet", "status")
		return cluster.Contains(output, "10.99.0.12")
	})
	c1.Stop(t, cluster.Nodelet)
	addressChange(t, c1, "10.99.0.11")
	w1.NodeletFlags = []string{"--server", "10.99.0.11"}
	w1.Restart(t, cluster.Nodelet)
	addressExpectWhole(t, c)

	w1.NodeletFlags = nil
	w1.Restart(t, cluster.Nodelet)
	c.Wait(t, 2)
}

func addressChange(t *testing.T, n *cluster.Node, address string) {
	t.Log(n.Must(t, "controlplane-d", "change-address", "--address", address))
	n.IPv4 = netip.MustParseAddr(address)
	n.Start(t, cluster.ControlPlane, cluster.Nodelet)
	cluster.Eventually(t, "ctl to answer with admin.yaml alone", func() error {
		_, err := n.Try(t.Context(), "ctl", "status")
		return err
	})
}

func addressExpectWhole(t *testing.T, c *cluster.Cluster) {
	c1 := c.Node(t, "c1")
	address := c1.IPv4.String()
	c.Wait(t, 2)
	kubeconfig := c.Ctl(t, "kubeconfig", "admin")
	c.UseKubeconfig(t, kubeconfig)
	c1.WriteFile(t, "/root/moved", kubeconfig)
	cluster.Check(t, cluster.Contains(kubeconfig, "https://"+address+":6443"))
	c1.Must(t, "kubectl", "--kubeconfig", "/root/moved", "get", "service", "kept")

	cluster.Eventually(t, "the Node and the kubernetes Service to have the new address", func() error {
		node, err := c.Kube.CoreV1().Nodes().Get(t.Context(), "c1", metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !slices.Contains(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address}) {
			return fmt.Errorf("the Node has %v", node.Status.Addresses)
		}
		slice, err := c.Kube.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Get(t.Context(), "kubernetes", metav1.GetOptions{})
		if err == nil && (len(slice.Endpoints) != 1 || slice.Endpoints[0].Addresses[0] != address) {
			err = fmt.Errorf("the endpoints are %v", slice.Endpoints)
		}
		return err
	})
	// The client is new, so the scheduler, the worker's kubelet, DNS and the routes between the hosts all take part.
	client := fmt.Sprint("client-", c1.IPv4.As4()[3])
	c.RunPod(t, client, "w1")
	c.ExpectProbe(t, "kept ", client, "get", "http://kept")
	c.Expose(t, client)
	c.ExpectProbe(t, client+" ", "kept", "get", "http://"+client)
}
