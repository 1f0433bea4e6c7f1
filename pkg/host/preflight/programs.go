package preflight

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
)

const upstreamPluginDir = "/opt/cni/bin"

func (h host) kubelet(ctx context.Context) Result {
	if h.KubernetesVersion == "" {
		return ok("not checked: the cluster's version is not known yet")
	}
	path, err := kubelet.Find(ctx, h.Root, h.KubernetesVersion)
	if err != nil {
		missing := failureOf(err, "correct kubernetesVersion in the cluster file")
		return warning(missing.Detail+", so nodelet will download it",
			"if this host cannot reach the release site or kubelet.downloadURL, "+missing.Fix)
	}
	return ok(h.KubernetesVersion + " at " + path)
}

// usesBridge reports whether the pod network is built on the standard bridge plugin, or may be.
func (h host) usesBridge() bool {
	return slices.Contains([]config.Provider{config.Routed, config.Flannel, ""}, config.Provider(h.Provider))
}

// ifBridged softens a failure while it is not known whether the pod network needs the thing.
func (h host) ifBridged(r Result) Result {
	if h.Provider == "" && r.Level != OK {
		return warning(r.Detail+"; the cluster is not known yet, and only flannel and routed need that", r.Fix)
	}
	return r
}

func (h host) plugins(runtime runtimeSettings) Result {
	dirs := runtime.PluginDirs
	installsOwn := h.Provider == string(config.Flannel) || h.Provider == string(config.Cilium)
	if installsOwn && len(dirs) > 0 && !slices.ContainsFunc(dirs, func(dir string) bool { return filepath.Clean(dir) == upstreamPluginDir }) {
		return failure(
			fmt.Sprintf("%s puts its plugin in %s, and the runtime looks only in %s", h.Provider, upstreamPluginDir, strings.Join(dirs, " and ")),
			runtime.AddPluginDir(upstreamPluginDir))
	}
	if !h.usesBridge() {
		return ok("none needed for the provider " + h.Provider)
	}
	if len(dirs) == 0 {
		// Upstream's place, then those of Debian's and Fedora's packages.
		dirs = []string{upstreamPluginDir, "/usr/lib/cni", "/usr/libexec/cni"}
	}
	needed := []string{"bridge", "host-local", "loopback", "portmap"}
	missing := slices.DeleteFunc(slices.Clone(needed), func(plugin string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool {
			info, err := os.Stat(h.path(filepath.Join(dir, plugin)))
			return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
		})
	})
	if len(missing) == 0 {
		return ok("found " + strings.Join(needed, ", "))
	}
	return h.ifBridged(failure(
		fmt.Sprintf("no %s in %s", strings.Join(missing, ", "), strings.Join(dirs, " or ")),
		"install the CNI plugins (containernetworking-plugins), and copy or link them into "+dirs[0]))
}
