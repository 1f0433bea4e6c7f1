package render

import (
	"errors"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// Cilium's own tools look for these names.
const (
	ciliumAgentName    = "cilium"
	ciliumOperatorName = "cilium-operator"
	ciliumConfigName   = "cilium-config"
)

const (
	ciliumConfigDir          = "/etc/cilium/config"
	ciliumAgentHealthPort    = 9879
	ciliumOperatorHealthPort = 9234
)

// cilium runs VXLAN on UDP 8472 between the pod subnets that the controller manager hands out. The
// operator registers the custom resources.
func cilium(t *Target) ([]runtime.Object, error) {
	settings, tuning := ciliumConfig(t.Configs.Addons), t.Configs.Addons.Components.CNITuning
	// The settings are patched first, since the pods roll with them.
	if err := patch(tuning, settings); err != nil {
		return nil, err
	}
	agent, operator := ciliumAgent(t, settings), ciliumOperator(t, settings)
	return append(ciliumRBAC(), settings, agent, operator), errors.Join(tune(tuning, agent), patch(tuning, operator))
}

func ciliumConfig(c *config.Cluster) *corev1.ConfigMap {
	v4, v6 := byFamily(c.Network.PodCIDR)
	data := map[string]string{
		"identity-allocation-mode": "crd",
		// Cilium's own allocator would not follow the cluster's pod range.
		"ipam":                      "kubernetes",
		"enable-ipv4":               strconv.FormatBool(v4.IsValid()),
		"enable-ipv6":               strconv.FormatBool(v6.IsValid()),
		"enable-ipv4-masquerade":    strconv.FormatBool(v4.IsValid()),
		"enable-ipv6-masquerade":    strconv.FormatBool(v6.IsValid()),
		"routing-mode":              "tunnel",
		"tunnel-protocol":           "vxlan",
		"kube-proxy-replacement":    strconv.FormatBool(!c.Components.KubeProxy.Enable),
		"cgroup-root":               "/run/cilium/cgroupv2",
		"write-cni-conf-when-ready": cniConfigs().MountPath + "/05-cilium.conflist",
		"cni-exclusive":             "true",
		"monitor-aggregation":       "medium",
		"external-envoy-proxy":      "false",
		"agent-health-port":         strconv.Itoa(ciliumAgentHealthPort),
		"operator-api-serve-addr":   hostPort{loopback, ciliumOperatorHealthPort}.String(),
		// With this off, neither the agent nor the operator needs to read Secrets.
		"enable-policy-secrets-sync": "false",
	}
	if !v4.IsValid() {
		data["underlay-protocol"] = "ipv6"
	}
	if c.Network.MTU != 0 {
		// This is the MTU of the path between hosts. The agent takes the tunnel's headers off it.
		data["mtu"] = strconv.Itoa(c.Network.MTU)
	}
	return configMap(ciliumConfigName, data)
}

func ciliumEnv(t *Target) []corev1.EnvVar {
	return append(serverEnv(t), fieldEnv("K8S_NODE_NAME", "spec.nodeName"), fieldEnv("CILIUM_K8S_NAMESPACE", "metadata.namespace"))
}

func ciliumAgent(t *Target, settings *corev1.ConfigMap) *appsv1.DaemonSet {
	c := t.Configs.Addons
	// The agent mounts the BPF file system if the host has not, and its maps must outlive the pod.
	bpf := hostMount("bpf", "/sys/fs/bpf", corev1.HostPathDirectoryOrCreate)
	bpf.MountPropagation = new(corev1.MountPropagationBidirectional)
	namespaces := hostMount("netns", "/var/run/netns", corev1.HostPathDirectoryOrCreate).at("/var/run/cilium/netns")
	namespaces.MountPropagation = new(corev1.MountPropagationHostToContainer)
	mounts := []mount{
		configMapMount(ciliumConfigName, ciliumConfigDir),
		hostMount("state", "/var/run/cilium", corev1.HostPathDirectoryOrCreate),
		namespaces, bpf, cniConfigs(), kernelModules(), xtablesLock(),
	}
	plugins, sysctls := cniPlugins(), hostMount("sysctls", "/run/sysctl.d", corev1.HostPathDirectoryOrCreate)

	healthHost := loopback
	if v4, _ := byFamily(c.Network.PodCIDR); !v4.IsValid() {
		healthHost = "::1"
	}
	ready := httpGet(corev1.URISchemeHTTP, healthHost, ciliumAgentHealthPort, "/healthz")
	ready.HTTPGet.HTTPHeaders = []corev1.HTTPHeader{{Name: "brief", Value: "true"}}
	// An outage of the apiserver is no reason to restart every agent.
	alive := *ready.DeepCopy()
	alive.HTTPGet.HTTPHeaders = append(alive.HTTPGet.HTTPHeaders, corev1.HTTPHeader{Name: "require-k8s-connectivity", Value: "false"})

	agentImage := image(c, ciliumAgentImage)
	return nodeDaemon(c, ciliumAgentName, settings, corev1.PodSpec{
		Volumes: append(volumes(mounts...), volumes(plugins, sysctls)...),
		InitContainers: []corev1.Container{
			installer("install-plugin", agentImage, []mount{plugins}, "/install-plugin.sh"),
			// systemd turns reverse path filtering on for each new interface, which drops Cilium's traffic.
			installer("install-sysctls", agentImage, []mount{sysctls}, "sh", "-c",
				`printf -- '-net.ipv4.conf.%s.rp_filter = 0\n' 'lxc*' 'cilium_*' > `+sysctls.MountPath+"/99-zzz-cilium.conf"),
		},
		Containers: []corev1.Container{{
			Name:      "cilium-agent",
			Image:     agentImage,
			Command:   []string{"cilium-agent", "--config-dir=" + ciliumConfigDir},
			Env:       ciliumEnv(t),
			Resources: requests("100m", "200Mi"),
			// Only a privileged container may share mounts with the host and see its root cgroup, to
			// which the Service load balancer attaches.
			SecurityContext:          &corev1.SecurityContext{Privileged: new(true)},
			StartupProbe:             startupProbe(ready),
			LivenessProbe:            livenessProbe(alive),
			ReadinessProbe:           readinessProbe(c, ready),
			VolumeMounts:             volumeMounts(mounts...),
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
	})
}

// ciliumOperator has to run before any node is ready, because the agents wait for it.
func ciliumOperator(t *Target, settings *corev1.ConfigMap) *appsv1.Deployment {
	c := t.Configs.Addons
	files := configMapMount(ciliumConfigName, ciliumConfigDir)
	alive := httpGet(corev1.URISchemeHTTP, loopback, ciliumOperatorHealthPort, "/healthz")
	security := confined()
	// Its debugging agent and its shell keep sockets in the container's root.
	security.ReadOnlyRootFilesystem = nil
	template := podTemplate(ciliumOperatorName, settings, corev1.PodSpec{
		ServiceAccountName: ciliumOperatorName,
		HostNetwork:        true,
		PriorityClassName:  clusterCritical,
		SecurityContext:    defaultSeccomp(),
		Affinity:           preferControllers(ciliumOperatorName),
		Tolerations:        systemTolerations(c, "node.cilium.io/agent-not-ready"),
		Volumes:            volumes(files),
		Containers: []corev1.Container{{
			Name:    ciliumOperatorName,
			Image:   image(c, ciliumOperatorImage),
			Command: []string{"cilium-operator-generic", "--config-dir=" + ciliumConfigDir},
			Env:     ciliumEnv(t),
			// On the host's network, a listed port keeps the scheduler from putting two replicas on one node.
			Ports:                    []corev1.ContainerPort{tcpPort("health", ciliumOperatorHealthPort)},
			Resources:                requests("25m", "64Mi"),
			SecurityContext:          security,
			StartupProbe:             startupProbe(alive),
			LivenessProbe:            livenessProbe(alive),
			VolumeMounts:             volumeMounts(files),
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
	})
	// `cilium status` finds the operator's pods by this label.
	template.Labels["io.cilium/app"] = "operator"
	return deployment(ciliumOperatorName, min(2, len(t.Controllers)), template)
}
