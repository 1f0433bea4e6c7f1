package nodelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/takeover"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// exitWait is for a process whose unit or pod has stopped.
	exitWait = 15 * time.Second
	// apiServerGrace covers the five seconds that ours takes to stop. kubeadm's and Typhoon's close their ports at once,
	// and would then serve their open watches until the kubelet kills them.
	apiServerGrace = 7 * time.Second
	// podGrace is what the kubelet gives a static pod, and a little more.
	podGrace = 35 * time.Second
	// restartWait is how long the old managers are kept from an apiserver that is starting.
	restartWait = 45 * time.Second
)

// handover stops and starts a host's processes for a takeover. When nodelet writes files only, it touches none.
type handover struct {
	Host
	name    string
	tree    *files.Tree
	runtime *cri.Runtime
	// machine is nil unless `nodelet run` runs the kubelet.
	machine *machine
	prober  takeover.Prober
}

// open prepares a handover for which no `nodelet run` has the host.
func (h *handover) open(ctx context.Context, t *takeover.Takeover) (release func(), err error) {
	if h.whole() && t.TouchedControlPlane() {
		id, err := takeover.ReadIdentity(h.Root, bundle.KubeletKubeconfig)
		if err != nil {
			return nil, err
		}
		h.name = id.Name()
		if h.runtime, err = cri.Dial(ctx, h.Root, h.CRISocket); err != nil {
			return nil, err
		}
	}
	h.tree, err = files.Open(h.Root, inventoryPath)
	release = func() {
		if h.runtime != nil {
			_ = h.runtime.Close()
		}
		if h.tree != nil {
			_ = h.tree.Close()
		}
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (h *handover) Active(ctx context.Context, unit string) bool {
	return h.whole() && takeover.Systemd{}.Active(ctx, unit)
}

func (h *handover) StopUnits(ctx context.Context, units ...string) error {
	if !h.whole() {
		return nil
	}
	return takeover.Systemd{}.StopUnits(ctx, units...)
}

func (h *handover) StartUnits(ctx context.Context, units ...string) error {
	// `nodelet reset --kubelet=false` must not leave the host with none.
	if filepath.Clean(h.Root) != "/" {
		return nil
	}
	return takeover.Systemd{}.StartUnits(ctx, units...)
}

// within reports whether something has come true before a limit.
func within(ctx context.Context, limit time.Duration, holds func() bool) bool {
	for began := time.Now(); !holds(); {
		if time.Since(began) >= limit || !watch.Sleep(ctx, retirePoll) {
			return false
		}
	}
	return true
}

func (h *handover) NoOldKubelet(ctx context.Context) error {
	var found *takeover.Kubelet
	if !h.whole() || within(ctx, exitWait, func() bool { found = takeover.FindKubelet(); return found == nil }) {
		return nil
	}
	return fmt.Errorf("the old kubelet, process %d, runs on although %s has stopped; end it, and whatever starts it",
		found.PID, takeover.KubeletUnit)
}

func (h *handover) NoEtcd(ctx context.Context) error {
	if within(ctx, exitWait, func() bool { return !locked(etcd.Database(h.path(bundle.EtcdDataDir))) }) {
		return nil
	}
	return fmt.Errorf("a process still has etcd's data in %s open; end it, and whatever starts it", bundle.EtcdDataDir)
}

func (h *handover) StopOwnKubelet(ctx context.Context) error {
	if h.machine != nil {
		h.machine.kubelet.Stop(ctx)
		return ctx.Err()
	}
	_, err := h.stopKubelet(ctx)
	return err
}

func (h *handover) kubeletRuns() bool {
	if h.machine == nil {
		return false
	}
	_, running := h.machine.kubelet.Age()
	return running
}

func (h *handover) EndPods(ctx context.Context, names ...string) error {
	if !h.whole() {
		return nil
	}
	if h.runtime == nil {
		return errors.New("the container runtime does not answer, so " + names[0] + " may still be running")
	}
	var group errgroup.Group
	for _, name := range names {
		group.Go(func() error { return h.endPod(ctx, name) })
	}
	return group.Wait()
}

// endPod leaves it to the kubelet if it can, since an apiserver that is signalled twice exits in the middle of its requests.
func (h *handover) endPod(ctx context.Context, name string) error {
	uid, err := h.runtime.ControlPlanePod(ctx, h.name, name)
	if err != nil || uid == "" {
		return err
	}
	grace := map[bool]time.Duration{true: podGrace, false: apiServerGrace}[name == bundle.Etcd]
	ended := func() bool {
		running, err := h.runtime.ControlPlanePod(ctx, h.name, name)
		return err == nil && running == ""
	}
	supervised := h.kubeletRuns()
	if !supervised || !within(ctx, grace, ended) {
		containers, err := h.runtime.Running(ctx)
		containers = slices.DeleteFunc(containers, func(c cri.Container) bool { return !runs(c, name, h.name) })
		for i := range containers {
			containers[i].Grace = map[bool]time.Duration{true: time.Second, false: grace}[supervised]
		}
		if err := cmp.Or(err, h.runtime.Stop(ctx, containers), h.runtime.StopPod(ctx, uid)); err != nil {
			return fmt.Errorf("stop %s: %w", name, err)
		}
	}
	if !supervised {
		return nil
	}
	// As in retire: the next pod of this name would otherwise sit out a back-off.
	old := findOldPod(h.machine.host, uid)
	old.stopped = time.Now()
	within(ctx, 2*maxCleanup, old.cleanedUp)
	if _, err := os.Stat(h.path(bundle.KubeletDir + "/pods/" + uid)); err == nil && !ended() {
		// A kubelet that has never heard from an apiserver removes no pod, and has started this one again.
		h.machine.kubelet.Stop(ctx)
		return h.runtime.StopPod(ctx, uid)
	}
	return ctx.Err()
}

func (h *handover) AwaitAPIServer(ctx context.Context) {
	if h.kubeletRuns() {
		within(ctx, restartWait, func() bool { return h.prober.APIServer(ctx) == nil })
	}
}

func (h *handover) ForgetFiles() error { return h.tree.Forget() }
