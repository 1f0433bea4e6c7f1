package nodelet

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/takeover"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// adoptingPath names the tool that set the host up, until its adoption has ended. A host that was away throughout
// gets an ordinary bundle, and has only this to tell it that something runs there already.
const adoptingPath = stateDir + "/adopting"

// stageBefore reports whether a bundle is of an adoption that has yet to reach a stage.
func stageBefore(spec *pb.Spec, stage pb.AdoptionStage) bool {
	return adoption.Before(spec.GetAdoption().GetStage(), stage)
}

// watches reports whether a bundle leaves the whole host to the old tool.
func watches(spec *pb.Spec) bool { return stageBefore(spec, adoption.Kubelets) }

func (h Host) markedTool() string {
	tool, _ := os.ReadFile(h.path(adoptingPath))
	return strings.TrimSpace(string(tool))
}

// oldTool names the tool that the host is being taken from under a bundle, which may be nil, or returns "".
func (h Host) oldTool(spec *pb.Spec) string {
	if marked := h.markedTool(); marked != "" || stageBefore(spec, adoption.Addons) {
		return cmp.Or(spec.GetAdoption().GetTool(), marked)
	}
	return ""
}

// canGoBack reports whether the host is being adopted, and has yet to pass the point of no return.
func (h Host) canGoBack(nodeID string) bool {
	t, err := takeover.Open(h.Root, nil, nil)
	return h.markedTool() != "" && (err != nil || !t.Committed(nodeID))
}

// runsOldKubelet reports whether the host's pods are not nodelet's to stop.
func (h Host) runsOldKubelet() bool {
	t, err := takeover.Open(h.Root, nil, nil)
	return h.markedTool() != "" && (err != nil || !t.HasKubelet())
}

