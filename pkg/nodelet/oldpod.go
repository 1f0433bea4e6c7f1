package nodelet

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// minCleanup is the period of the kubelet's relist, which its cleanup of a stopped pod waits for.
	minCleanup = time.Second
	// maxCleanup is for a pod whose directory stays.
	maxCleanup = 5 * time.Second
	// cleanupPoll can be short, since a turn only looks for a few paths.
	cleanupPoll = 20 * time.Millisecond
)

// oldPod is a version of a static pod whose name the kubelet has yet to free.
type oldPod struct {
	uid string
	// dir and cgroups are what the kubelet keeps for it. There may be no cgroups, as under another cgroupRoot.
	dir     string
	cgroups []string
	// stopped is when it was first seen not to run, and is zero while it does.
	stopped time.Time
	freed   bool
}

// findOldPod is for a pod that runs, or has just stopped.
func findOldPod(host Host, uid string) *oldPod {
	old := &oldPod{uid: uid, dir: host.path(bundle.KubeletDir + "/pods/" + uid)}
	// Cgroup v1 has a hierarchy for each controller, and a pod that is not Guaranteed lies beneath its class.
	for _, parent := range []string{"kubepods*", "kubepods*/*burstable*", "kubepods*/*besteffort*"} {
		for _, hierarchy := range []string{"", "*"} {
			found, _ := filepath.Glob(filepath.Join(host.path("/sys/fs/cgroup"), hierarchy, parent, "*pod"+uid+"*"))
			old.cgroups = append(old.cgroups, found...)
		}
	}
	return old
}

// cleanedUp reports whether the kubelet has freed the pod's name.
//
// It removes the pod's cgroups just before it does. Its housekeeping may get there first, while the name is still taken, but
// that removes the directory before the cgroups. Then, and where no cgroups were found, only time tells.
func (p *oldPod) cleanedUp() bool {
	if p.stopped.IsZero() {
		return false
	}
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	cgroupsGone := len(p.cgroups) > 0 && !slices.ContainsFunc(p.cgroups, exists)
	switch ended := time.Since(p.stopped); {
	case ended > maxCleanup:
		return true
	case exists(p.dir):
		p.freed = p.freed || cgroupsGone
		return p.freed
	default:
		return p.freed || ended > minCleanup
	}
}

// awaitCleanup gives the kubelet a moment to finish with pods that have stopped.
func awaitCleanup(ctx context.Context, pods map[string]*oldPod) {
	ctx, cancel := context.WithTimeout(ctx, minCleanup)
	defer cancel()
	for _, pod := range pods {
		for !pod.cleanedUp() {
			if !watch.Sleep(ctx, cleanupPoll) {
				return
			}
		}
	}
}
