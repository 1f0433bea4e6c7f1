//go:build lab

// Package nstest runs a test in a network namespace of its own, which ends with the test. It needs root.
package nstest

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// outerVariable holds the namespace that the test binary was started in.
const outerVariable = "EYEWALL_TEST_OUTER_NETNS"

// Enter reports whether the calling top-level test is inside its namespace. Outside, it runs the
// test again in a process that is wholly inside, with a /run of its own, and the caller returns.
func Enter(t *testing.T) bool {
	t.Helper()
	current, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		t.Fatal(err)
	}
	if outer := os.Getenv(outerVariable); outer != "" && outer != current {
		if err := syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""); err != nil {
			t.Fatal(err)
		}
		Shell(t, "ip link set lo up")
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), outerVariable+"="+current)
	// With a new mount namespace, Go also makes every mount private.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

// Shell runs a script that must succeed, and returns its output.
func Shell(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}
