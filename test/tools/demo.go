package tools

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// needsContainerd2 is the first minor version of Kubernetes that may refuse containerd 1.
const needsContainerd2 = 38

var containerdVersion = regexp.MustCompile(`^containerd \S+ v?(\d+)\.(\d+)\.`)

// DownloadForDemo does the part of getting the demo's tools that waits for the network, so that it can run while Eyewall compiles.
// etcd and CoreDNS are compiled afterwards, when most of their libraries are in Go's build cache.
func DownloadForDemo(ctx context.Context, kubernetesVersion string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return etcdModule().download(ctx) })
	group.Go(func() error { return coreDNSModule().download(ctx) })
	group.Go(func() error {
		_, err := Kubernetes(ctx, kubernetesVersion)
		return err
	})
	group.Go(func() error {
		if !containerdModule().built() {
			_, _ = distributionContainerd(ctx, kubernetesVersion) // QuickContainerd tells of a failure, and does without
		}
		return nil
	})
	return group.Wait()
}

// QuickContainerd is Containerd for those who need no particular version. Sooner than compile the pinned one, which takes minutes,
// it gets the distribution's, if that is new enough for the version of Kubernetes.
func QuickContainerd(ctx context.Context, kubernetesVersion string) (binDir string, err error) {
	if containerdModule().built() {
		return Containerd(ctx)
	}
	dir, err := distributionContainerd(ctx, kubernetesVersion)
	if err == nil || ctx.Err() != nil {
		return dir, err
	}
	// One broken source is enough to fail apt-get, and should not stop a first look at Eyewall.
	progress("using the pinned containerd and not the distribution's: %v", err)
	return Containerd(ctx)
}

func distributionContainerd(ctx context.Context, kubernetesVersion string) (string, error) {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return "", errors.New("there is no apt-get to fetch it with")
	}
	root, err := unpacked(ctx, "containerd")
	if err != nil {
		return "", err
	}
	// The directory goes on hosts' PATH, so it must not have the programs of the packages that containerd depends on.
	dir, err := cached(ctx, "containerd-"+filepath.Base(root), func(dir string) error {
		for _, name := range containerdPrograms() {
			if err := files.Copy(filepath.Join(root, "usr", "bin", name), filepath.Join(dir, name)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	major, minor, err := ContainerdVersion(ctx, dir)
	if err != nil {
		return "", err
	}
	if !containerdServes(major, minor, kubernetesVersion) {
		return "", fmt.Errorf("containerd %d.%d is too old for Kubernetes %s", major, minor, kubernetesVersion)
	}
	return dir, nil
}

// containerdServes reports whether a kubelet works with a version of containerd. 1.6 is the first with version 1 of the CRI.
func containerdServes(major, minor int, kubernetesVersion string) bool {
	parts := fullVersion.FindStringSubmatch(kubernetesVersion)
	if major != 1 || parts == nil {
		return major > 1
	}
	kubernetes, err := strconv.Atoi(parts[2])
	return err == nil && minor >= 6 && kubernetes < needsContainerd2
}

// ContainerdVersion returns the version of the containerd in a directory.
func ContainerdVersion(ctx context.Context, binDir string) (major, minor int, err error) {
	cmd := exec.CommandContext(ctx, filepath.Join(binDir, "containerd"), "--version")
	output, err := cmd.CombinedOutput()
	if err != nil {
		return 0, 0, fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	match := containerdVersion.FindSubmatch(output)
	if match == nil {
		return 0, 0, fmt.Errorf("%s printed %q, which names no version", cmd, output)
	}
	_, err = fmt.Sscanf(string(match[1])+" "+string(match[2]), "%d %d", &major, &minor)
	return major, minor, err
}
