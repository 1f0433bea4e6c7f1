package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// expectPlanned runs `ctl plan --detailed-exitcode` on the text of a cluster file.
func expectPlanned(t *testing.T, c *loopback.Cluster, file string, status int, phrases ...string) {
	t.Helper()
	plan := c.Run(loopback.Command{Program: "ctl", Args: []string{"plan", "-f", "-", "--detailed-exitcode"}, Stdin: file})
	if plan.Prints(t, phrases...); plan.Status != status {
		t.Errorf("want exit status %d: %s", status, plan)
	}
}

func TestTheSameFileAgainSucceedsOnlyOnceTheClusterMatchesIt(t *testing.T) {
	t.Parallel()
	withPods := func(n string) string { return loopback.ClusterFile("kubelet: {config: {maxPods: " + n + "}}") }
	c := loopback.New(t)
	c1 := c.Found(t, "c1", withPods("40"))
	c.Converge(t, 1)
	// With no controller to try it, a change waits for as long as the test likes.
	stopNodelet(t, c, c1)
	apply(c, withPods("41"), "--no-wait").OK(t)

	t.Run("while it runs", func(t *testing.T) {
		expectPlanned(t, c, withPods("41"), 2, "does not yet match revision 2", "operation 2", "no controller")
		apply(c, withPods("41"), "--no-wait").OK(t).Prints(t, "Operation 2 rolls it out")
		apply(c, withPods("41"), "--timeout", "1s").Fails(t, "operation 2 goes on")
	})

	t.Run("after it was cancelled", func(t *testing.T) {
		apply(c, withPods("42"), "--no-wait").OK(t)
		c.Ctl("operation", "abort", "3", "--yes").OK(t).Prints(t, "cancelled")
		expectPlanned(t, c, withPods("42"), 2, "41 -> 42")
	})

	t.Run("while it is paused", func(t *testing.T) {
		c.Ctl("operation", "pause", "2").OK(t)
		c1.StartNodelet(t)
		status := c.AwaitStatus(t, "c1 is back", func(s *pb.Status) bool { return s.GetNodes().GetConverged() == 1 })
		if status.GetConverged() {
			t.Error("the cluster counts as converged")
		}
		expectPlanned(t, c, withPods("41"), 2, "is paused")
		apply(c, withPods("41")).Fails(t, "ctl operation resume 2")
		set(c, "kubelet.config.maxPods=41", "--no-wait").Fails(t, "ctl operation resume 2")
	})

	t.Run("once it is resumed", func(t *testing.T) {
		c.Ctl("operation", "resume", "2").OK(t)
		apply(c, withPods("41")).OK(t).Prints(t, "revision 2")
		expectMaxPods(t, 41, c1)
		expectPlanned(t, c, withPods("41"), 0, "No change")
	})

	t.Run("while it is being undone, and afterwards", func(t *testing.T) {
		w1 := c.Worker(t, "w1")
		c.Converge(t, 2)
		t.Run("frozen", func(t *testing.T) {
			freeze(t, w1)
			apply(c, withPods("43"), "--no-wait").OK(t)
			id := awaitOperation(t, c, "on w1")
			freeze(t, c1)
			c.Ctl("operation", "abort", id, "--yes", "--no-wait").OK(t)
			expectPlanned(t, c, withPods("41"), 2, "is being undone")
			apply(c, withPods("41")).Fails(t, "does not match", "is being undone")
		})
		c.Converge(t, 2)
		expectPlanned(t, c, withPods("43"), 2, "41 -> 43")
		apply(c, withPods("41")).OK(t).Prints(t, "No change")
	})
}

func TestCredentialsThatARotationEndsLeaveTheList(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c.Found(t, "c1", loopback.ClusterFile(""))
	c.Converge(t, 1)
	issue := func(name string) string {
		return c.File(t, name+".yaml", c.Ctl("access", "create", name, "--role", "viewer").OK(t).Stdout)
	}
	idle, used, mounted := issue("idle"), issue("used"), issue("mounted")
	check(t, os.Chmod(mounted, 0o400))

	c.Ctl("rotate", "ca", "eyewall", "--keep-old", "1h", "--yes").OK(t).Says(t, "admin, idle, mounted, used")
	late := issue("late")
	c.Ctl("--config", used, "status").OK(t)
	c.Ctl("--config", mounted, "status").OK(t).Says(t, "cannot be stored")
	if list := c.Ctl("access", "list").OK(t).Stdout; strings.Count(list, "with the old CA") != 2 {
		t.Errorf("want two to end with the old CA:\n%s", list)
	}
	c.Ctl("rotate", "ca", "eyewall", "--keep-old", "0", "--yes").OK(t).Says(t, "uses them first: idle, mounted\n")

	var listed []string
	for _, access := range decode[[]struct{ Name string }](t, c.Ctl("access", "list", "-o", "json")) {
		listed = append(listed, access.Name)
	}
	for _, path := range []string{c.Credentials, idle, late, mounted, used} {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		works, want := c.Ctl("--config", path, "status").Err() == nil, path != idle && path != mounted
		if works != want || slices.Contains(listed, name) != want {
			t.Errorf("%s: they work is %t, and the list has %v", name, works, listed)
		}
	}
	c.Ctl("audit").OK(t).Prints(t, "not renewed: idle, mounted")
	c.Ctl("--config", issue("idle"), "status").OK(t)
}
