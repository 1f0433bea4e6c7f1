package config

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

const (
	podPath     = "network.podCIDR"
	servicePath = "network.serviceCIDR"
	maskPath    = "network.nodeMaskSize"
	mtuPath     = "network.mtu"
	// The apiserver allocates from at most 2^20 addresses, and DNS needs the tenth.
	maxServiceBits = 20
	minServiceBits = 4
)

func (l *loader) checkNetwork(c *Cluster) {
	n := c.Network
	l.checkProvider(n.Provider)
	if !isDNSName(n.Domain) {
		l.rejectf("network.domain", "%s is not a DNS name; write one such as cluster.local", shown(n.Domain))
	}
	l.checkPrefixes(podPath, n.PodCIDR)
	l.checkPrefixes(servicePath, n.ServiceCIDR)
	l.checkNodeMask(n)
	l.checkMTU(c)
	for _, prefix := range n.PodCIDR {
		switch bits := n.NodeBits(prefix); {
		case !l.readable(maskPath):
		case prefix.Bits() > bits:
			l.errorf(podPath, "%s is too small: each node takes a /%d, and not one fits; use a larger range, such as a /%d", prefix, bits, bits-8)
		case prefix.Bits() < bits-maxSubnetBits:
			l.errorf(podPath, "%s is too large for Kubernetes to split into a /%d per node; use a /%d or smaller", prefix, bits, bits-maxSubnetBits)
		}
	}
	for _, prefix := range n.ServiceCIDR {
		switch size := prefix.Addr().BitLen(); {
		case size-prefix.Bits() < minServiceBits:
			l.errorf(servicePath, "%s is too small: DNS takes its tenth address; use a /%d or larger", prefix, size-minServiceBits)
		case size-prefix.Bits() > maxServiceBits:
			l.errorf(servicePath, "%s is too large for the apiserver; use a /%d or smaller", prefix, size-maxServiceBits)
		}
	}
	if l.readable(podPath) && l.readable(servicePath) {
		l.checkRangesAgree(n)
	}
	for i, host := range c.APIServer.Hosts {
		l.checkHost(document.Item("apiServer.hosts", i), host, n)
	}
	for i, name := range c.APIServer.ExtraSANs {
		l.checkSAN(document.Item("apiServer.extraSANs", i), name)
	}
}

func (l *loader) checkNodeMask(n Network) {
	if !l.stated[maskPath] || !l.readable(podPath) {
		return
	}
	// The smallest subnets hold 13 pods.
	least, most, family := 16, 28, "IPv4"
	if !n.maskedRange().Addr().Is4() {
		least, most, family = 64, 124, "IPv6"
	}
	if n.NodeMaskSize < least || n.NodeMaskSize > most {
		l.rejectf(maskPath, "%d is out of range for a node's part of the %s range %s; use %d to %d", n.NodeMaskSize, family, n.maskedRange(),
			least, most)
	}
}

func (l *loader) checkMTU(c *Cluster) {
	const vxlanHeaders, most = 70, 65535
	n := c.Network
	// These are the least that each family allows.
	least := 576
	if slices.ContainsFunc(n.PodCIDR, func(p netip.Prefix) bool { return p.Addr().Is6() }) {
		least = 1280
	}
	if n.Provider != Routed {
		least += vxlanHeaders
	}
	switch {
	case n.MTU == 0:
	case n.Provider == NoNetwork:
		l.errorf(mtuPath, "has no effect with network.provider none; remove it, and set the MTU in your own pod network")
	case n.MTU < least || n.MTU > most:
		l.errorf(mtuPath, "%d is out of range; use %d to %d, the largest packet that passes between any two hosts", n.MTU, least, most)
	}
}

func (r *report) checkSAN(path, name string) {
	addr, err := netip.ParseAddr(name)
	switch domain := strings.TrimPrefix(name, "*."); {
	case err != nil && strings.ContainsAny(name, ":/@"):
		r.errorf(path, "must be a bare name or address; remove any scheme, port, path and prefix length")
	case err != nil && (!isDNSName(domain) || strings.Trim(domain, "0123456789.") == ""):
		r.errorf(path, "%s is neither a DNS name nor an IP address; write one such as api.example.com or *.example.com", shown(name))
	case err == nil && (addr.IsUnspecified() || addr.IsMulticast() || addr.Zone() != ""):
		r.errorf(path, "%s is not an address that a certificate can name; give the one that clients dial", shown(name))
	}
}

func (r *report) checkProvider(p Provider) {
	const path = "network.provider"
	if p == "calico" {
		r.rejectf(path, "calico is not built in; write none, and install Calico as an addon with systemTolerations: true")
	}
	r.checkChoice(path, string(p), providers...)
}

func (l *loader) checkPrefixes(path string, prefixes Prefixes) {
	if len(prefixes) == 0 || len(prefixes) > 2 || len(prefixes) == 2 && sameFamily(prefixes[0], prefixes[1]) {
		l.rejectf(path, `must be one range, or an IPv4 and an IPv6 range; write "v4,v6" for dual stack`)
	}
	special := []string{"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "::/8", "fe80::/10", "ff00::/8"}
	for _, prefix := range prefixes {
		if prefix != prefix.Masked() {
			l.errorf(path, "%s does not start at the beginning of its range; write %s, or a longer prefix", prefix, prefix.Masked())
		}
		if i := slices.IndexFunc(special, func(s string) bool { return netip.MustParsePrefix(s).Overlaps(prefix) }); i >= 0 {
			l.errorf(path, "%s overlaps %s, which is reserved; use private addresses, from 10.0.0.0/8 or fd00::/8 say", prefix, special[i])
		}
	}
}

func (l *loader) checkRangesAgree(n Network) {
	// The mistake is reported on a line that the user wrote.
	path := servicePath
	if !l.stated[servicePath] {
		path = podPath
	}
	if !slices.EqualFunc(n.PodCIDR, n.ServiceCIDR, sameFamily) {
		l.errorf(path, "podCIDR %s and serviceCIDR %s differ in address families; give both the same families, in the same order",
			n.PodCIDR, n.ServiceCIDR)
	}
	for _, pods := range n.PodCIDR {
		for _, services := range n.ServiceCIDR {
			if pods.Overlaps(services) {
				l.errorf(path, "podCIDR %s overlaps serviceCIDR %s; choose ranges that share no address", pods, services)
			}
		}
	}
}

func sameFamily(a, b netip.Prefix) bool { return a.Addr().Is4() == b.Addr().Is4() }

func (l *loader) checkHost(path, host string, n Network) {
	addr, err := netip.ParseAddr(host)
	switch {
	case err != nil && strings.ContainsAny(host, ":/@"):
		l.errorf(path, "must be a bare name or address; remove any scheme and path, and put the port in apiServer.externalPort")
	case err != nil && (!isDNSName(host) || strings.Trim(host, "0123456789.") == ""):
		l.errorf(path, "%s is neither a DNS name nor an IP address; write one such as api.example.com", shown(host))
	case err != nil:
	case addr.IsUnspecified() || addr.IsMulticast() || addr.Zone() != "":
		l.errorf(path, "%s is not an address that every client can dial; give the load balancer's", shown(host))
	case l.readable(podPath) && n.PodCIDR.Contains(addr):
		l.errorf(path, "%s lies in podCIDR %s; move one of them", host, n.PodCIDR)
	case l.readable(servicePath) && n.ServiceCIDR.Contains(addr):
		l.errorf(path, "%s lies in serviceCIDR %s; move one of them", host, n.ServiceCIDR)
	}
}
