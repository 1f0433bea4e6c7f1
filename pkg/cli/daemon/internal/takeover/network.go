package takeover

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// label makes a name that a cluster file takes out of any text. It is "" for one with no letter or digit.
func label(text string) string {
	text = notInName.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(text[:min(len(text), 56)], "-")
}

func prefixes(list []string) (parsed config.Prefixes) {
	for _, text := range list {
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			parsed = append(parsed, prefix.Masked())
		}
	}
	return parsed
}

func (t *translator) takeNetwork() {
	t.c.Name = cmp.Or(label(t.f.Name), t.c.Name)
	n, manager := &t.c.Network, t.flags(bundle.ControllerManager)
	n.Provider = config.NoNetwork
	t.comments["network.provider"] = "The cluster keeps its own pod network. The settings of this section can never change."
	t.leavef("the pod network")
	// That is the apiserver's default.
	n.ServiceCIDR = prefixes(strings.Split(cmp.Or(t.flags(bundle.APIServer).value("service-cluster-ip-range"), "10.0.0.0/24"), ","))
	if inside := where(t.f.Hosts, func(h *Host) bool { return slices.ContainsFunc(h.addresses(), n.ServiceCIDR.Contains) }); len(inside) > 0 {
		t.obstaclef("%s: the host's address lies in the service range %s, so a Service could take it; first narrow the range, "+
			"as Kubernetes' guide to reconfiguring the default ServiceCIDR says, or move the hosts", some(inside), n.ServiceCIDR)
	}
	if n.PodCIDR = prefixes(manager.items("cluster-cidr")); len(n.PodCIDR) == 0 {
		t.guessPodRange()
	}
	// Kubernetes takes the two lists in either order of families, and a cluster file only in one.
	if len(n.PodCIDR) == 2 && len(n.ServiceCIDR) == 2 && n.PodCIDR[0].Addr().Is4() != n.ServiceCIDR[0].Addr().Is4() {
		t.obstaclef("the pods' ranges and the services' start with different address families, and Eyewall's start with the same; " +
			"such a cluster cannot be adopted, so move its workloads to a new one")
		slices.Reverse(n.PodCIDR)
	}
	sizes := []string{manager.value("node-cidr-mask-size-ipv4"), manager.value("node-cidr-mask-size-ipv6")}
	if !slices.ContainsFunc(n.PodCIDR, func(p netip.Prefix) bool { return p.Addr().Is4() }) {
		sizes[0] = sizes[1]
	} else if len(n.PodCIDR) == 2 && cmp.Or(sizes[1], "64") != "64" {
		t.obstaclef("each Node has a /%s of the IPv6 range, and beside IPv4 Eyewall gives a /64; "+
			"such a cluster cannot be adopted, so move its workloads to a new one", sizes[1])
	}
	n.NodeMaskSize, _ = strconv.Atoi(cmp.Or(manager.value("node-cidr-mask-size"), sizes[0])) // Zero is the default.
	t.c.CloudProvider = cmp.Or(manager.value("cloud-provider"), parseFlags(t.self.KubeletArgs).value("cloud-provider"))
}

// guessPodRange is for a cluster whose pod network hands out addresses by itself.
func (t *translator) guessPodRange() {
	n := &t.c.Network
	for _, services := range n.ServiceCIDR {
		free := slices.DeleteFunc(prefixes([]string{"10.20.0.0/14", "172.20.0.0/14", "fd00:20::/56", "fd00:21::/56"}), func(p netip.Prefix) bool {
			return p.Addr().Is4() != services.Addr().Is4() || p.Overlaps(services)
		})
		n.PodCIDR = append(n.PodCIDR, free[:min(len(free), 1)]...)
	}
	t.plan.podRangeIsOpen = true
	t.comments["network.podCIDR"] = "A STAND-IN, since Kubernetes does not know the range. Write your pod network's."
	t.changef("network.podCIDR is a stand-in, since the controller manager has no --cluster-cidr; write your pod network's range " +
		"before `controlplane-d adopt -f`. It can never change, and Eyewall's kube-proxy would tell pods from other clients by it")
}

func (t *translator) takeEndpoint() {
	a := &t.c.APIServer
	host, port, err := net.SplitHostPort(t.f.Endpoint)
	if err != nil {
		host, port = strings.Trim(t.f.Endpoint, "[]"), strconv.Itoa(bundle.APIServerPort)
	}
	addr, err := netip.ParseAddr(host)
	switch local := host == "localhost" || err == nil && addr.IsLoopback(); {
	case len(t.controllers) == 1 && (t.self.has(host) || local) && port == strconv.Itoa(bundle.APIServerPort):
		a.LocalProxy = new(false)
		t.comments["apiServer.localProxy"] = "Kubelets call the one controller. Remove this before you add more."
	default:
		a.Hosts = []string{strings.ToLower(host)}
		a.ExternalPort, _ = strconv.Atoi(port) // The loader refuses zero.
		if len(t.controllers) > 1 {
			t.changef("kubelets: those of controllers call %s too, even if they call their own apiserver today", t.f.Endpoint)
		}
	}
	t.keptf("kubelets call %s, and no local proxy; apiServer.localProxy: true has each host balance over the apiservers", t.f.Endpoint)

	covered := slices.Concat(a.Hosts, texts(t.c.Network.APIServerIPs()), strings.Fields(
		"localhost 127.0.0.1 ::1 kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc."+t.domain()))
	carriers := map[string][]*Host{}
	for _, h := range where(t.controllers, func(h *Host) bool { return h.Certificate != nil }) {
		names := slices.Clone(h.Certificate.DNSNames)
		for _, ip := range h.Certificate.IPAddresses {
			names = append(names, ip.String())
		}
		for _, name := range names {
			switch name = strings.ToLower(strings.TrimSuffix(name, ".")); {
			case among("0.0.0.0 ::", name):
				t.changef("%s: its certificate loses the address %s, which stands for no host", bundle.APIServer, name)
			case !slices.Contains(covered, name) && !h.has(name):
				carriers[name] = append(carriers[name], h)
				a.ExtraSANs = append(a.ExtraSANs, name)
			}
		}
	}
	a.ExtraSANs = slices.Compact(slices.Sorted(slices.Values(a.ExtraSANs)))
	for _, name := range a.ExtraSANs {
		if on := carriers[name]; len(on) < len(t.controllers) && (len(on) > 1 || on[0].name() != name) {
			t.differf("%s: only its certificate on %s has the name %s; all will", bundle.APIServer, some(on), name)
		}
	}
	t.comments["apiServer.extraSANs"] = "The other names in the apiservers' certificates."
}

func isReady(pod *corev1.Pod) bool {
	return pod != nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
