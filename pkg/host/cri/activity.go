package cri

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// CRI reports no progress for a pull, so these are the files that the runtimes download layers into.
const (
	containerdLayers = "io.containerd.content.v1.content/ingest/*/data"
	crioLayers       = "/var/tmp/container_images_storage*/*"
)

// pulls is what has been seen of those files.
type pulls struct {
	mu      sync.Mutex
	pattern string
	sizes   map[string]int64
	total   int64
}

// Pulled returns how many bytes of images the runtime has been seen to download. It misses what comes and goes between two calls.
func (r *Runtime) Pulled(ctx context.Context) int64 {
	p := r.pulls
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pattern == "" {
		var config struct{ ContainerdRootDir string }
		if r.info(ctx, "config", &config) && config.ContainerdRootDir != "" {
			p.pattern = filepath.Join(config.ContainerdRootDir, containerdLayers)
		} else if version, err := r.Version(ctx); err != nil {
			return 0
		} else if p.pattern = crioLayers; strings.HasPrefix(version, "containerd") {
			p.pattern = filepath.Join("/var/lib/containerd", containerdLayers)
		}
	}
	paths, _ := filepath.Glob(filepath.Join(r.root, p.pattern))
	sizes := make(map[string]int64, len(paths))
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			// What was there at the first look may be left from a pull that failed long ago.
			if sizes[path] = info.Size(); p.sizes != nil {
				p.total += max(0, info.Size()-p.sizes[path])
			}
		}
	}
	p.sizes = sizes
	return p.total
}

// AwaitsContainer reports whether a pod of a namespace has its sandbox and no container that runs or was started again,
// as while an image is pulled.
func (r *Runtime) AwaitsContainer(ctx context.Context, namespace string) bool {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	labels := map[string]string{podNamespaceLabel: namespace}
	sandboxes, err := r.pods.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{Filter: &runtimeapi.PodSandboxFilter{
		LabelSelector: labels, State: &runtimeapi.PodSandboxStateValue{State: runtimeapi.PodSandboxState_SANDBOX_READY},
	}})
	if err != nil {
		return false
	}
	containers, err := r.pods.ListContainers(ctx, &runtimeapi.ListContainersRequest{
		Filter: &runtimeapi.ContainerFilter{LabelSelector: labels},
	})
	empty := map[string]bool{}
	for _, sandbox := range sandboxes.GetItems() {
		empty[sandbox.GetId()] = true
	}
	for _, container := range containers.GetContainers() {
		// An init container that has ended well is a first attempt, and the next image may be on its way.
		if container.GetState() == runtimeapi.ContainerState_CONTAINER_RUNNING || container.GetMetadata().GetAttempt() > 0 {
			delete(empty, container.GetPodSandboxId())
		}
	}
	return err == nil && len(empty) > 0
}

// ContainerPID returns the process of a container, or 0 if the runtime does not say.
func (r *Runtime) ContainerPID(ctx context.Context, id string) int {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var info struct{ PID int }
	response, err := r.pods.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id, Verbose: true})
	if err != nil || json.Unmarshal([]byte(response.GetInfo()["info"]), &info) != nil {
		return 0
	}
	return info.PID
}

// PID returns the runtime's own process, or 0. The kernel says which it is, so this works while the runtime answers nothing.
func (r *Runtime) PID(ctx context.Context) (pid int) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", strings.TrimPrefix(r.endpoint, "unix://"))
	if err != nil {
		return 0
	}
	defer conn.Close()
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	return pid
}
