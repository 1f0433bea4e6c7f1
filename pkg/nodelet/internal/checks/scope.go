package checks

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Scope returns the checks that a host makes of the step from one bundle to the next, if they passed before.
func Scope(before, next *pb.Spec) (names []string) {
	if next.GetTrial() == nil {
		// No gate judges the host: it is going back, or catching up, or only applies the addons.
		if before.GetKubelet().GetRestartHash() != next.GetKubelet().GetRestartHash() {
			return []string{Pods}
		}
		if len(ChangedAddons(before, next)) > 0 && !dropsAddon(before, next) {
			return []string{Services, DNS}
		}
		return nil
	}
	names = []string{Leader, Lease, Node, KubeletAPI, Pods, Services}
	switchesNetworkOff := before.GetRequirements().GetNetworkProvider() != "" && next.GetRequirements().GetNetworkProvider() == ""
	if !switchesNetworkOff {
		names = append(names, DNS)
	}
	if ownAPIServer(before) == nil || ownAPIServer(next) == nil {
		return names
	}
	names = append(names, Admission)
	// A restart for new keys leaves the settings as they were, and this check may have to wait for an election.
	if settingsDiffer(before, next, bundle.ControllerManager) || settingsDiffer(before, next, bundle.Scheduler) {
		names = append(names, Workloads)
	}
	return names
}

// settingsDiffer reports whether a pod of the control plane has another manifest or other extra files.
func settingsDiffer(before, next *pb.Spec, name string) bool {
	settings := func(spec *pb.Spec) [][]byte {
		pod := staticPod(spec, name)
		all := [][]byte{bytes.ReplaceAll(pod.GetManifest(), []byte(pod.GetHash()), nil)}
		for _, file := range spec.GetFiles() {
			if path.Dir(file.GetPath()) == bundle.KubernetesDir+"/extra/"+name {
				all = append(all, file.GetContent())
			}
		}
		return all
	}
	return !slices.EqualFunc(settings(before), settings(next), bytes.Equal)
}

// mayEvict reports whether the kubelet's thresholds for eviction change, or the reserves that they are measured beside.
func mayEvict(before, next *pb.Kubelet) bool {
	thresholds := func(kubelet *pb.Kubelet) string {
		var settings struct{ EvictionHard, EvictionSoft, KubeReserved, SystemReserved map[string]string }
		// A config that does not parse stops the kubelet, which says why.
		_ = json.Unmarshal(kubelet.GetConfig(), &settings)
		flags := slices.DeleteFunc(slices.Clone(kubelet.GetArgs()), func(arg string) bool {
			return !strings.HasPrefix(arg, "--eviction-") && !strings.Contains(arg, "-reserved=")
		})
		return fmt.Sprint(settings, flags)
	}
	return before != nil && thresholds(before) != thresholds(next)
}

// ChangedAddons returns the addons whose objects an applier's next bundle adds or changes, apart from Eyewall's own bookkeeping.
func ChangedAddons(before, next *pb.Spec) (names []string) {
	for _, addon := range next.GetApplier().GetAddons() {
		same := slices.ContainsFunc(before.GetApplier().GetAddons(), func(old *pb.Addon) bool {
			return old.GetName() == addon.GetName() && old.GetKeep() == addon.GetKeep() &&
				slices.EqualFunc(old.GetObjects(), addon.GetObjects(), bytes.Equal)
		})
		owner, _, _ := strings.Cut(addon.GetName(), ".")
		if before.GetApplier() != nil && !same && owner != bundle.CoreAddon {
			names = append(names, addon.GetName())
		}
	}
	return names
}

// dropsAddon reports whether an addon goes. It may be what served DNS or Services, which the operator then means to lose.
func dropsAddon(before, next *pb.Spec) bool {
	return slices.ContainsFunc(before.GetApplier().GetAddons(), func(old *pb.Addon) bool {
		return !slices.ContainsFunc(next.GetApplier().GetAddons(), func(addon *pb.Addon) bool { return addon.GetName() == old.GetName() })
	})
}
