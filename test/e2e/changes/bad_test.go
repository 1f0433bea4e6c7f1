//go:build lab

package changes

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

const (
	// undoLimit is from the command to a healthy cluster.
	undoLimit = time.Minute
	// unrehearsed is no number. Only the kubelet knows its value, so a flag that has it reaches the real pod.
	unrehearsed     = "$(KUBERNETES_SERVICE_HOST)"
	exitedAtTheGate = "container kube-apiserver exited with code 1: Error: invalid argument"
)

// writeTimes tells whether anything that a host runs has been touched.
func writeTimes(t *testing.T, n *cluster.Node) string {
	paths, err := filepath.Glob(n.Path(bundle.ManifestDir + "/*"))
	cluster.Check(t, err)
	var times []string
	for _, path := range append(paths, n.Path(bundle.KubeletConfig)) {
		info, err := os.Stat(path)
		cluster.Check(t, err)
		times = append(times, info.ModTime().String())
	}
	return strings.Join(times, " ") + strings.Repeat("k", strings.Count(n.ReadFile(t, "/var/log/nodelet.log"), "started the kubelet"))
}

func undone(assignment, cause string, limit time.Duration) func(*testing.T, *cluster.Cluster) {
	return undoneOn("c1", assignment, cause, limit)
}

// undoneOn makes a change that must fail on the first host, reach no other, and be undone within limit.
func undoneOn(first, assignment, cause string, limit time.Duration) func(*testing.T, *cluster.Cluster) {
	return func(t *testing.T, c *cluster.Cluster) {
		before, config := map[string]string{}, c.Ctl(t, "config", "get")
		for _, n := range c.Nodes() {
			if n.Name != first {
				before[n.Name] = writeTimes(t, n)
			}
		}

		begin := time.Now()
		_, err := c.TryCtl(t.Context(), "config", "set", assignment, "--yes")
		if err == nil {
			t.Fatal("the change succeeded")
		}
		_, said, _ := strings.Cut(err.Error(), "\nerror: ")
		t.Log(said)
		cluster.Check(t, cluster.Contains(said, "rolled back", "on "+first, cause))
		c.Ctl(t, "wait", "--for", "converged", "--timeout", cluster.Patience.String())
		t.Logf("healthy again %.1f s after the command", time.Since(begin).Seconds())
		if time.Since(begin) > limit {
			t.Errorf("that is more than %s", limit)
		}

		for name, times := range before {
			if writeTimes(t, c.Node(t, name)) != times {
				t.Errorf("the change reached %s", name)
			}
		}
		if c.Ctl(t, "config", "get") != config {
			t.Error("the config kept the change")
		}
		history := strings.Split(strings.TrimSpace(c.Ctl(t, "history")), "\n")
		cluster.Check(t, cluster.Contains(history[len(history)-1], cause))
	}
}

func sameFileAgain(t *testing.T, c *cluster.Cluster) {
	state := func() string {
		return c.Ctl(t, "audit", "--kind", "action", "-o", "json") + writeTimes(t, c.Node(t, "c1"))
	}
	before := state()
	c.Apply(t, c.File)
	c.Apply(t, "# The same, in another order and with every default.\n"+c.Ctl(t, "config", "get"))
	if after := state(); after != before {
		t.Errorf("something was written:\n%s\nand before:\n%s", after, before)
	}
}

// nodeAlone freezes every controlplane-d once the bad bundle is out, as if the change had cut the node off.
func nodeAlone(t *testing.T, c *cluster.Cluster) {
	c1, manifest := c.Node(t, "c1"), bundle.ManifestPath(bundle.Scheduler)
	good := c1.ReadFile(t, manifest)
	manifestIs := func(want func(string) bool) func() error {
		return func() error {
			data, err := os.ReadFile(c1.Path(manifest))
			if err == nil && !want(string(data)) {
				err = os.ErrInvalid
			}
			return err
		}
	}
	signal := func(s syscall.Signal) {
		for _, n := range c.Controllers() {
			cluster.Check(t, n.Process(cluster.ControlPlane).Signal(s))
		}
	}
	c.Change(t, "config", "set", "scheduler.extraArgs=--config=/no-such-file", "--no-wait")
	cluster.Eventually(t, "the old scheduler to be retired", func() error {
		if manifestIs(func(text string) bool { return text == good })() == nil {
			return os.ErrExist
		}
		return nil
	})
	signal(syscall.SIGSTOP)
	cluster.Eventually(t, "the bad manifest", manifestIs(func(text string) bool { return strings.Contains(text, "no-such-file") }))
	cluster.Eventually(t, "the node to go back by itself", manifestIs(func(text string) bool { return text == good }))
	signal(syscall.SIGCONT)

	if _, err := c.TryCtl(t.Context(), "operation", "watch"); err == nil {
		t.Error("the change succeeded")
	}
	c.Wait(t, len(c.Nodes()))
	cluster.Check(t, manifestIs(func(text string) bool { return text == good })())
}

func badAddon(t *testing.T, c *cluster.Cluster) {
	_, err := c.TryCtl(t.Context(), "config", "set", "images.overrides.coredns=lab.test/missing:1", "rollout.timeout=20s", "--yes")
	if err == nil {
		t.Fatal("the change succeeded")
	}
	cluster.Check(t, cluster.Contains(err.Error(), "rolled back", "coredns"))
	c.Wait(t, len(c.Nodes()))
}
