package takeover

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// pinningRecord is written beside the kubelet's checkpoints before each of our kubelets starts.
const pinningRecord = bundle.KubeletDir + "/eyewall-pinning.json"

// apiServerAndClients end before etcd, so that no request is left waiting on it.
var apiServerAndClients = []string{bundle.APIServer, bundle.ControllerManager, bundle.Scheduler}

// Order is what a host is to hand over.
type Order struct {
	Tool, Node string
	// ControlPlane is false for the kubelet alone.
	ControlPlane bool
	// Want is all that nodelet is about to write.
	Want files.Want
	// Credentials gives our kubelet the old one's identity, or is nil if no kubelet runs.
	Credentials *Credentials
}

// Take stops what the old tool runs of an order's parts, and makes way for the order's files. If the control plane has been
// taken and the order lacks it, it is given back. The caller then writes the files, and starts the kubelet.
func (t *Takeover) Take(ctx context.Context, order Order) error {
	j := &t.journal
	if j.Committed && j.Node != order.Node {
		if err := t.archive(); err != nil {
			return err
		}
	}
	if j.Kubelet.goingBack() {
		if err := t.GiveBack(ctx); err != nil {
			return err
		}
	}
	if j.ControlPlane.goingBack() || !order.ControlPlane && !j.Committed {
		if err := t.giveControlPlaneBack(ctx); err != nil {
			return err
		}
	}
	if err := t.takeKubelet(ctx, order); err != nil {
		return err
	}
	if order.ControlPlane {
		if err := t.takeControlPlane(ctx, order); err != nil {
			return err
		}
	}
	return t.recordWant(order.Want)
}

// archive makes way for the adoption of a host that has been adopted, reset and set up again.
func (t *Takeover) archive() error {
	t.beforeChange()
	if err := os.Rename(t.path(Dir), t.path(Dir+"-"+time.Now().UTC().Format("20060102T150405Z"))); err != nil {
		return fmt.Errorf("move the files of an earlier adoption away: %w", err)
	}
	t.journal = journal{}
	return disk.SyncDir(t.path(path.Dir(Dir)))
}

func (t *Takeover) takeKubelet(ctx context.Context, order Order) error {
	j := &t.journal
	if j.Kubelet == nil {
		j.Tool, j.Node, j.Kubelet = order.Tool, order.Node, &part{Step: taking, Units: t.kubeletUnits(ctx)}
		if err := t.save(); err != nil {
			return err
		}
	}
	p := j.Kubelet
	if err := t.fence(ctx, p, p.is(taking)); err != nil || p.is(taken) {
		return err
	}
	return inTurn(
		func() error { return t.Machine.NoOldKubelet(ctx) },
		func() error { return t.record(p, pinningRecord, false) },
		func() error { return t.keepCredentials(p, order.Credentials) },
		func() error { return t.advance(p, taken) },
	)
}

func (t *Takeover) takeControlPlane(ctx context.Context, order Order) error {
	j := &t.journal
	if j.ControlPlane == nil {
		p := &part{Step: taking}
		if j.Tool == adoption.Typhoon {
			p.Units = []unit{t.describeUnit(EtcdUnit)}
		}
		for _, manifest := range ReadManifests(t.Root) {
			if !manifest.OldControlPlane() {
				continue
			}
			if err := t.copyAside(manifest.Path); err != nil {
				return err
			}
			p.Entries = append(p.Entries, entry{Path: manifest.Path, Kind: copied, Pod: manifest.Pod.Name})
		}
		j.ControlPlane = p
		if err := t.save(); err != nil {
			return err
		}
	}
	p := j.ControlPlane
	if p.is(taken) {
		return t.fence(ctx, p, false)
	}
	end := func(pods ...string) error {
		t.Progress("stopping the old " + pods[0])
		for _, e := range p.Entries {
			if slices.Contains(pods, e.Pod) {
				if err := t.remove(e.Path); err != nil {
					return err
				}
			}
		}
		return t.Machine.EndPods(ctx, pods...)
	}
	return inTurn(
		// The volumes are recorded while they still have their owners.
		func() error { return t.recordWant(order.Want) },
		func() error { return end(apiServerAndClients...) },
		func() error { return end(bundle.Etcd) },
		func() error { return t.fence(ctx, p, true) },
		func() error { return t.Machine.NoEtcd(ctx) },
		func() error { return t.handOver(p, order.Want.Directories) },
		func() error { return t.advance(p, taken) },
	)
}

// recordWant records every path that nodelet is about to write. What a pod's user owns is the control plane's.
func (t *Takeover) recordWant(want files.Want) error {
	j := &t.journal
	count := func() int {
		if j.ControlPlane == nil {
			return len(j.Kubelet.Entries)
		}
		return len(j.Kubelet.Entries) + len(j.ControlPlane.Entries)
	}
	before := count()
	record := func(hostPath string, owner uint32, isDir bool) error {
		p := j.Kubelet
		if j.ControlPlane != nil && (owner != 0 || slices.ContainsFunc(controlPlane, func(pod string) bool {
			return hostPath == bundle.ManifestPath(pod)
		})) {
			p = j.ControlPlane
		}
		if within(hostPath, layout.NodeletDir) || isDir && files.IsSystemDirectory(hostPath) {
			return nil
		}
		return t.record(p, hostPath, isDir)
	}
	for _, d := range want.Directories {
		if err := record(d.GetPath(), d.GetOwner(), true); err != nil {
			return err
		}
	}
	for _, f := range want.Files {
		if err := record(f.GetPath(), f.GetOwner(), false); err != nil {
			return err
		}
	}
	if count() == before {
		return nil
	}
	return t.save()
}

// Lenient returns directories without the modes of root's own that exist. Typhoon's pods are not root, and read there.
func Lenient(root string, directories []*pb.Directory) []*pb.Directory {
	directories = slices.Clone(directories)
	for i, d := range directories {
		if _, err := os.Stat(path.Join(root, d.GetPath())); err == nil && d.GetOwner() == 0 {
			directories[i] = &pb.Directory{Path: d.GetPath(), Mounted: d.GetMounted(), Foreign: d.GetForeign()}
		}
	}
	return directories
}

// Commit ends the way back. Everything must have been taken.
func (t *Takeover) Commit() error {
	if t.journal.Committed {
		return nil
	}
	t.journal.Committed = true
	return t.save()
}
