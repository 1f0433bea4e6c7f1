package config

import (
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
	"github.com/eyewall-k8s/eyewall/pkg/internal/corefile"
)

const (
	coreDNSPath = "components.coredns"
	dnsPort     = 53
	// maxResolvers is CoreDNS's own limit.
	maxResolvers   = 15
	maxDNSReplicas = 100
	// A Corefile travels in an annotation, of which a pod may have 256 KiB. These keep it under that.
	maxZones       = 100
	maxExtraConfig = 64 << 10
)

func (s *CoreDNSSettings) detach() {
	detach(&s.Forward)
	detach(&s.Zones)
	for i := range s.Zones {
		detach(&s.Zones[i].Forward)
	}
}

func (s *CoreDNSSettings) respell() {
	respellResolvers(s.Forward)
	for i := range s.Zones {
		s.Zones[i].Name = respellHost(s.Zones[i].Name)
		respellResolvers(s.Zones[i].Forward)
	}
	if s.ExtraConfig = document.Normalize(s.ExtraConfig); strings.TrimSpace(s.ExtraConfig) == "" {
		s.ExtraConfig = ""
	}
}

func respellResolvers(list []string) {
	for i, text := range list {
		switch resolver, ok := parseResolver(text); {
		case ok && resolver.Port() == dnsPort:
			list[i] = resolver.Addr().String()
		case ok:
			list[i] = resolver.String()
		}
	}
}

func parseResolver(text string) (netip.AddrPort, bool) {
	if addr, err := netip.ParseAddr(respellHost(text)); err == nil {
		return netip.AddrPortFrom(addr, dnsPort), true
	}
	resolver, err := netip.ParseAddrPort(keyword(text))
	return netip.AddrPortFrom(resolver.Addr().Unmap(), resolver.Port()), err == nil
}

func (l *loader) checkCoreDNS(c *Cluster) {
	s := c.Components.CoreDNSSettings
	if at := coreDNSPath + ".replicas"; l.stated[at] && (s.Replicas < 1 || s.Replicas > maxDNSReplicas) {
		l.errorf(at, "%d is out of range; use 1 to %d, or write enable: false for no DNS", s.Replicas, maxDNSReplicas)
	}
	l.checkResolvers(coreDNSPath+".forward", s.Forward, c.Network)
	if len(s.Zones) > maxZones {
		l.errorf(coreDNSPath+".zones", "has %d zones; list at most %d, and forward the rest to one resolver that knows them",
			len(s.Zones), maxZones)
	}
	taken := map[string]string{}
	for i, zone := range s.Zones {
		at := document.Item(coreDNSPath+".zones", i)
		switch domain := c.Network.Domain; {
		case zone.Name == "":
			l.errorf(at+".name", "is required; write a domain such as corp.example.com, or set %s.forward for all names", coreDNSPath)
		case !isDNSName(zone.Name):
			l.errorf(at+".name", "%s is not a DNS name; write a domain such as corp.example.com", shown(zone.Name))
		case zone.Name == domain || strings.HasSuffix("."+zone.Name, ".svc."+domain) || zone.Name == "pod."+domain:
			l.errorf(at+".name", "%s holds the cluster's own names, which CoreDNS must answer itself; choose another zone", zone.Name)
		case strings.HasSuffix(domain, "."+zone.Name):
			l.errorf(at+".name", "%s would also take the cluster's own names, under %s; write \"forward %[1]s ADDRESS\" in extraConfig instead",
				zone.Name, domain)
		default:
			l.checkUnique(at+".name", zone.Name, taken)
		}
		if len(zone.Forward) == 0 {
			l.errorf(at+".forward", "is required; list the addresses of the zone's resolvers")
		}
		l.checkResolvers(at+".forward", zone.Forward, c.Network)
	}
	l.checkExtraConfig(s)
}

func (r *report) checkResolvers(list string, resolvers []string, n Network) {
	if len(resolvers) > maxResolvers {
		r.errorf(list, "has %d resolvers, which CoreDNS refuses; list at most %d", len(resolvers), maxResolvers)
	}
	for i, text := range resolvers {
		at := document.Item(list, i)
		resolver, ok := parseResolver(text)
		switch addr := resolver.Addr(); {
		case !ok || resolver.Port() == 0 || addr.Zone() != "" || addr.IsMulticast():
			r.errorf(at, "is not a resolver's address; write one such as 192.0.2.53 or 192.0.2.53:5353, and for TLS use %s.extraConfig", coreDNSPath)
		case resolver.Port() == dnsPort && (addr.IsLoopback() || addr.IsUnspecified() || slices.Contains(n.DNSIPs(), addr)):
			r.errorf(at, "%s is CoreDNS itself, from inside its pod, so queries would loop; give a resolver that pods can reach", addr)
		}
	}
}

func (r *report) checkExtraConfig(s CoreDNSSettings) {
	const at = coreDNSPath + ".extraConfig"
	if len(s.ExtraConfig) > maxExtraConfig {
		r.errorf(at, "is larger than %d KiB; serve so many records from a DNS server of their own, and list it in zones", maxExtraConfig>>10)
		return
	}
	if strings.ContainsFunc(s.ExtraConfig, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
		r.errorf(at, "holds a control character; give plain text")
		return
	}
	entries, err := corefile.Split(s.ExtraConfig)
	if err != nil {
		r.errorf(at, "%v", err)
	}
	for _, entry := range entries {
		switch name := entry.Words[0]; {
		case slices.Contains([]string{".", ".:53", ":53", "dns://.", "dns://.:53"}, name):
			r.errorf(at, "line %d starts the main server block, which Eyewall writes; give only the directives to add to it", entry.Line)
		case entry.IsServer() && !entry.Block:
			r.errorf(at, `line %d starts a server block that has no "{"; put its zones and the "{" on one line`, entry.Line)
		case slices.Contains([]string{"bind", "health", "kubernetes", "prometheus", "ready"}, name):
			r.errorf(at, "line %d: %s belongs to Eyewall; remove it: the cluster's names, health checks and metrics rely on it", entry.Line, name)
		case entry.ForwardsAll() && len(s.Forward) > 0:
			r.errorf(at, "line %d forwards all names, and so does %s.forward; keep one of the two", entry.Line, coreDNSPath)
		}
	}
}
