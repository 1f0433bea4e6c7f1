//go:build lab

package e2e

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

const ephemeralConfig = `
nodePools:
  - {name: spot, ephemeral: true, forgetAfter: 10s}
  - {name: patient, ephemeral: true, forgetAfter: 1h}
`

// pretendShutdown puts a systemctl on the host that lists the jobs of systemd on its way to target.
func pretendShutdown(t *testing.T, n *cluster.Node, target string) {
	const path = "/usr/local/sbin/systemctl"
	n.WriteFile(t, path, "#!/bin/sh\necho '7 nodelet.service stop running'\necho '8 "+target+" start waiting'\n")
	cluster.Check(t, os.Chmod(n.Path(path), 0o755))
}

func leaveOnShutdown(t *testing.T, c *cluster.Cluster) {
	n := c.AddHost(t, "preemptible", 22)
	defer c.RemoveHost(t, n)
	n.NodeletFlags = []string{"--leave-on-shutdown"}
	c.Join(t, n, c.WorkerToken(t, ""))
	uid := c.ExpectReady(t, n.Name).UID
	stopAndStay := func(target string, kubelets int) {
		t.Helper()
		pretendShutdown(t, n, target)
		n.Stop(t, cluster.Nodelet)
		if node, err := getNode(t, c, n.Name); err != nil || node.UID != uid || node.Spec.Unschedulable {
			t.Fatalf("on the way to %s, the Node was deleted or cordoned: %v", target, err)
		}
		if running := processesOf(n, "kubelet"); len(running) != kubelets {
			t.Errorf("on the way to %s, the kubelets are %v, want %d", target, running, kubelets)
		}
		n.Start(t, cluster.Nodelet)
	}

	stopAndStay("multi-user.target", 1)
	c.Wait(t, 3)
	stopAndStay("reboot.target", 0)
	n.PowerCycle(t)
	c.RunPod(t, "preempted", n.Name)

	pretendShutdown(t, n, "poweroff.target")
	n.Stop(t, cluster.Nodelet)
	cluster.Check(t, forgotten(t, c, n.Name))
	expectNoKubelet(t, n)
	if left := c.Kubectl(t, "get", "pod", "preempted", "--ignore-not-found", "-o", "name"); left != "" {
		t.Errorf("the drain left %s", left)
	}
}

// cutStream makes a host refuse all traffic with controlplane-d, and none with Kubernetes.
const cutStream = `table inet cut {
	chain output { type filter hook output priority 0; tcp dport 7443 tcp flags & rst == 0 reject with tcp reset; }
	chain input { type filter hook input priority 0; tcp sport 7443 tcp flags & rst == 0 reject with tcp reset; }
}
`

// ephemeralWorkers silences three hosts at once, so that their waits overlap.
func ephemeralWorkers(t *testing.T, c *cluster.Cluster) {
	muted, lost, replaced := c.AddWorker(t, "muted", 22, "spot"), c.AddWorker(t, "lost", 23, "spot"), c.AddWorker(t, "replaced", 24, "patient")
	mutedUID, oldID := c.ExpectReady(t, muted.Name).UID, c.ExpectReady(t, replaced.Name).Labels[bundle.NodeIDLabel]
	c.ExpectReady(t, lost.Name)

	muted.WriteFile(t, "/root/cut.nft", cutStream)
	muted.Must(t, "nft", "-f", "/root/cut.nft")
	expectConnected := func(t *testing.T, want bool) {
		t.Helper()
		cluster.Eventually(t, fmt.Sprintf("muted to have connected=%t", want), func() error {
			node, err := c.TryDescribe(t.Context(), muted.Name)
			if err == nil && node.GetConnected() != want {
				err = errors.New("it has not")
			}
			return err
		})
	}
	c.RemoveHost(t, replaced)
	expectConnected(t, false)
	lost.PowerOff(t)

	t.Run("a new host takes over a silent one's name and address", func(t *testing.T) {
		n, token := c.AddHost(t, replaced.Name, 24), c.WorkerToken(t, "patient")
		cluster.Eventually(t, "the join", func() error {
			_, err := n.Try(t.Context(), "nodelet", c.JoinArgs(n, token)...)
			return err
		})
		n.Start(t, cluster.Nodelet)
		c.RunPod(t, "successor", n.Name)
		cluster.Eventually(t, "the Node to be the new host's", func() error {
			node, err := getNode(t, c, n.Name)
			if err == nil && node.Labels[bundle.NodeIDLabel] == oldID {
				err = errors.New("it has the old host's ID")
			}
			return err
		})
	})
	t.Run("one is forgotten after a power cut", func(t *testing.T) {
		cluster.Eventually(t, "lost to be forgotten", func() error { return forgotten(t, c, lost.Name) })
		expectConnected(t, false)
	})
	// Its stream has been down for longer than that of the host that was just forgotten.
	t.Run("one stays while only its stream is down", func(t *testing.T) {
		muted.Must(t, "nft", "delete", "table", "inet", "cut")
		expectConnected(t, true)
		if c.ExpectReady(t, muted.Name).UID != mutedUID {
			t.Error("its Node was deleted")
		}
	})
}
