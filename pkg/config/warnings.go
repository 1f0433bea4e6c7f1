package config

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Warnings returns what is valid but probably not meant, each as "field: problem; fix".
func (c *Cluster) Warnings() []string {
	var warnings []string
	warn := func(when bool, format string, args ...any) {
		if when {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	api, proxy := c.APIServer, c.Components.KubeProxy
	cilium := c.Network.Provider == Cilium && c.Components.CNI.Enable

	warn(c.Minor() > newestMinor,
		"kubernetesVersion: %s is newer than 1.%d, the newest that this release of Eyewall knows, and gets that version's flags; "+
			"try it on a spare cluster first",
		c.KubernetesVersion, newestMinor)
	warn(proxy.Enable && proxy.Mode == modeIPVS && c.Minor() >= ipvsDeprecatedMinor,
		"components.kubeProxy.mode: Kubernetes deprecates ipvs from 1.%d; move to nftables", ipvsDeprecatedMinor)
	warn(!proxy.Enable && !proxy.Keep && !cilium,
		"components.kubeProxy.enable: Services, cluster DNS among them, will not work without kube-proxy; install a replacement, or enable it")
	warn(len(api.Hosts) == 0 && !api.UsesLocalProxy(),
		"apiServer.localProxy: with no local proxy and no hosts, every node depends on one controller; "+
			"enable it, or list a load balancer in apiServer.hosts")
	warn(len(api.Hosts) == 0 && api.ExternalPort != defaults().APIServer.ExternalPort,
		"apiServer.externalPort: %d is the port of a load balancer, but apiServer.hosts is empty; list the load balancer there", api.ExternalPort)
	warn(strings.HasPrefix(c.Kubelet.DownloadURL, "http:"),
		"kubelet.downloadURL: hosts will run as root what they fetch over plain http; use https")
	warn(c.Kubelet.DownloadURL != "" && !strings.Contains(c.Kubelet.DownloadURL, "{version}"),
		"kubelet.downloadURL: without {version} the kubelet cannot follow kubernetesVersion; add it")
	warn(c.Certificates.Lifetime.Std() < 20*time.Minute,
		"certificates.lifetime: Kubernetes' own clients take up to five minutes to use a renewed certificate, "+
			"so with %s they will be refused at times; use 20m or more", c.Certificates.Lifetime)
	warn(c.MaxNodes() < 16,
		"network.podCIDR: %s has room for only %d node(s) and cannot change later; use a larger range if the cluster may grow",
		c.Network.PodCIDR, c.MaxNodes())

	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"} {
		tag := tagOf(c.Images.Overrides[name])
		warn(versionPattern.MatchString(tag) && tag != c.KubernetesVersion,
			"images.overrides.%s: its tag %s differs from kubernetesVersion %s; update or remove the override", name, tag, c.KubernetesVersion)
	}
	for _, r := range c.Registries {
		warn(r.Password != strings.TrimSpace(r.Password),
			"registries.%s.password: begins or ends with white space, which hosts will send as part of it; remove that unless it belongs", r.Name)
	}
	daemons := strings.Join(c.systemDaemonSets(), " and ")
	for _, pool := range c.NodePools {
		for _, taint := range pool.Taints {
			warn(daemons != "" && !c.daemonSetsTolerate(taint),
				"nodePools.%s.taints: %s keeps %s off this pool's nodes; add %[2]s to daemonSetTolerations", pool.Name, taint.Key, daemons)
		}
	}
	return warnings
}

// systemDaemonSets names what runs on every node with the tolerations of daemonSetTolerations.
func (c *Cluster) systemDaemonSets() []string {
	var names []string
	if p := c.Network.Provider; c.Components.CNI.Enable && (p == Flannel || p == Cilium) {
		names = append(names, "the CNI ("+string(p)+")")
	}
	if c.Components.KubeProxy.Enable {
		names = append(names, "kube-proxy")
	}
	for _, addon := range c.Addons {
		if addon.Enable && addon.SystemTolerations {
			names = append(names, "addon "+addon.Name)
		}
	}
	return names
}

func (c *Cluster) daemonSetsTolerate(taint Taint) bool {
	return taint.Effect == "PreferNoSchedule" || slices.Contains(c.SystemTaints(), taint.Key) ||
		slices.Contains(c.DaemonSetTolerations, taint.Key)
}
