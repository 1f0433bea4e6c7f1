package nodelet

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// retirePoll is added to every gap between an old pod and its successor.
	retirePoll = 100 * time.Millisecond
	// retireLimit is past two grace periods of 30 seconds, the apiserver's and then etcd's.
	retireLimit = 70 * time.Second
)

// retirement is the replacement of static pods that is under way.
type retirement struct {
	since time.Time
	// ending holds the old versions that the kubelet is not yet done with, by name.
	ending map[string]*oldPod
}

// note takes in what the runtime shows, and reports whether every old pod has stopped.
func (r *retirement) note(host Host, running map[string]cri.Health) (stopped bool) {
	for name, health := range running {
		if uid := health.OutdatedUID; uid != "" && (r.ending[name] == nil || r.ending[name].uid != uid) {
			r.ending[name] = findOldPod(host, uid)
		}
	}
	stopped = true
	for name, old := range r.ending {
		if running[name].OutdatedUID != "" {
			old.stopped, old.freed, stopped = time.Time{}, false, false
		} else if old.stopped.IsZero() {
			old.stopped = time.Now()
		}
	}
	return stopped
}

// retire replaces a static pod in two steps, by keeping its manifest out of want until the old
// version has ended. Given both at once, the kubelet finds the name taken and tries the new pod again
// only after a back-off of 10 to 15 seconds. It returns what it waits for, or "".
//
// An apiserver ends before its etcd member does, so that its clients have left by then. etcd itself
// hands over its leadership when it is told to stop.
func (m *machine) retire(ctx context.Context, spec *pb.Spec, kubeletHash string, want *files.Want) string {
	r := &m.retirement
	if r.ending == nil {
		*r = retirement{since: time.Now(), ending: map[string]*oldPod{}}
	}
	// Only a running kubelet stops pods.
	var ending []string
	if time.Since(r.since) < retireLimit && m.kubelet.Health(ctx, kubeletHash).Healthy {
		running, _ := m.runtime.Get().PodHealth(ctx, m.name, spec.GetStaticPods())
		if r.note(m.host, running) {
			awaitCleanup(ctx, r.ending)
		}
		for _, pod := range spec.GetStaticPods() {
			if old := r.ending[pod.GetName()]; old != nil && !old.cleanedUp() {
				ending = append(ending, pod.GetName())
			}
		}
	}
	if time.Since(r.since) >= retireLimit {
		m.stopLingering(ctx, spec)
	}
	if len(ending) == 0 {
		if len(r.ending) > 0 && m.binaryVersion != spec.GetKubelet().GetVersion() {
			// The old kubelet would start the new pods, only for the new one to replace them.
			m.kubelet.Stop(ctx)
		}
		*r = retirement{}
		return ""
	}

	absent := slices.Clone(ending)
	if slices.Contains(ending, bundle.Etcd) || slices.Contains(ending, bundle.APIServer) {
		// A pod that started before its apiserver could would exit, and then sit out a back-off.
		absent = slices.Collect(maps.Keys(r.ending))
	}
	if slices.Contains(ending, bundle.Etcd) {
		absent = append(absent, bundle.APIServer)
		if old := r.ending[bundle.APIServer]; old != nil && old.stopped.IsZero() {
			want.Hold = append(want.Hold, bundle.ManifestPath(bundle.Etcd))
		}
	}
	want.Files = slices.DeleteFunc(want.Files, func(file *pb.File) bool {
		return slices.ContainsFunc(absent, func(name string) bool { return file.GetPath() == bundle.ManifestPath(name) })
	})
	return "stopping the old " + ending[len(ending)-1]
}

// stopLingering ends the old pods that the kubelet has not. One that has never heard from an apiserver since it started
// removes no pod, so a host that has rebooted with a broken control plane could not be mended. The caller starts the kubelet again.
func (m *machine) stopLingering(ctx context.Context, spec *pb.Spec) {
	runtime := m.runtime.Get()
	running, _ := runtime.PodHealth(ctx, m.name, spec.GetStaticPods())
	for _, pod := range slices.Backward(spec.GetStaticPods()) {
		uid := running[pod.GetName()].OutdatedUID
		if uid == "" {
			continue
		}
		m.log.Warn("stopping an old pod that the kubelet has kept, and restarting the kubelet", "pod", pod.GetName())
		m.kubelet.Stop(ctx)
		if err := runtime.StopPod(ctx, uid); err != nil {
			m.log.Warn("cannot stop the old pod", "pod", pod.GetName(), "cause", err)
		}
	}
}
