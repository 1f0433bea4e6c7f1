package render

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// podNetwork renders the provider's objects. The routed network needs none.
func podNetwork(t *Target) ([]runtime.Object, error) {
	switch t.Configs.Addons.Network.Provider {
	case config.Flannel:
		return flannel(t)
	case config.Cilium:
		return cilium(t)
	default:
		return nil, nil
	}
}

// byFamily returns the range of each family. One that the cluster does not have is not valid.
func byFamily(ranges config.Prefixes) (v4, v6 netip.Prefix) {
	for _, prefix := range ranges {
		if prefix.Addr().Is4() {
			v4 = prefix
		} else {
			v6 = prefix
		}
	}
	return v4, v6
}

// Providers' images expect the host's CNI directories beneath /host.
func cniPlugins() mount {
	return hostMount("cni-plugins", "/opt/cni/bin", corev1.HostPathDirectoryOrCreate).at("/host/opt/cni/bin")
}

func cniConfigs() mount {
	return hostMount("cni-configs", bundle.CNIConfigDir, corev1.HostPathDirectoryOrCreate).at("/host" + bundle.CNIConfigDir)
}

// hostWriter is for a container that writes to the host's own directories, which SELinux allows
// only to the super-privileged type.
func hostWriter(capabilities ...corev1.Capability) *corev1.SecurityContext {
	context := confined(capabilities...)
	context.SELinuxOptions = &corev1.SELinuxOptions{Type: "spc_t", Level: "s0"}
	return context
}

// installer is an init container that puts files on the host.
func installer(name, image string, mounts []mount, command ...string) corev1.Container {
	return corev1.Container{
		Name:    name,
		Image:   image,
		Command: command,
		// A plugin directory that was unpacked from a release archive often does not belong to root.
		SecurityContext:          hostWriter("DAC_OVERRIDE"),
		VolumeMounts:             volumeMounts(mounts...),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}
