package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
	"github.com/eyewall-k8s/eyewall/pkg/internal/scope"
)

// hostPort is a TCP port that something of Eyewall's listens on.
type hostPort struct {
	number int
	owner  string
}

// hostPorts returns those of the hosts in any of the pools, or in every pool if there are none.
func (c *Cluster) hostPorts(pools ...string) []hostPort {
	var ports []hostPort
	if sharePool(pools, []string{ControllerPool}) {
		ports = []hostPort{
			{bundle.APIServerPort, "the apiserver"}, {bundle.EtcdClientPort, "etcd"}, {bundle.EtcdPeerPort, "etcd"},
			{bundle.EtcdMetricsPort, "etcd"}, {bundle.ControllerManagerPort, "the controller manager"}, {bundle.SchedulerPort, "the scheduler"},
		}
		if _, digits, err := net.SplitHostPort(c.Etcd.MetricsAddress); err == nil {
			number, _ := strconv.Atoi(digits) // The rules have checked it.
			ports = append(ports, hostPort{number, "etcd"})
		}
	}
	ports = append(ports, hostPort{bundle.KubeletPort, "the kubelet"}, hostPort{bundle.KubeletHealthPort, "the kubelet"})
	if c.APIServer.UsesLocalProxy() {
		ports = append(ports, hostPort{bundle.ProxyPort, "nodelet"})
	}
	if c.Components.KubeProxy.Enable {
		ports = append(ports, hostPort{bundle.KubeProxyHealthPort, "kube-proxy"}, hostPort{bundle.KubeProxyMetricsPort, "kube-proxy"})
	}
	return ports
}

func (w *warner) warnOfStaticPods() {
	taken := map[string][]placedPod{}
	for _, s := range w.StaticPods {
		pod, err := s.Pod()
		if err != nil {
			continue
		}
		ours := w.hostPorts(s.Pools...)
		for _, container := range pod.Spec.Containers {
			for _, port := range container.Ports {
				number, protocol := int(port.HostPort), cmp.Or(port.Protocol, corev1.ProtocolTCP)
				if pod.Spec.HostNetwork {
					number = int(port.ContainerPort)
				}
				if number == 0 {
					continue
				}
				const clash = "staticPods.%s: its port %d is also that of %s, on the same hosts; choose another"
				if i := slices.IndexFunc(ours, func(p hostPort) bool { return p.number == number }); i >= 0 && protocol == corev1.ProtocolTCP {
					w.warn(true, clash, s.Name, number, ours[i].owner)
				}
				key := fmt.Sprint(port.HostIP, "/", number, "/", protocol)
				if i := slices.IndexFunc(taken[key], func(other placedPod) bool { return sharePool(other.pools, s.Pools) }); i >= 0 {
					w.warn(true, clash, s.Name, number, "the static pod "+taken[key][i].item)
				}
				taken[key] = append(taken[key], placedPod{s.Name, s.Pools})
			}
		}
	}
}

func (w *warner) warnOfAddons() {
	// provided maps a namespace, or the group of a custom resource, to the disabled addon that would make it.
	provided, used := map[string]string{}, map[string]string{}
	made := map[string]bool{}
	offer := func(a Addon, thing string) {
		switch {
		case thing == "":
		case a.Enable || a.Keep:
			made[thing] = true
		default:
			provided[thing] = a.Name
		}
	}
	kinds, written := scope.Kinds{}, make([][]objectID, len(w.Addons))
	for i, a := range w.Addons {
		offer(a, makes(objectID{kind: "Namespace", name: cmp.Or(a.Namespace, "default")}, nil))
		eachObject(newReport(""), a.Manifest, intake{}, func(n *yaml.Node) {
			id := identify(n)
			noteKind(kinds, id, n)
			if offer(a, makes(id, n)); a.Enable {
				written[i], id = append(written[i], id), id.in(&a, kinds)
				used["the namespace "+shown(id.namespace)], used["the kind "+shown(id.kind+"."+id.group)] = a.Name, a.Name
				w.warnOfObject("addons."+a.Name, id, n)
			}
		})
	}
	for _, thing := range sortedKeys(provided) {
		w.warn(used[thing] != "" && !made[thing],
			"addons.%s: needs %s, which comes from the disabled addon %s; enable that, or disable this too", used[thing], thing, provided[thing])
	}
	w.warnOfNamespaces(written, kinds)
}

