package config

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func (w *warner) warnOfComponents() {
	cni, dns, settings := w.Components.CNI, w.Components.CoreDNS, w.Components.CoreDNSSettings
	w.warn(w.Network.Provider != NoNetwork && !cni.Enable && !cni.Keep && !w.installsMore(),
		"components.cni.enable: no Node becomes Ready without a pod network, and the file installs none; add one as an addon, or enable it")
	ownDNS := slices.ContainsFunc(w.kubeletLayers(), func(layer kubeletLayer) bool {
		return strings.Contains(string(layer.Config), `"clusterDNS"`) || commandLine(layer.ExtraArgs).has("cluster-dns")
	})
	w.warn(!w.adopted && !dns.Enable && !dns.Keep && !ownDNS && !w.installsMore(),
		"components.coredns.enable: pods will ask %v for every name, and the file installs nothing there; "+
			"install a replacement, set kubelet.config.clusterDNS, or enable it", w.Network.DNSIPs())
	tuned := settings.Replicas != 0 || len(settings.Forward)+len(settings.Zones) > 0 || settings.ExtraConfig != ""
	w.warn(!w.adopted && !dns.Enable && tuned,
		"components.coredns: its settings have no effect while it is disabled; enable it, or remove them")
	w.warn(dns.Enable && settings.Replicas == 1,
		"components.coredns.replicas: with one pod, the loss of its host stops all DNS; use 2 or more, or leave it out")
	w.warnOfKubeProxy()
	w.warnOfTunings()
}

func (w *warner) warnOfKubeProxy() {
	proxy := w.Components.KubeProxy
	if w.adopted && !proxy.Enable {
		return
	}
	w.warn(proxy.Enable && proxy.Mode == modeIPVS && w.Minor() >= ipvsDeprecatedMinor,
		"components.kubeProxy.mode: Kubernetes deprecates ipvs from 1.%d; move to nftables", ipvsDeprecatedMinor)
	w.warn(!proxy.Enable && !proxy.Keep && !w.runs(Cilium),
		"components.kubeProxy.enable: Services, cluster DNS among them, will not work without kube-proxy; install a replacement, or enable it")
	var fields map[string]json.RawMessage
	if json.Unmarshal(proxy.Config, &fields) != nil || len(fields) == 0 {
		return
	}
	if !proxy.Enable {
		w.warn(true, "components.kubeProxy.config: has no effect while kube-proxy is disabled; enable it, or remove the settings")
		return
	}
	// The mode ipvs also reads the section iptables.
	for _, section := range []string{modeIPVS, modeNFTables, modeIPTables} {
		w.warn(fields[section] != nil && section != proxy.Mode && (section != modeIPTables || proxy.Mode != modeIPVS),
			"components.kubeProxy.config.%s: has no effect, since the mode is %s; remove it, or set components.kubeProxy.mode", section, proxy.Mode)
	}
	var address string
	if json.Unmarshal(fields["metricsBindAddress"], &address) == nil {
		if bound, err := netip.ParseAddrPort(address); err == nil {
			address = bound.Addr().String()
		}
		w.warn(isOneHostsAddress(address),
			"components.kubeProxy.config.metricsBindAddress: every node gets it, and only one can have that address; use 0.0.0.0 or 127.0.0.1")
	}
}

func isOneHostsAddress(text string) bool {
	addr, err := netip.ParseAddr(text)
	return err == nil && !addr.IsLoopback() && !addr.IsUnspecified()
}

func (w *warner) warnOfTunings() {
	disabled := map[string]bool{
		coreDNSPath: !w.Components.CoreDNS.Enable, kubeProxyPath: !w.Components.KubeProxy.Enable, cniPath: !w.Components.CNI.Enable,
	}
	// Each is Eyewall's own request, which is what the program takes in an idle cluster.
	least := map[string][2]string{
		"apiServer": {"200m", "256Mi"}, "controllerManager": {"100m", "96Mi"}, "scheduler": {"50m", "48Mi"}, "etcd": {"100m", "128Mi"},
		coreDNSPath: {"50m", "70Mi"}, kubeProxyPath: {"25m", "32Mi"},
	}
	for _, section := range w.tunings() {
		limits, requests := section.Resources.Limits, section.Resources.Requests
		if disabled[section.path] {
			w.warn(len(limits)+len(requests)+len(section.Patches) > 0 && (!w.adopted || section.path == cniPath),
				"%s: its resources and patches have no effect while it is disabled; enable it, or remove them", section.path)
			continue
		}
		for i, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			limit, limited := limits[name]
			floor, err := resource.ParseQuantity(least[section.path][i])
			w.warn(limited && err == nil && limit.Cmp(floor) < 0,
				"%s.resources.limits.%s: %s is below the %s that Eyewall reserves for it in the smallest cluster; raise it, or remove it",
				section.path, name, &limit, &floor)
		}
		w.warn(requests.Cpu().CmpInt64(implausibleCores) >= 0,
			"%s.resources.requests.cpu: %s counts whole cores, so the pod may fit no host; for thousandths write %[2]sm",
			section.path, requests.Cpu())
	}
}

// implausibleCores is a request or a reservation that has probably lost its "m".
const implausibleCores = 50
