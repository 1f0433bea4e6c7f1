package render

import (
	"encoding/json"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
)

const (
	flannelName = "flannel"
	// flannelHealthPort is on the host's loopback, next to the ports of Kubernetes' own node components.
	flannelHealthPort = 10267
)

// flannelNewSubnet lets the bridge take another subnet, as a removed host gets when it joins again with no reset.
const flannelNewSubnet difference = 3

// flannelConflist hands each pod to the bridge plugin, and serves hostPort.
const flannelConflist = `{
  "cniVersion": "0.4.0",
  "name": "flannel",
  "plugins": [
    {"type": "flannel", "delegate": {"hairpinMode": true, "isDefaultGateway": true}},
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
`

// flannelNetwork is flanneld's net-conf.json.
type flannelNetwork struct {
	EnableIPv4  bool
	Network     netip.Prefix `json:",omitzero"`
	EnableIPv6  bool
	IPv6Network netip.Prefix `json:",omitzero"`
	Backend     struct {
		Type string
		// MTU is that of the path between hosts. flanneld takes the tunnel's headers off it.
		MTU int `json:",omitempty"`
	}
}

// flannel runs VXLAN on UDP 8472 between the pod subnets that the controller manager hands out.
func flannel(t *Target) ([]runtime.Object, error) {
	c := t.Configs.Addons
	v4, v6 := byFamily(c.Network.PodCIDR)
	network := flannelNetwork{EnableIPv4: v4.IsValid(), Network: v4, EnableIPv6: v6.IsValid(), IPv6Network: v6}
	network.Backend.Type, network.Backend.MTU = "vxlan", c.Network.MTU
	netConf, err := json.MarshalIndent(network, "", "  ")
	if err != nil {
		return nil, err
	}
	conflist := flannelConflist
	if !lacks(c, flannelNewSubnet) {
		conflist = strings.Replace(conflist, `"hairpinMode"`, `"forceAddress": true, "hairpinMode"`, 1)
	}
	settings := configMap(flannelName, map[string]string{"net-conf.json": string(netConf) + "\n", "flannel.conflist": conflist})

	files, plugins, configs, lock := configMapMount(flannelName, "/etc/kube-flannel"), cniPlugins(), cniConfigs(), xtablesLock()
	// flanneld leaves the node's subnet here for the CNI plugin.
	state := hostMount("state", "/run/flannel", corev1.HostPathDirectoryOrCreate)
	security := hostWriter("NET_ADMIN", "NET_RAW")
	// The image picks its iptables backend on first use, by changing links in its own root.
	security.ReadOnlyRootFilesystem = nil
	alive := httpGet(corev1.URISchemeHTTP, loopback, flannelHealthPort, "/healthz")
	pluginImage := image(c, flannelCNIImage)
	pod := corev1.PodSpec{
		Volumes: volumes(files, plugins, configs, state, lock),
		InitContainers: []corev1.Container{
			installer("install-plugin", pluginImage, []mount{plugins}, "cp", "-f", "/flannel", plugins.MountPath+"/flannel"),
			installer("install-config", pluginImage, []mount{files, configs},
				"cp", "-f", files.MountPath+"/flannel.conflist", configs.MountPath+"/10-flannel.conflist"),
		},
		Containers: []corev1.Container{{
			Name:  flannelName,
			Image: image(c, flannelImage),
			Command: []string{
				"/opt/bin/flanneld",
				"--kube-subnet-mgr",
				"--ip-masq",
				// The default is the interface of the default route, which need not hold the node's address.
				"--iface=$(NODE_IP)",
				"--healthz-ip=" + loopback,
				"--healthz-port=" + strconv.Itoa(flannelHealthPort),
			},
			Env: append(serverEnv(t),
				fieldEnv("NODE_IP", "status.hostIP"),
				fieldEnv("POD_NAME", "metadata.name"),
				fieldEnv("POD_NAMESPACE", "metadata.namespace"),
			),
			Resources:                requests("50m", "50Mi"),
			SecurityContext:          security,
			StartupProbe:             startupProbe(alive),
			LivenessProbe:            livenessProbe(alive),
			VolumeMounts:             volumeMounts(files, state, lock),
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
	}
	flanneld := &pod.Containers[0]
	if !lacks(c, flannelReadiness) {
		flanneld.ReadinessProbe = readinessProbe(c, httpGet(corev1.URISchemeHTTP, loopback, flannelHealthPort, flannelReadyPath(flanneld.Image)))
	}
	if !lacks(c, primaryFamilyFirst) && v4.IsValid() && c.Network.PodCIDR[0] == v6 {
		// With both families, flanneld finds an interface by an IPv6 address only if it is given this way.
		flanneld.Command = append(flanneld.Command, "--public-ipv6=$(NODE_IP)")
	}
	objects := identity(flannelName,
		allow(corev1.GroupName, []string{"pods"}, "get"),
		allow(corev1.GroupName, []string{"nodes"}, "get", "list", "watch"),
		allow(corev1.GroupName, []string{"nodes/status"}, "patch"),
	)
	daemon := nodeDaemon(c, flannelName, settings, pod)
	return append(objects, settings, daemon), tune(c.Components.CNITuning, daemon)
}

// flannelReadyPath is /readyz, which passes once the subnet and the rules are written, for an image whose tag
// says that it has that. An older flanneld answers only that it runs.
func flannelReadyPath(image string) string {
	name, _, _ := strings.Cut(image, "@")
	if tag, err := version.ParseSemantic(name[strings.LastIndex(name, ":")+1:]); err == nil && tag.AtLeast(version.MustParse("0.28.9")) {
		return "/readyz"
	}
	return "/healthz"
}
