package nodelet

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
)

func TestWhenAnOldPodsNameIsFree(t *testing.T) {
	const (
		dir     = bundle.KubeletDir + "/pods/abc"
		systemd = "/sys/fs/cgroup/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podabc.slice"
		plain   = "/sys/fs/cgroup/kubepods/podabc"
		cpu     = "/sys/fs/cgroup/cpu/kubepods/besteffort/podabc"
		memory  = "/sys/fs/cgroup/memory/kubepods/besteffort/podabc"
	)
	for name, test := range map[string]struct {
		has, loses []string
		want       time.Duration
	}{
		"its worker removes a slice":              {has: []string{dir, systemd}, loses: []string{systemd}},
		"or the cgroup of a Guaranteed pod":       {has: []string{dir, plain}, loses: []string{plain}},
		"or every cgroup of v1":                   {has: []string{dir, cpu, memory}, loses: []string{cpu, memory}},
		"one of those is not enough":              {has: []string{dir, cpu, memory}, loses: []string{cpu}, want: maxCleanup},
		"housekeeping comes first":                {has: []string{dir, plain}, loses: []string{dir, plain}, want: minCleanup},
		"it has no cgroups, and loses its folder": {has: []string{dir}, loses: []string{dir}, want: minCleanup},
		"it has no cgroups, and keeps its folder": {has: []string{dir}, want: maxCleanup},
	} {
		t.Run(name, func(t *testing.T) {
			host := Host{Root: t.TempDir()}
			for _, path := range test.has {
				if err := os.MkdirAll(host.path(path), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			synctest.Test(t, func(t *testing.T) {
				r := retirement{ending: map[string]*oldPod{}}
				stopped := r.note(host, map[string]cri.Health{bundle.APIServer: {OutdatedUID: "abc"}, bundle.Etcd: {Healthy: true}})
				old := r.ending[bundle.APIServer]
				// However long the next look takes to come, the kubelet's time counts from then.
				if time.Sleep(2 * maxCleanup); stopped || old.cleanedUp() {
					t.Fatal("the name is free while the pod runs")
				}
				began := time.Now()
				if !r.note(host, map[string]cri.Health{bundle.APIServer: {}}) || old.cleanedUp() {
					t.Fatal("the name is free before the kubelet has done anything")
				}
				for _, path := range test.loses {
					if err := os.Remove(host.path(path)); err != nil {
						t.Fatal(err)
					}
				}
				for !old.cleanedUp() {
					awaitCleanup(t.Context(), r.ending)
				}
				if took := time.Since(began); took < test.want || took > test.want+cleanupPoll {
					t.Errorf("the name was free after %s, want %s", took, test.want)
				}
				// The new manifest may be written already, and must not be taken back.
				if err := os.RemoveAll(host.path(dir)); err != nil || !old.cleanedUp() {
					t.Errorf("the name is taken again once the folder has gone (%v)", err)
				}
			})
		})
	}
}
