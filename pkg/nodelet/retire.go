package nodelet

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// retirePoll is added to every gap between an old pod and its successor.
	retirePoll = 100 * time.Millisecond
	// The kubelet frees a pod's name once it has torn down the volumes, which it polls for. That has
	// happened when the pod's directory is gone and minCleanup has passed. maxCleanup is for a
	// directory that stays, as under another --root-dir.
	minCleanup = time.Second
	maxCleanup = 5 * time.Second
	// retireLimit is past two grace periods of 30 seconds, the apiserver's and then etcd's.
	retireLimit = 70 * time.Second
)

// retirement is the replacement of static pods that is under way.
type retirement struct {
	since time.Time
	// ending holds the old versions that the kubelet is not yet done with, by name.
	ending map[string]oldPod
}

type oldPod struct {
	uid string
	// lastRunning is when it was last seen to run.
	lastRunning time.Time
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
		*r = retirement{since: time.Now(), ending: map[string]oldPod{}}
	}
	// Only a running kubelet stops pods.
	var ending []string
	if time.Since(r.since) < retireLimit && m.kubelet.Health(ctx, kubeletHash).Healthy {
		running, _ := m.runtime.Get().PodHealth(ctx, m.name, spec.GetStaticPods())
		for _, pod := range spec.GetStaticPods() {
			if uid := running[pod.GetName()].OutdatedUID; uid != "" {
				r.ending[pod.GetName()] = oldPod{uid, time.Now()}
			}
			if old, found := r.ending[pod.GetName()]; found && !m.cleanedUp(old) {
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
		if time.Since(r.ending[bundle.APIServer].lastRunning) < retirePoll {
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

func (m *machine) cleanedUp(old oldPod) bool {
	_, err := os.Stat(m.host.path(bundle.KubeletDir + "/pods/" + old.uid))
	ended := time.Since(old.lastRunning)
	return ended > maxCleanup || ended > minCleanup && err != nil
}
