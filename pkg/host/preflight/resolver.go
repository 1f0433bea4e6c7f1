package preflight

import (
	"cmp"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/resolver"
)

func (h host) resolver() Result {
	if h.HostResolvers != nil && !*h.HostResolvers {
		return ok("not checked: the cluster file says where CoreDNS forwards to, or has no CoreDNS")
	}
	choice := resolver.Choose(h.Root)
	if choice.Text != "" {
		return ok("pods get the host's name servers, without those on loopback")
	}
	const fix = "list your network's name servers in components.coredns.forward in the cluster file, " +
		"or add one to the host's resolv.conf, or name another file in kubelet.config.resolvConf"
	switch fault, loops := resolver.Fault(h.Root, choice.Path); {
	case fault == "":
		return ok("pods get the name servers of " + cmp.Or(choice.Path, "the host"))
	case loops && h.HostResolvers != nil:
		return failure(fault, fix)
	default:
		// A host with no server may be waiting for DHCP to name one.
		return warning(fault, fix)
	}
}
