//go:build lab

package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/routed"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/lab"
)

// holdKubeletPort starts a program on the kubelet's port, and returns it once it listens.
func holdKubeletPort(t *testing.T, n *cluster.Node) *lab.Process {
	t.Helper()
	squatter, err := n.Host.Start("squatter", "probe", "serve", ":10250", "squatter")
	cluster.Check(t, err)
	cluster.Eventually(t, "the squatter to listen", func() error {
		_, err := n.Try(t.Context(), "probe", "get", "http://127.0.0.1:10250")
		return err
	})
	return squatter
}

func expectNoKubelet(t *testing.T, n *cluster.Node) {
	t.Helper()
	if running := processesOf(n, "kubelet"); len(running) > 0 {
		t.Errorf("%s runs a kubelet: %v", n.Name, running)
	}
}

func waitExplains(t *testing.T, c *cluster.Cluster) {
	w2 := c.Node(t, "w2")
	w2.Stop(t, cluster.Nodelet)
	expectText(t, w2.Must(t, "nodelet", "stop-kubelet"), "The kubelet is stopped")
	expectNoKubelet(t, w2)
	squatter := holdKubeletPort(t, w2)
	w2.Start(t, cluster.Nodelet)
	cluster.Eventually(t, "ctl wait to explain itself", func() error {
		_, err := c.TryCtl(t.Context(), "wait", "--nodes", "3", "--timeout", "1s")
		if err == nil {
			return errors.New("it succeeded")
		}
		// What comes before is progress.
		_, verdict, _ := strings.Cut(err.Error(), "timed out")
		return cluster.Contains(verdict, "kubelet on w2", "address already in use")
	})
	cluster.Check(t, squatter.Stop())
	c.Wait(t, 3)
}

func leaveAndReturn(t *testing.T, c *cluster.Cluster, token string) {
	w2 := c.Node(t, "w2")
	c.Kubectl(t, "create", "deployment", "evicted", "--image", lab.ProbeImage, "--replicas", "0", "--", "probe", "sleep")
	c.Kubectl(t, "patch", "deployment", "evicted", "-p",
		`{"spec": {"replicas": 1, "template": {"spec": {"nodeSelector": {"evicted": "here"}}}}}`)
	c.Kubectl(t, "label", "node", "w2", "evicted=here")
	expectOn := func(node string) {
		t.Helper()
		cluster.Eventually(t, "the Deployment's pod on "+node, func() error {
			got, err := c.TryKubectl(t.Context(), "get", "pods", "-l", "app=evicted",
				"-o", "jsonpath={.items[*].spec.nodeName} {.items[*].status.phase}")
			if err == nil && got != node+" Running" {
				err = fmt.Errorf("got %q", got)
			}
			return err
		})
	}
	expectOn("w2")
	c.Kubectl(t, "label", "node", "w1", "evicted=here")

	w2.Must(t, "nodelet", "leave")
	// Without a drain the pod would stay until the garbage collector noticed that its Node is gone.
	if left := c.Kubectl(t, "get", "pods", "--field-selector", "spec.nodeName=w2", "-l", "app=evicted", "-o", "name"); left != "" {
		t.Errorf("the drain left %s", left)
	}
	select {
	case <-w2.Process(cluster.Nodelet).Done():
		cluster.Check(t, w2.Process(cluster.Nodelet).Wait())
	case <-time.After(cluster.Patience):
		t.Fatal("nodelet runs on after the host has left")
	}
	cluster.Check(t, forgotten(t, c, "w2"))
	expectNoKubelet(t, w2)
	expectOn("w1")

	w2.Must(t, "nodelet", "reset")
	for _, path := range []string{
		bundle.PKIDir, bundle.ManifestDir, bundle.BootstrapKubeconfig, bundle.KubeletConfig, bundle.KubeletKubeconfig,
		routed.ConfigPath, "/var/lib/eyewall/nodelet",
	} {
		if err := noFile(w2, path); err != nil {
			t.Error(err)
		}
	}
	if left := containers(t, w2); len(left) > 0 {
		t.Errorf("reset left the containers %v", left)
	}
	network := w2.Must(t, "ip", "link") + w2.Must(t, "ip", "route") + w2.Must(t, "nft", "list", "tables")
	if strings.Contains(network, "eyewall") || strings.Contains(network, "10.20.") || strings.Contains(network, "kube-proxy") {
		t.Errorf("reset left some of the pod network:\n%s", network)
	}

	preflightNames(t, c, w2, token)

	c.Join(t, w2, token)
	c.Wait(t, 3)
	c.ExpectService(t, "after-return", "w1", "w2")
}

