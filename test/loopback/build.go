package loopback

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/cli/daemon"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const raceDir = "race"

// binDir is set once, by Main, before any test runs.
var binDir string

// Main builds the three programs and runs the tests. Call it from TestMain.
func Main(m *testing.M) {
	// go test knows nothing of what a child process compiles. With the programs' code linked in, a
	// change to it also ends a cached pass.
	runtime.KeepAlive([]any{linkCtl(), daemon.ControlPlane(), daemon.Nodelet()})

	dir, err := os.MkdirTemp("", "eyewall-programs-")
	if err == nil {
		binDir, err = dir, build(dir)
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// build puts the programs in dir and, under the race detector, instrumented daemons beneath it.
// ctl is never instrumented: it does one thing at a time, and some tests run it hundreds of times.
func build(dir string) error {
	err := goBuild(dir, "CGO_ENABLED=0", "./cmd/...")
	if err != nil || !race {
		return err
	}
	// The detector makes scrypt, which shares nothing, take a minute for each backup.
	return goBuild(filepath.Join(dir, raceDir), "CGO_ENABLED=1", "-race", "-gcflags=golang.org/x/crypto/scrypt=-race=false",
		"./cmd/controlplane-d", "./cmd/nodelet")
}

func goBuild(dir, env string, args ...string) error {
	checkout, err := tools.Checkout()
	if err != nil {
		return err
	}
	// Linking takes half as long without debug information, and panics still have their lines.
	args = append([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", dir + string(filepath.Separator)}, args...)
	cmd := exec.CommandContext(context.Background(), "go", args...)
	cmd.Dir, cmd.Env = checkout, append(os.Environ(), env)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, output)
	}
	return nil
}

// BuildRelease builds the daemons into a directory, with more flags for go build.
func BuildRelease(dir string, flags ...string) error {
	return goBuild(dir, "CGO_ENABLED=0", append(flags, "./cmd/controlplane-d", "./cmd/nodelet")...)
}

// UsePrograms is Main for a program that has them built already.
func UsePrograms(dir string) { binDir = dir }

func (c *Cluster) program(name string) string {
	if c.Release != "" && name != "ctl" {
		return filepath.Join(c.Release, name)
	}
	if race && !c.Uninstrumented && name != "ctl" {
		return filepath.Join(BinDir(), raceDir, name)
	}
	return filepath.Join(BinDir(), name)
}

// BinDir returns the directory that holds controlplane-d, nodelet and ctl.
func BinDir() string {
	if binDir == "" {
		panic("the programs are not built; call loopback.Main from TestMain")
	}
	return binDir
}
