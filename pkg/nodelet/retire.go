package nodelet

import (
	"context"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// retirePoll is added to every gap between an old pod and its successor.
	retirePoll = 100 * time.Millisecond
	// retireSettle lets the kubelet note that the old pod has ended, which it does just after the runtime.
	retireSettle = 300 * time.Millisecond
	// retireLimit is past two grace periods of 30 seconds, the apiserver's and then etcd's.
	retireLimit = 70 * time.Second
)

// retirement is the replacement of static pods that is under way.
type retirement struct {
	since time.Time
	// ending names the pods whose old version was still running at the last look.
	ending []string
}

// retire replaces a static pod in two steps, by keeping its manifest out of want until the old
// version has ended. Given both at once, the kubelet finds the name taken and tries the new pod again
// only after a back-off of 10 to 15 seconds. It returns what it waits for, or "".
//
// An apiserver ends before its etcd member does, so that its clients have left by then. etcd itself
// hands over its leadership when it is told to stop.
func (m *machine) retire(ctx context.Context, spec *pb.Spec, kubeletHash string, want *files.Want) string {
	var ending []string
	// Only a running kubelet stops pods.
	if r := m.retirement; (r.since.IsZero() || time.Since(r.since) < retireLimit) && m.kubelet.Health(ctx, kubeletHash).Healthy {
		running, _ := m.runtime.Get().PodHealth(ctx, m.name, spec.GetStaticPods())
		for _, pod := range spec.GetStaticPods() {
			if running[pod.GetName()].Outdated {
				ending = append(ending, pod.GetName())
			}
		}
	}
	if slices.ContainsFunc(m.retirement.ending, func(name string) bool { return !slices.Contains(ending, name) }) {
		watch.Sleep(ctx, retireSettle)
	}
	if len(ending) == 0 {
		m.retirement = retirement{}
		return ""
	}
	if m.retirement.ending = ending; m.retirement.since.IsZero() {
		m.retirement.since = time.Now()
	}

	absent := slices.Clone(ending)
	if slices.Contains(ending, bundle.Etcd) {
		absent = append(absent, bundle.APIServer)
		if slices.Contains(ending, bundle.APIServer) {
			want.Hold = append(want.Hold, bundle.ManifestPath(bundle.Etcd))
		}
	}
	want.Files = slices.DeleteFunc(want.Files, func(file *pb.File) bool {
		return slices.ContainsFunc(absent, func(name string) bool { return file.GetPath() == bundle.ManifestPath(name) })
	})
	return "stopping the old " + ending[len(ending)-1]
}
