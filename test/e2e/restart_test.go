//go:build lab

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// containers lists the ID and process of each running container and sandbox.
func containers(t *testing.T, n *cluster.Node) []string {
	t.Helper()
	var running []string
	for line := range strings.Lines(n.Must(t, "ctr", "-n", "k8s.io", "tasks", "list")) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[2] == "RUNNING" {
			running = append(running, fields[0]+" "+fields[1])
		}
	}
	return running
}

// hostFiles lists the content, inode and time of each file that nodelet keeps for others to read.
func hostFiles(t *testing.T, n *cluster.Node) []string {
	t.Helper()
	var found []string
	for _, dir := range []string{bundle.KubernetesDir, bundle.CNIConfigDir} {
		cluster.Check(t, filepath.Walk(n.Path(dir), func(path string, info fs.FileInfo, err error) error {
			if err != nil || !info.Mode().IsRegular() {
				return err
			}
			content, err := os.ReadFile(path)
			found = append(found, fmt.Sprintf("%s %x %d %s", path, sha256.Sum256(content), info.Sys().(*syscall.Stat_t).Ino, info.ModTime()))
			return err
		}))
	}
	return found
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

func quietRestarts(t *testing.T, c *cluster.Cluster) {
	c.ExpectService(t, "web", "w2", "w1")
	c.Wait(t, 3)
	running, written := map[string][]string{}, map[string][]string{}
	for _, n := range c.Nodes() {
		running[n.Name], written[n.Name] = containers(t, n), hostFiles(t, n)
		if len(running[n.Name]) == 0 || len(written[n.Name]) == 0 {
			t.Fatalf("found no containers or no files on %s", n.Name)
		}
	}

	c.Node(t, "c1").Restart(t, cluster.ControlPlane)
	c.Wait(t, 3)
	for _, n := range c.Nodes() {
		n.Restart(t, cluster.Nodelet)
	}
	c.Wait(t, 3)

	for _, n := range c.Nodes() {
		// A kubelet that has started a new pod has also looked at the old ones.
		c.RunPod(t, "after-restart-"+n.Name, n.Name)
		if stopped := without(running[n.Name], containers(t, n)); len(stopped) > 0 {
			t.Errorf("containers of %s stopped: %v", n.Name, stopped)
		}
		if before, after := written[n.Name], hostFiles(t, n); !slices.Equal(before, after) {
			t.Errorf("files of %s changed from %v to %v", n.Name, without(before, after), without(after, before))
		}
	}
}

func rebootAlone(t *testing.T, c *cluster.Cluster) {
	if c1 := c.Node(t, "c1"); c1.Process(cluster.ControlPlane) != nil {
		c1.Stop(t, cluster.ControlPlane)
	}
	for _, n := range c.Nodes() {
		n.PowerOff(t)
	}
	// Workers first: they must come up with no apiserver to ask.
	for _, n := range slices.Backward(c.Nodes()) {
		n.PowerOn(t)
	}
	c.ExpectService(t, "after-reboot", "w1", "w2")
}
