// Package leftovers removes what the pod networks and kube-proxy leave on a host when their pods have gone.
//
// It changes the network namespace of the calling process. It knows each thing by its exact name or by a prefix that
// only its maker uses, and is told which makers were Eyewall's, so another flannel or Cilium keeps what is its own.
package leftovers

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// KubeProxy stands for all of its modes, since it does not clean up after each change between them.
const KubeProxy = "kube-proxy"

// traces are all that one program leaves. A nil pattern matches nothing.
type traces struct {
	// links are names, by type.
	links map[string]*regexp.Regexp
	// tables are those of nftables, and chains those of iptables.
	tables, chains, sets *regexp.Regexp
	// paths are globs of host paths.
	paths []string
	// first removes what is found through the rest.
	first func(root string) error
}

func names(pattern string) *regexp.Regexp { return regexp.MustCompile("^(" + pattern + ")$") }

func matches(pattern *regexp.Regexp, name string) bool {
	return pattern != nil && pattern.MatchString(name)
}

// cniState is what host-local and the runtime keep under the name of a CNI network.
func cniState(network string) []string {
	// A result is named after the network, the sandbox's ID and the interface.
	id := ""
	for range 64 {
		id += "[0-9a-f]"
	}
	return []string{"/var/lib/cni/networks/" + network, "/var/lib/cni/results/" + network + "-" + id + "-*"}
}

func tracesOf(maker string) traces {
	switch maker {
	case bundle.Kubelet:
		return traces{chains: names("KUBE-(FIREWALL|IPTABLES-HINT|KUBELET-CANARY)")}
	case string(config.Routed):
		// The package routed removes its own routes, table and bridge.
		return traces{paths: append(cniState("eyewall"), "/run/cni-ipam-state/eyewall")}
	case string(config.Flannel):
		return traces{
			links:  map[string]*regexp.Regexp{"bridge": names("cni0"), "vxlan": names(`flannel(-v6)?\.1`)},
			tables: names("flannel-ipv[46]"), chains: names("FLANNEL-(FWD|POSTRTG)"),
			paths: append(cniState("flannel"),
				bundle.CNIConfigDir+"/10-flannel.conflist", "/opt/cni/bin/flannel", "/run/flannel", "/var/lib/cni/flannel"),
		}
	case string(config.Cilium):
		return traces{
			links:  map[string]*regexp.Regexp{"veth": names("cilium_(host|net)|lxc(_health|[0-9a-f]{12})"), "vxlan": names("cilium_vxlan")},
			chains: names("(OLD_)?CILIUM_.+"), sets: names("cilium_node_set_v[46]"),
			// A program that is attached through a pinned link is detached as the pin goes.
			paths: append(cniState("cilium"), bundle.CNIConfigDir+"/05-cilium.conflist", "/opt/cni/bin/cilium-cni", "/run/cilium",
				"/run/sysctl.d/99-zzz-cilium.conf", "/sys/fs/bpf/cilium", "/sys/fs/bpf/tc/globals/cilium_*"),
			first: undoCilium,
		}
	case KubeProxy:
		// Others, such as kube-router, begin their names with KUBE- too.
		return traces{
			links: map[string]*regexp.Regexp{"dummy": names(ipvsLink)}, tables: names("kube-proxy"),
			chains: names("KUBE-(SERVICES|EXTERNAL-SERVICES|NODEPORTS|NODE-PORT|POSTROUTING|FORWARD|MARK-MASQ|LOAD-BALANCER|" +
				"PROXY-(CANARY|FIREWALL)|SOURCE-RANGES-FIREWALL|IPVS-(OUT-)?FILTER|(SVC|SVL|SEP|EXT|FW)-[A-Z2-7]{16})"),
			sets:  names("KUBE-(6-)?(CLUSTER-IP|EXTERNAL-IP|HEALTH-CHECK-NODE-PORT|IPVS-IPS|LOAD-BALANCER|LOOP-BACK|NODE-PORT)(-.*)?"),
			first: func(string) error { return removeVirtualServers() },
		}
	}
	return traces{}
}

// Remove removes all that a maker left, going on past failures. maker is a provider, KubeProxy or the kubelet.
// Its pods must have stopped. Host paths lie beneath root.
func Remove(root, maker string) error {
	t := tracesOf(maker)
	var firstErr error
	if t.first != nil {
		firstErr = t.first(root)
	}
	// A set cannot go while a rule uses it.
	err := errors.Join(firstErr, removeLinks(t.links), removeFromNftables(t.tables, t.chains), removeFromLegacyIptables(t.chains),
		removeSets(t.sets), removePaths(root, t.paths))
	if err != nil {
		return fmt.Errorf("remove what %s left: %w", maker, err)
	}
	return nil
}