// leftKubeletIsStopped ends a host's membership while its nodelet is stopped and its kubelet runs on.
func leftKubeletIsStopped(t *testing.T, c *cluster.Cluster, token string) {
	w2 := c.Node(t, "w2")
	for _, command := range []string{"leave", "reset"} {
		w2.Stop(t, cluster.Nodelet)
		kubeletPID(t, w2)
		if command == "reset" {
			c.Change(t, "node", "remove", w2.Name)
		}
		w2.Must(t, "nodelet", command)
		expectNoKubelet(t, w2)
		w2.Must(t, "nodelet", "reset")
		c.Join(t, w2, token)
		c.Wait(t, 3)
	}
}

// preflightNames breaks a clean host in several ways, and mends it again.
func preflightNames(t *testing.T, c *cluster.Cluster, n *cluster.Node, token string) {
	const plugin = "/opt/cni/bin/bridge"
	n.WriteFile(t, "/root/cluster.yaml", c.File)
	n.Must(t, "nodelet", "preflight", "-f", "/root/cluster.yaml")
	expectFailure := func(t *testing.T, file string, wants ...string) {
		t.Helper()
		report, err := n.Try(t.Context(), "nodelet", "preflight", "-f", file)
		cluster.Check(t, refused(err, "not ready"))
		expectText(t, report, append(wants, "fix: ")...)
	}

	t.Run("preflight names a missing CNI plugin and a taken port", func(t *testing.T) {
		n.Must(t, "mv", plugin, plugin+".away")
		defer n.Must(t, "mv", plugin+".away", plugin)
		squatter := holdKubeletPort(t, n)
		defer func() { cluster.Check(t, squatter.Stop()) }()
		wants := []string{"no bridge in /opt/cni/bin", "port 10250, for the kubelet, is held by probe"}
		expectFailure(t, "/root/cluster.yaml", wants...)
		_, err := n.Try(t.Context(), "nodelet", c.JoinArgs(n, token)...)
		cluster.Check(t, refused(err, wants...))
		cluster.Check(t, forgotten(t, c, n.Name))
	})
	t.Run("preflight warns of a firewall that drops forwarded packets", func(t *testing.T) {
		expectText(t, n.Must(t, "nodelet", "preflight", "-f", "/root/cluster.yaml"), "no nftables chain drops")
		n.Must(t, "nft", "add table ip strict; add chain ip strict onward { type filter hook forward priority 0; policy drop; }")
		defer n.Must(t, "nft", "delete table ip strict")
		expectText(t, n.Must(t, "nodelet", "preflight", "-f", "/root/cluster.yaml"), "dropped by default in strict/onward", "the pod range")
	})
	t.Run("preflight names a kernel without IPVS", func(t *testing.T) {
		_, loadedErr := os.Stat("/proc/net/ip_vs")
		if _, err := n.Try(t.Context(), "modinfo", "ip_vs"); err == nil || loadedErr == nil {
			t.Skip("this kernel has IPVS")
		}
		n.WriteFile(t, "/root/ipvs.yaml", strings.Replace(c.File, "mode: nftables", "mode: ipvs", 1))
		expectFailure(t, "/root/ipvs.yaml", "ip_vs", "nftables")
	})
}
