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
)

// InstallDir holds a directory for each version, such as v1.34.3, with the kubelet in it.
const InstallDir = "/opt/eyewall/kubelet"

// versionTimeout allows for paging in a large binary from a slow disk while the host boots.
const versionTimeout = 30 * time.Second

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
	for _, path := range candidates {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		switch found, err := versionOf(ctx, path); {
		case err != nil:
			rejected = append(rejected, fmt.Sprintf("%s does not run: %v", path, err))
		case sameRelease(found, version):
			return path, nil
		default:
			rejected = append(rejected, fmt.Sprintf("%s is %.40q", path, found))
		}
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

func versionOf(ctx context.Context, path string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, "--version")
	cmd.WaitDelay = outputGrace
	out, err := cmd.Output()
	return strings.TrimPrefix(strings.TrimSpace(string(out)), "Kubernetes "), err
}

// sameRelease accepts a packager's suffix, as in v1.34.3+build1, and no pre-release.
func sameRelease(found, want string) bool {
	suffix, ok := strings.CutPrefix(strings.TrimPrefix(found, "v"), strings.TrimPrefix(want, "v"))
	for _, stage := range []string{"-alpha", "-beta", "-rc"} {
		ok = ok && !strings.HasPrefix(suffix, stage)
	}
	return ok && (suffix == "" || suffix[0] == '+' || suffix[0] == '-')
}