// makes names what other objects can need of this one.
func makes(id objectID, n *yaml.Node) string {
	switch {
	case id.group == "" && id.kind == "Namespace" && id.name != "default" && !strings.HasPrefix(id.name, "kube-"):
		return "the namespace " + shown(id.name)
	case id.group == "apiextensions.k8s.io" && id.kind == "CustomResourceDefinition":
		return "the kind " + shown(document.Scalar(n, "spec", "names", "kind")+"."+document.Scalar(n, "spec", "group"))
	}
	return ""
}

func (w *warner) warnOfObject(path string, id objectID, n *yaml.Node) {
	if component := w.componentWith(id); component != "" {
		w.warn(true, "%s: %s %s is also an object of %s, so the two would undo each other; change that through its own settings, or disable it",
			path, id.kind, shown(id.name), component)
		return
	}
	switch id.group + "/" + id.kind {
	case "apps/DaemonSet":
		// Cilium and Calico can also run on top of another network, which is why this is no error.
		networks := []string{"calico-node", "canal", "cilium", "kube-flannel", "kube-flannel-ds", "weave-net", "antrea-agent", "kube-ovn-cni"}
		w.warn(w.runsNetwork() && slices.Contains(networks, id.name),
			"%s: the DaemonSet %s is a pod network, and Eyewall installs %s too; disable components.cni, unless they are meant to be chained",
			path, id.name, w.Network.Provider)
	case "apiregistration.k8s.io/APIService":
		w.warn(!w.APIServer.Aggregation && !document.IsNull(document.Get(n, "spec", "service")),
			"%s: the APIService %s needs the aggregation layer, which is off; set apiServer.aggregation: true", path, shown(id.name))
	case "/Service":
		addr, err := netip.ParseAddr(document.Scalar(n, "spec", "clusterIP"))
		w.warn(err == nil && !w.Network.ServiceCIDR.Contains(addr),
			"%s: the clusterIP of the Service %s lies outside network.serviceCIDR %s; move it, or leave it out",
			path, shown(id.name), w.Network.ServiceCIDR)
		w.warn(slices.Contains(w.Network.APIServerIPs(), addr) || w.Components.CoreDNS.Enable && slices.Contains(w.Network.DNSIPs(), addr),
			"%s: the clusterIP of the Service %s is that of the apiserver or of CoreDNS; move it, or for DNS disable components.coredns",
			path, shown(id.name))
	case "rbac.authorization.k8s.io/ClusterRoleBinding":
		subjects := document.Get(n, "subjects")
		if subjects == nil || !slices.Contains([]string{"cluster-admin", "admin", "edit"}, document.Scalar(n, "roleRef", "name")) {
			return
		}
		for _, subject := range subjects.Content {
			name := document.Scalar(subject, "name")
			w.warn(slices.Contains([]string{"system:anonymous", "system:unauthenticated", "system:authenticated", "system:serviceaccounts"}, name),
				"%s: the ClusterRoleBinding %s hands the cluster to %s; bind the role to those who need it", path, shown(id.name), name)
		}
	}
}

// componentWith returns the enabled component that has an object of this name, or "".
func (c *Cluster) componentWith(id objectID) string {
	if id.namespace != "kube-system" || id.group != "" && id.group != "apps" {
		return ""
	}
	among := func(objects ...string) bool { return slices.Contains(objects, id.kind+" "+id.name) }
	switch {
	case c.Components.CoreDNS.Enable && among("Deployment coredns", "ConfigMap coredns", "Service coredns", "ServiceAccount coredns"):
		return coreDNSPath
	case c.Components.KubeProxy.Enable && among("DaemonSet kube-proxy", "ConfigMap kube-proxy", "ServiceAccount kube-proxy"):
		return kubeProxyPath
	case c.runs(Flannel) && among("DaemonSet flannel", "ConfigMap flannel", "ServiceAccount flannel"),
		c.runs(Cilium) && among("DaemonSet cilium", "Deployment cilium-operator", "ConfigMap cilium-config", "ServiceAccount cilium"):
		return cniPath
	}
	return ""
}
