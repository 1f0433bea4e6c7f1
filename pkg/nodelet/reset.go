package nodelet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	"github.com/eyewall-k8s/eyewall/pkg/host/leftovers"
	"github.com/eyewall-k8s/eyewall/pkg/host/routed"
	"github.com/eyewall-k8s/eyewall/pkg/host/vip"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/registries"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/rehearsal"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/takeover"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Reset stops the host's kubelet and pods, and removes what nodelet wrote and what the pod network and kube-proxy left.
// etcd's data is moved aside, never deleted. A host whose adoption can still be undone goes back to its old tool instead.
func Reset(ctx context.Context, host Host, progress func(step string)) error {
	// First, or it would start the pods again.
	if stopped, err := StopKubelet(ctx, host); err != nil {
		return err
	} else if stopped {
		progress("stopped the kubelet")
	}
	if _, err := os.Stat(host.path(stateDir)); os.IsNotExist(err) {
		// A takeover's journal outlasts that directory.
		if t, err := takeover.Open(host.Root, nil, nil); err != nil || !t.Reversible() {
			progress("nodelet has written nothing on this host")
			return err
		}
	}
	lock, err := host.lock()
	if err != nil {
		return err
	}
	defer lock.Close()

	if theirs, err := host.endTakeover(ctx, progress); err != nil {
		return err
	} else if theirs {
		progress("the host's kubelet, pods and data are not Eyewall's, and stay")
		if err := registries.Remove(host.Root); err != nil {
			return err
		}
		return os.RemoveAll(host.path(stateDir))
	}
	// With no inventory nodelet never ran here, so the pods, routes and data are somebody else's.
	if _, err := os.Stat(host.path(inventoryPath)); err == nil {
		if err := host.undo(ctx, progress); err != nil {
			return err
		}
	}
	return os.RemoveAll(host.path(stateDir))
}

func (h Host) undo(ctx context.Context, progress func(step string)) error {
	if h.whole() {
		if err := h.removePods(ctx, progress); err != nil {
			return err
		}
		if err := h.removeNetworks(progress); err != nil {
			return err
		}
	}

	member := filepath.Join(h.path(bundle.EtcdDataDir), "member")
	if _, err := os.Stat(member); err == nil {
		aside := member + ".reset-" + time.Now().UTC().Format("20060102T150405Z")
		if err := os.Rename(member, aside); err != nil {
			return fmt.Errorf("move etcd's data aside: %w", err)
		}
		progress("moved etcd's data to " + aside)
	}
	// The kubelet would go on using credentials of the old cluster. The rest of its directory may hold mounted volumes.
	certificates := filepath.Dir(h.path(bundle.KubeletClientCertificate))
	if err := errors.Join(os.RemoveAll(h.path(bundle.KubeletKubeconfig)), os.RemoveAll(certificates)); err != nil {
		return err
	}

	if err := errors.Join(registries.Remove(h.Root), rehearsal.RemoveFiles(h.Root)); err != nil {
		return err
	}
	tree, err := files.Open(h.Root, inventoryPath)
	if err != nil {
		return err
	}
	defer tree.Close()
	removed, err := tree.RemoveAll()
	progress(fmt.Sprintf("removed %d files and directories", len(removed)))
	return err
}

// removeNetworks comes after the pods, which would put it all back.
func (h Host) removeNetworks(progress func(step string)) error {
	// An older nodelet kept no record, so its last bundle counts too, if that can be read.
	var last *pb.Spec
	if _, self, err := h.credentials(); err == nil {
		if held, err := h.readCache(self.ID); err == nil {
			last = held.spec
		}
	}
	makers, _, err := h.makers(last)
	err = errors.Join(err, routed.Remove(), routed.RemoveBridge(), leftovers.Remove(h.Root, bundle.Kubelet))
	err = errors.Join(err, vip.Remove(last.GetVirtualIp().GetAddress()))
	for _, maker := range makers {
		progress("removing what " + maker + " left")
		err = errors.Join(err, leftovers.Remove(h.Root, maker))
	}
	if err != nil {
		return fmt.Errorf("%w; mend that and run `nodelet reset` again", err)
	}
	return nil
}

func (h Host) removePods(ctx context.Context, progress func(step string)) error {
	runtime, err := cri.Dial(ctx, h.Root, h.CRISocket)
	if err != nil {
		return fmt.Errorf("%w; or add --kubelet=false to leave the pods and routes as they are", err)
	}
	defer runtime.Close()
	progress("stopping the pods")
	return runtime.RemovePods(ctx)
}