func (h Host) unmark() error {
	if err := os.Remove(h.path(adoptingPath)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return disk.SyncDir(h.path(stateDir))
}

// keepPrivate writes one of nodelet's own files, unless it is right already.
func (h Host) keepPrivate(hostPath string, content []byte) error {
	if found, err := os.ReadFile(h.path(hostPath)); err == nil && bytes.Equal(found, content) {
		return nil
	}
	return disk.WritePrivate(h.path(hostPath), content)
}

// refuseAdoption keeps a bundle from a backup that was taken during an adoption from stopping what is Eyewall's for good.
func (a *agent) refuseAdoption(spec *pb.Spec) error {
	if !stageBefore(spec, adoption.Addons) {
		return nil
	}
	if !a.Kubelet && filepath.Clean(a.Root) == "/" {
		return errors.New("with --kubelet=false nodelet cannot take this host over; run it without that flag")
	}
	t, err := takeover.Open(a.Root, nil, nil)
	if err != nil {
		return err
	}
	if _, err := os.Stat(a.path(inventoryPath)); t.Committed(a.self.ID) || err == nil && a.markedTool() == "" {
		return fmt.Errorf("the bundle would leave this host to %s, and it is Eyewall's for good; finish with `ctl adopt`",
			spec.GetAdoption().GetTool())
	}
	return nil
}

// vetAdoption fails, while the old tool still runs everything, if our kubelet could not take its place.
func (a *agent) vetAdoption(ctx context.Context, held *desiredState) error {
	tool := a.oldTool(held.spec)
	if tool == "" || watches(held.spec) || !stageBefore(held.spec, adoption.Addons) {
		return nil
	}
	t, err := takeover.Open(a.Root, nil, nil)
	if err != nil || t.Reversible() {
		return err
	}
	if obstacles := a.survey(held.spec, tool, takeover.FindKubelet()).Obstacles(ctx); len(obstacles) > 0 {
		return errors.New(strings.Join(obstacles, ". "))
	}
	id, err := takeover.ReadIdentity(a.Root, takeover.KubeconfigOf(tool))
	if err == nil && !usable(id.Leaf, held.spec.GetKubelet(), a.link.State.Get().Now()) {
		return errors.New("the kubelet's client certificate is not from the cluster's CA, or has expired; have it renewed first")
	}
	return err
}

// openTakeover stores the bundle first, so that a host which boots in the middle knows which way it was going.
func (a *agent) openTakeover(held *desiredState, tool string, before outcome) (*takeover.Takeover, error) {
	if err := a.keepPrivate(adoptingPath, []byte(tool+"\n")); err != nil {
		return nil, err
	}
	if err := errors.Join(a.keepPrivate(credentialsPath, a.link.Wallet.Credentials().Marshal()),
		a.keepPrivate(cachePath, held.encoded)); err != nil {
		return nil, err
	}
	hands := &handover{Host: a.Host, name: a.self.Name, tree: a.tree, machine: a.machine, runtime: a.runtime()}
	if a.machine != nil {
		hands.prober = a.prober(tool)
	}
	return takeover.Open(a.Root, hands, func(step string) {
		a.log.Info(step)
		if before.err == nil {
			before.retiring = step
			a.outcome.Set(before)
		}
	})
}

// applyWatching changes nothing but nodelet's own files, unless there is something to give back.
func (a *agent) applyWatching(ctx context.Context, held *desiredState, tool string, before outcome) outcome {
	after := before
	after.retiring = ""
	var runtimeErr error
	if a.machine != nil {
		runtimeErr = a.machine.dial(ctx, held.spec)
	}
	t, err := a.openTakeover(held, tool, before)
	if err == nil {
		if t.TouchedControlPlane() {
			defer a.standIn(ctx, held.spec, tool)()
		}
		err = t.GiveBack(ctx)
	}
	if after.err = cmp.Or(err, runtimeErr); after.err != nil {
		return after
	}
	if a.machine != nil {
		a.machine.started.Set(nil)
	}
	after.written, after.withheld, after.kubeletHash, after.resolverFault = held, nil, "", ""
	after.err = a.syncRegistries(ctx, held, &after)
	return after
}

// takeOver makes way for want. factsErr says why our kubelet could not be started now.
func (a *agent) takeOver(ctx context.Context, held *desiredState, tool string, want *files.Want, before outcome, factsErr error) error {
	t, err := a.openTakeover(held, tool, before)
	if err != nil {
		return err
	}
	spec := held.spec
	order := takeover.Order{
		Tool: tool, Node: a.self.ID,
		ControlPlane: !stageBefore(spec, adoption.ControlPlane) && staticPodOf(spec, bundle.Etcd) != nil,
	}
	if a.machine != nil {
		if !t.HasKubelet() || t.HasControlPlane() != order.ControlPlane {
			// Nothing is stopped until its successor can start.
			if err := cmp.Or(factsErr, a.machine.findBinary(ctx, spec.GetKubelet())); err != nil {
				return err
			}
		}
		order.Credentials = &takeover.Credentials{OldKubeconfig: takeover.KubeconfigOf(tool)}
		order.Credentials.Kubeconfig, err = kubeconfig.Config{
			Cluster: a.link.Wallet.Credentials().Cluster, User: bundle.Kubelet, Server: spec.GetKubelet().GetServer(),
			CAFile: render.CAFile, CertificateFile: bundle.KubeletClientCertificate,
		}.YAML()
		if err != nil {
			return err
		}
	}
	if stageBefore(spec, adoption.Addons) {
		want.Directories = takeover.Lenient(a.Root, want.Directories)
	} else if _, err := takeover.ReadIdentity(a.Root, takeover.KubeconfigOf(tool)); err != nil {
		// The host is catching up, and its kubelet can ask for a new certificate.
		order.Credentials = nil
	}
	if order.ControlPlane && !t.HasControlPlane() || !order.ControlPlane && t.TouchedControlPlane() {
		defer a.standIn(ctx, spec, tool)()
	}
	order.Want = *want
	if err := t.Take(ctx, order); err != nil || stageBefore(spec, adoption.Addons) {
		return err
	}
	return t.Commit()
}

// endAdoption sets the old tool's remaining files aside, once the host matches an ordinary bundle.
func (a *agent) endAdoption(ctx context.Context, spec *pb.Spec) error {
	t, err := takeover.Open(a.Root, nil, nil)
	if err != nil {
		return err
	}
	var mounts []string
	if a.machine != nil {
		if mounts, err = a.runtime().HostMounts(ctx, func(namespace, pod string) bool {
			return slices.ContainsFunc(spec.GetStaticPods(), func(ours *pb.StaticPod) bool {
				return ours.GetNamespace() == namespace && ours.GetPodName()+"-"+a.self.Name == pod
			})
		}); err != nil {
			return err
		}
	}
	settings := string(spec.GetKubelet().GetConfig()) + strings.Join(spec.GetKubelet().GetArgs(), " ")
	kept, err := t.Finish(func(path string) bool { return takeover.Mounted(path, mounts) || strings.Contains(settings, path) })
	if err != nil {
		return fmt.Errorf("set the old tool's files aside: %w", err)
	}
	a.log.Info("the host is adopted", "old_files", takeover.Dir, "left_in_use", kept)
	return a.unmark()
}

// endTakeover is for a host that leaves Eyewall, and for the holder of the lock. Before the point of no return the host goes
// back to the old tool. It reports whether the host is the old tool's, so that nothing more may be stopped or removed.
func (h Host) endTakeover(ctx context.Context, progress func(string)) (theirs bool, err error) {
	hands := &handover{Host: h}
	t, err := takeover.Open(h.Root, hands, progress)
	if err != nil {
		return false, err
	}
	if !t.Reversible() {
		if _, err := os.Stat(h.path(inventoryPath)); err != nil || !t.HasKubelet() {
			return h.markedTool() != "", nil //nolint:nilerr // Nothing has been taken.
		}
		// What follows would delete some of the old tool's files.
		_, err := t.Finish(func(string) bool { return false })
		return false, err
	}
	release, err := hands.open(ctx, t)
	if err != nil {
		return true, err
	}
	defer release()
	if err := t.GiveBack(ctx); err != nil {
		return true, fmt.Errorf("give the host back to %s: %w", t.Tool(), err)
	}
	progress("gave the host back to the tool that set it up")
	return true, nil
}
