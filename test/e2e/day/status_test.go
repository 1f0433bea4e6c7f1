//go:build lab

package day

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

var statusBinDir = flag.String("status-bin", "", "take the three programs from this folder, to see what another release says")

// statusPatience covers a kubelet's look at its disk or its runtime, and its next report.
const statusPatience = 70 * time.Second

// statusThresholds report pressure without evicting anything, and take it back at once.
const statusThresholds = `nodePools:
- name: default
  kubelet:
    config:
      evictionSoft: {nodefs.available: 32Mi}
      evictionSoftGracePeriod: {nodefs.available: 1h}
      evictionPressureTransitionPeriod: 1s
`

func TestTheStatusIsTrue(t *testing.T) {
	c := cluster.New(t, cluster.Options{Name: "status", BinDir: *statusBinDir, Config: []string{statusThresholds}})
	c.Init(t, c.AddHost(t, "c1", 11))
	w1 := c.AddHost(t, "w1", 21)
	w1.Must(t, "sh", "-c", "mkdir -p /var/lib/kubelet && mount -t tmpfs -o size=64m small /var/lib/kubelet")
	c.Join(t, w1, c.WorkerToken(t, ""))
	c.Wait(t, 2)

	t.Run("a host that is well", func(t *testing.T) { statusOfAGoodHost(t, c) })
	t.Run("a change that pauses, applied again", func(t *testing.T) { statusOfAPausedChange(t, c) })
	t.Run("a full disk", func(t *testing.T) { statusOfAFullDisk(t, c) })
	t.Run("a dead runtime", func(t *testing.T) { statusOfADeadRuntime(t, c) })
}

// statusSays returns an error unless ctl ends as it should and prints every phrase.
func statusSays(t *testing.T, c *cluster.Cluster, succeeds bool, command string, phrases ...string) error {
	output, err := c.TryCtl(t.Context(), strings.Fields(command)...)
	if err != nil {
		output += err.Error()
	}
	if (err == nil) != succeeds {
		return fmt.Errorf("ctl %s: want success to be %t:\n%s", command, succeeds, output)
	}
	return cluster.Contains(output, phrases...)
}

func statusOfAGoodHost(t *testing.T, c *cluster.Cluster) {
	kernel := strings.TrimSpace(c.Node(t, "w1").Must(t, "uname", "-r"))
	t.Log(c.Ctl(t, "node", "describe", "w1"))
	cluster.Check(t, errors.Join(
		statusSays(t, c, true, "status --check", "2 ready"),
		statusSays(t, c, true, "node describe w1", " ready\n", "OS:", kernel, "  containerd ", tools.KubernetesVersion(), "of 64 MiB", "Memory:"),
		statusSays(t, c, true, "logs w1 runtime --tail 5000", "containerd successfully booted"),
		statusSays(t, c, true, "logs c1 controlplane-d --tail 5000", "leading"),
	))
}

func statusOfAPausedChange(t *testing.T, c *cluster.Cluster) {
	c1 := c.Node(t, "c1")
	c1.WriteFile(t, "/root/absent.yaml", `apiVersion: apps/v1
kind: Deployment
metadata: {name: absent, namespace: default}
spec:
  selector: {matchLabels: {app: absent}}
  template:
    metadata: {labels: {app: absent}}
    spec: {containers: [{name: absent, image: registry.example/absent:1, imagePullPolicy: Never}]}
`)
	c1.WriteFile(t, "/root/paused.yaml", c.File+"rollout: {timeout: 10s}\naddons: [{name: absent, files: [absent.yaml]}]\n")
	defer c.Change(t, "rollback", "1")
	cluster.Check(t, errors.Join(
		statusSays(t, c, false, "apply -f /root/paused.yaml --yes", "paused", "absent"),
		statusSays(t, c, false, "apply -f /root/paused.yaml --yes", "paused", "absent"),
		statusSays(t, c, false, "plan -f /root/paused.yaml --detailed-exitcode", "exit status 2", "absent"),
		statusSays(t, c, false, "wait --for converged --timeout 2s", "paused"),
		statusSays(t, c, false, "operation resume", "stays paused", "absent"),
		// Another change takes over from the paused one, and mends nothing.
		statusSays(t, c, true, "config set rollout.timeout=11s --yes"),
		statusSays(t, c, false, "config set rollout.timeout=11s --yes", "absent"),
		statusSays(t, c, false, "wait --for converged --timeout 2s", "absent"),
		statusSays(t, c, true, "config set rollout.timeout=5m --yes"),
	))
}

func statusOfAFullDisk(t *testing.T, c *cluster.Cluster) {
	w1 := c.Node(t, "w1")
	c.Wait(t, 2)
	w1.WriteFile(t, "/var/lib/kubelet/ballast", strings.Repeat("x", 48<<20))
	defer func() { cluster.Check(t, os.Remove(w1.Path("/var/lib/kubelet/ballast"))) }()
	c.Kubectl(t, "wait", "node/w1", "--for", "condition=DiskPressure", "--timeout", statusPatience.String())
	cluster.Within(t, 10*time.Second, "the status to show it", func() error {
		return errors.Join(
			statusSays(t, c, false, "status --check", "on w1", "DiskPressure", "/var/lib/kubelet has 1"),
			statusSays(t, c, true, "node describe w1", " degraded\n", "KubeletHasDiskPressure"),
			statusSays(t, c, false, "wait --timeout 1s", "DiskPressure"),
		)
	})
	t.Log(c.Ctl(t, "status"), c.Ctl(t, "node", "list"), c.Ctl(t, "node", "describe", "w1"))
}

func statusOfADeadRuntime(t *testing.T, c *cluster.Cluster) {
	const file = "/etc/containerd/config.toml"
	w1 := c.Node(t, "w1")
	config := w1.ReadFile(t, file)
	// The host's init starts it again, so it must fail to.
	w1.WriteFile(t, file, "not a setting\n")
	w1.Must(t, "sh", "-c", "kill -9 $(pidof containerd)")
	c.Kubectl(t, "wait", "node/w1", "--for", "condition=Ready=false", "--timeout", statusPatience.String())
	cluster.Within(t, 10*time.Second, "the status to show it", func() error {
		return errors.Join(
			statusSays(t, c, false, "status --check", "runtime on w1", "does not answer", "container runtime is down"),
			statusSays(t, c, true, "node describe w1", " unhealthy\n", "KubeletNotReady", "container runtime is down"),
			statusSays(t, c, true, "logs w1 runtime --tail 5", "toml"),
			statusSays(t, c, false, "wait --for converged --timeout 1s", "runtime on w1"),
		)
	})
	t.Log(c.Ctl(t, "status"), c.Ctl(t, "node", "list"), c.Ctl(t, "node", "describe", "w1"))

	w1.WriteFile(t, file, config)
	cluster.Eventually(t, "all to be well again", func() error { return statusSays(t, c, true, "status --check") })
}
