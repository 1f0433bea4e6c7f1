// Package kubelet finds the kubelet, fits its configuration to the host and keeps it running.
package kubelet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/remedy"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
)

// InstallDir holds a directory for each version, such as v1.34.3, with the kubelet in it.
const InstallDir = "/opt/eyewall/kubelet"

const (
	// versionTimeout is how long a kubelet that is asked for its version may do nothing at all.
	versionTimeout = 30 * time.Second
	// versionShare is the least part of a core that counts as doing something.
	versionShare = 0.01
)

// Find returns a kubelet that reports the given version: the one in InstallDir, else one on PATH.
// It runs each candidate, so callers should keep the answer.
func Find(ctx context.Context, root, version string) (string, error) {
	if version == "" || strings.Contains(version, "/") {
		return "", fmt.Errorf("%q is not a Kubernetes version", version)
	}
	installed, err := filepath.Abs(filepath.Join(root, InstallDir, version, "kubelet"))
	if err != nil {
		return "", fmt.Errorf("find the root directory: %w", err)
	}
	candidates := []string{installed}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) {
			candidates = append(candidates, filepath.Join(dir, "kubelet"))
		}
	}
	var rejected []string
	var late error
	for _, path := range candidates {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		switch found, err := versionOf(ctx, path, versionTimeout); {
		case ctx.Err() != nil:
			return "", ctx.Err()
		case errors.Is(err, context.DeadlineExceeded):
			late = fmt.Errorf("`%s --version` %w: the host may be overloaded, or the disk that holds it may hang", path, err)
		case err != nil:
			rejected = append(rejected, fmt.Sprintf("%s does not run: %v", path, err))
		case sameRelease(found, version):
			return path, nil
		default:
			rejected = append(rejected, fmt.Sprintf("%s is %.40q", path, found))
		}
	}
	if late != nil {
		return "", late
	}
	detail := ""
	if len(rejected) > 0 {
		detail = " (" + strings.Join(rejected, "; ") + ")"
	}
	return "", &remedy.Error{
		Cause: fmt.Sprintf("no kubelet %s on this host%s", version, detail),
		Fix:   fmt.Sprintf("put the linux/%s binary at %s, or on PATH", runtime.GOARCH, installed),
	}
}

// versionOf waits for as long as the program works or is paged in, and for idle beyond that.
func versionOf(ctx context.Context, path string, idle time.Duration) (string, error) {
	var out strings.Builder
	cmd := exec.CommandContext(ctx, path, "--version")
	cmd.Stdout, cmd.WaitDelay = &out, patience.Most*outputGrace
	if err := cmd.Start(); err != nil {
		return "", err
	}
	began, exited := time.Now(), make(chan error, 1)
	var effort patience.Effort
	effort.Working(cmd.Process.Pid, versionShare)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case err := <-exited:
			return strings.TrimPrefix(strings.TrimSpace(out.String()), "Kubernetes "), err
		case <-time.After(idle):
		}
		if !effort.Working(cmd.Process.Pid, versionShare) && len(exited) == 0 {
			timeout := &patience.TimeoutError{After: time.Since(began)}
			_ = cmd.Process.Kill() // It may have just exited.
			<-exited
			return "", timeout
		}
	}
}

// sameRelease accepts a packager's suffix, as in v1.34.3+build1, and no pre-release.
func sameRelease(found, want string) bool {
	suffix, ok := strings.CutPrefix(strings.TrimPrefix(found, "v"), strings.TrimPrefix(want, "v"))
	for _, stage := range []string{"-alpha", "-beta", "-rc"} {
		ok = ok && !strings.HasPrefix(suffix, stage)
	}
	return ok && (suffix == "" || suffix[0] == '+' || suffix[0] == '-')
}
