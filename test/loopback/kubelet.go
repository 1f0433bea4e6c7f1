package loopback

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const (
	// manifestCheck is the pace of looking at a manifest and its process.
	manifestCheck = 50 * time.Millisecond
	// restartPause keeps a program that cannot start from taking a whole core.
	restartPause = time.Second
	// gracePeriod is time enough for etcd to hand over its leadership and the apiserver to end its watches.
	gracePeriod = 10 * time.Second
)

// Kubelet stands in for a kubelet's static pod duty, and nothing else: it registers no Node. It
// runs the command of each chosen pod as a plain process, restarts it when it exits or its manifest
// changes, and stops it when the manifest goes.
type Kubelet struct {
	host   *Host
	cancel context.CancelFunc
	loops  sync.WaitGroup

	mu     sync.Mutex
	starts map[string][]*Process
	// manifests holds the one that each pod was last started from.
	manifests map[string][]byte
}

// StartKubelet follows the named pods of the control plane, or all four if none is named.
func (h *Host) StartKubelet(t T, pods ...string) *Kubelet {
	t.Helper()
	if len(pods) == 0 {
		pods = []string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler}
	}
	ctx, cancel := context.WithCancel(context.Background())
	k := &Kubelet{host: h, cancel: cancel, starts: map[string][]*Process{}, manifests: map[string][]byte{}}
	h.cluster.mu.Lock()
	h.cluster.kubelets = append(h.cluster.kubelets, k)
	h.cluster.mu.Unlock()
	for _, pod := range pods {
		program, err := programOf(t.Context(), pod)
		check(t, err)
		k.loops.Go(func() { k.follow(ctx, pod, program) })
	}
	return k
}

func programOf(ctx context.Context, pod string) (string, error) {
	if pod == bundle.Etcd {
		return tools.Etcd(ctx)
	}
	dir, err := tools.Kubernetes(ctx, tools.KubernetesVersion())
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, pod)
	_, err = os.Stat(program)
	return program, err
}

// Stop kills the pods as a power cut would, and starts no more.
func (k *Kubelet) Stop() {
	k.cancel()
	k.loops.Wait()
}

// Process returns the latest process of a pod, or nil.
func (k *Kubelet) Process(pod string) *Process {
	k.mu.Lock()
	defer k.mu.Unlock()
	if starts := k.starts[pod]; len(starts) > 0 {
		return starts[len(starts)-1]
	}
	return nil
}

// Starts returns how many processes a pod has had.
func (k *Kubelet) Starts(pod string) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.starts[pod])
}

// AwaitCurrent waits until a pod has been started from the manifest that is on the host now.
func (k *Kubelet) AwaitCurrent(t T, pod string) {
	t.Helper()
	Eventually(t, pod+" runs from its newest manifest", func() error {
		manifest, err := os.ReadFile(k.host.Path(bundle.ManifestPath(pod)))
		k.mu.Lock()
		defer k.mu.Unlock()
		if err == nil && !bytes.Equal(manifest, k.manifests[pod]) {
			err = errors.New("it does not")
		}
		return err
	})
}

func (k *Kubelet) follow(ctx context.Context, pod, program string) {
	var process *Process
	var running []byte
	var started time.Time
	ticker := time.NewTicker(manifestCheck)
	defer ticker.Stop()
	for ctx.Err() == nil {
		manifest, _ := os.ReadFile(k.host.Path(bundle.ManifestPath(pod)))
		changed := !bytes.Equal(manifest, running)
		if process != nil && (changed || !process.Running()) {
			terminate(ctx, process)
			process = nil
			continue
		}
		if process == nil && len(manifest) > 0 && (changed || time.Since(started) > restartPause) {
			process, running, started = k.start(pod, program, manifest), manifest, time.Now()
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	if process != nil {
		process.Kill()
	}
}

// start returns nil if the pod cannot start. It says why at once, since a test can only see the symptom.
func (k *Kubelet) start(pod, program string, manifest []byte) *Process {
	c, name := k.host.cluster, k.host.label+"-"+pod
	args, env, err := translate(manifest, k.host.Root, filepath.Join(c.Dir, "pods", name))
	var process *Process
	if err == nil && pod == bundle.Etcd && bytes.Contains(manifest, []byte("etcd:3.5.")) {
		program, err = tools.Etcd35(context.Background())
	}
	if err == nil {
		process, err = c.spawn(name, program, args, env)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "cannot start %s: %v\n", name, err)
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.starts[pod], k.manifests[pod] = append(k.starts[pod], process), manifest
	return process
}

func terminate(ctx context.Context, process *Process) {
	_ = process.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-process.done:
	case <-time.After(gracePeriod):
	case <-ctx.Done():
	}
	process.Kill()
}
