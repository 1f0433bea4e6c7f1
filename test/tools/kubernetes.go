package tools

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

const defaultMinor = "1.34"

var fullVersion = regexp.MustCompile(`^v(\d+)\.(\d+)\.\d+(-(alpha|beta|rc)\.\d+)?$`)

func kubernetesPrograms() []string {
	return []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet", "kubectl"}
}

// KubernetesVersion returns the version to test with, such as "v1.34.3". $KUBE_VERSION chooses it:
// a minor version that has a pinned patch, or a full version. Kubernetes rejects anything else.
func KubernetesVersion() string {
	version := strings.TrimPrefix(cmp.Or(os.Getenv("KUBE_VERSION"), defaultMinor), "v")
	pinned := map[string]string{"1.33": "1.33.4", "1.34": "1.34.3", "1.37": "1.37.2"}
	return "v" + cmp.Or(pinned[version], version)
}

// Kubernetes returns a directory that holds kube-apiserver, kube-controller-manager,
// kube-scheduler, kube-proxy, kubelet and kubectl of a version such as "v1.34.3".
//
// They come from the first of these that has the version: PATH, conda-forge, the source that
// modules/kubernetes pins, and the official release site.
func Kubernetes(ctx context.Context, version string) (binDir string, err error) {
	return kubernetes(ctx, version, releaseSite)
}

func kubernetes(ctx context.Context, version, site string) (string, error) {
	if !fullVersion.MatchString(version) {
		return "", fmt.Errorf("unknown Kubernetes version %q; set KUBE_VERSION to 1.33, 1.34, 1.37 or a full version such as v1.34.3", version)
	}
	return cached(ctx, "kubernetes-"+version, func(dir string) error {
		err := kubernetesFromPath(ctx, dir, version)
		if errors.Is(err, errUnavailable) {
			err = fromConda(ctx, dir, version[1:], []string{"kubernetes-server", "kubernetes-client"}, kubernetesPrograms())
		}
		if errors.Is(err, errUnavailable) {
			err = kubernetesFromSource(ctx, dir, version)
		}
		if errors.Is(err, errUnavailable) {
			err = downloadRelease(ctx, dir, site, version, kubernetesPrograms()...)
		}
		return err
	})
}

// Kubeadm returns the path of kubeadm, which makes clusters to adopt and to compare with.
func Kubeadm(ctx context.Context, version string) (string, error) {
	dir, err := cached(ctx, "kubeadm-"+version, func(dir string) error {
		if path, err := exec.LookPath("kubeadm"); err == nil {
			if output, _ := exec.CommandContext(ctx, path, "version", "-o", "short").Output(); strings.TrimSpace(string(output)) == version {
				return files.Copy(path, filepath.Join(dir, "kubeadm"))
			}
		}
		err := fromConda(ctx, dir, version[1:], []string{"kubernetes-server", "kubernetes-client"}, []string{"kubeadm"})
		if errors.Is(err, errUnavailable) {
			return downloadRelease(ctx, dir, releaseSite, version, "kubeadm")
		}
		return err
	})
	return filepath.Join(dir, "kubeadm"), err
}

// kubernetesFromPath copies the programs, so that upgrading those on PATH cannot change an entry.
func kubernetesFromPath(ctx context.Context, dir, version string) error {
	found := map[string]string{}
	for _, name := range kubernetesPrograms() {
		path, err := exec.LookPath(name)
		if err != nil || !hasVersion(ctx, path, version) {
			return errUnavailable
		}
		found[name] = path
	}
	progress("using Kubernetes %s from PATH", version)
	for name, path := range found {
		if err := files.Copy(path, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func hasVersion(ctx context.Context, path, version string) bool {
	// A version manager's wrapper script would answer correctly here, and not run in an image.
	binary, err := elf.Open(path)
	if err != nil {
		return false
	}
	binary.Close()
	args := []string{"--version"}
	if filepath.Base(path) == "kubectl" {
		args = []string{"version", "--client"}
	}
	output, err := exec.CommandContext(ctx, path, args...).Output()
	return err == nil && slices.Contains(strings.Fields(string(output)), version)
}

func kubernetesFromSource(ctx context.Context, dir, version string) error {
	const upstream = "k8s.io/kubernetes"
	m := module{name: "kubernetes", upstream: upstream, programs: commands(upstream, kubernetesPrograms()...)}
	pinned, err := m.version()
	if err != nil {
		return err
	}
	if pinned != version {
		return errUnavailable
	}
	m.ldflags = stamp(version)
	progress("building Kubernetes %s from source, which takes about 8 minutes on two cores", version)
	return m.build(ctx, dir)
}

// stamp returns the linker flags with which upstream's build scripts set the version. Without them every program calls itself v0.0.0.
func stamp(version string) (ldflags string) {
	parts := fullVersion.FindStringSubmatch(version)
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		ldflags += fmt.Sprintf(" -X %[1]s.gitVersion=%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s", pkg, version, parts[1], parts[2])
	}
	return ldflags
}
