package loopback

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl"
	"github.com/eyewall-k8s/eyewall/pkg/cli/daemon"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

// binDir is set once, by Main, before any test runs.
var binDir string

// Main builds the three programs and runs the tests. Call it from TestMain.
func Main(m *testing.M) {
	// go test knows nothing of what a child process compiles. With the programs' code linked in, a
	// change to it also ends a cached pass.
	runtime.KeepAlive([]any{ctl.Command(), daemon.ControlPlane(), daemon.Nodelet()})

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

func build(dir string) error {
	checkout, err := tools.Checkout()
	if err != nil {
		return err
	}
	for _, args := range [][]string{
		// The detector makes scrypt, which shares nothing, take a minute for each backup.
		{fmt.Sprint("-race=", race), "-gcflags=golang.org/x/crypto/scrypt=-race=false", "./cmd/controlplane-d", "./cmd/nodelet"},
		// ctl does one thing at a time, and some tests run it hundreds of times.
		{"./cmd/ctl"},
	} {
		// Linking takes half as long without debug information, and panics still have their lines.
		cmd := exec.CommandContext(context.Background(), "go", append([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", dir + string(filepath.Separator)}, args...)...)
		cmd.Dir = checkout
		if len(args) == 1 {
			cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("build the programs: %w\n%s", err, output)
		}
	}
	return nil
}

// BinDir returns the directory that holds controlplane-d, nodelet and ctl.
func BinDir() string {
	if binDir == "" {
		panic("the programs are not built; call loopback.Main from TestMain")
	}
	return binDir
}
