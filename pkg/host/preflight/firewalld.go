package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/netdump"
)

// podPolicy lets other hosts reach this one's pods. A zone judges a packet only by where it comes from.
const podPolicy = "eyewall-pods"

// zone holds the words of each line that firewall-cmd prints of one, such as "ports".
type zone map[string][]string

func parseZones(text string) map[string]zone {
	zones, current := map[string]zone{}, zone{}
	for line := range strings.Lines(text) {
		switch words := strings.Fields(line); {
		case len(words) == 0:
		case strings.HasPrefix(line, words[0]):
			current = zone{}
			zones[words[0]] = current
		default:
			current[strings.TrimSuffix(words[0], ":")] = words[1:]
		}
	}
	return zones
}

func (z zone) acceptsAll() bool { return slices.Contains(z["target"], "ACCEPT") }

func (z zone) opens(p port) bool {
	return z.acceptsAll() || slices.ContainsFunc(z["ports"], func(entry string) bool {
		span, protocol, _ := strings.Cut(entry, "/")
		from, to, _ := strings.Cut(span, "-")
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(cmp.Or(to, from))
		return protocol == p.protocol && first <= int(p.number) && int(p.number) <= last
	})
}

func (z zone) covers(prefix netip.Prefix) bool {
	return slices.ContainsFunc(z["sources"], func(source string) bool {
		wider, err := netip.ParsePrefix(source)
		return err == nil && wider.Bits() <= prefix.Bits() && wider.Contains(prefix.Addr())
	})
}

// ownInterface returns the name of the interface with the node's address, or "".
func (h host) ownInterface() string {
	all, _ := netdump.Addresses()
	for _, address := range all {
		if len(h.Addresses) > 0 && netdump.Addr(address.IP) == h.Addresses[0] {
			if link, err := net.InterfaceByIndex(address.LinkIndex); err == nil {
				return link.Name
			}
		}
	}
	return ""
}

func (h host) firewalld(ctx context.Context) Result {
	zones, own := parseZones(ask(ctx, "firewall-cmd", "--list-all-zones")), h.ownInterface()
	names := slices.Sorted(maps.Keys(zones))
	var name string
	if i := slices.IndexFunc(names, func(name string) bool { return slices.Contains(zones[name]["interfaces"], own) }); i >= 0 {
		name = names[i]
	} else {
		name = strings.TrimSpace(ask(ctx, "firewall-cmd", "--get-default-zone"))
	}
	var ports, sources string
	for _, p := range h.openPorts() {
		if !zones[name].opens(p) {
			ports += " --add-port=" + p.String()
		}
	}
	for _, prefix := range slices.Concat(h.PodRanges, h.ServiceRanges) {
		if !zones["trusted"].covers(prefix) {
			sources += fmt.Sprint(" --add-source=", prefix)
		}
	}
	const permanent = "firewall-cmd --permanent"
	var commands []string
	if ports != "" && name != "" {
		ports = " --zone=" + name + ports
	}
	if ports != "" {
		commands = append(commands, permanent+ports)
	}
	if sources != "" {
		commands = append(commands, permanent+" --zone=trusted"+sources)
	}
	if len(h.PodRanges) > 0 && !zones[name].acceptsAll() {
		// A firewalld from before 0.9 knows no policies, and lists none. Every later one has some of its own.
		if policies := strings.Fields(ask(ctx, "firewall-cmd", "--get-policies")); !slices.Contains(policies, podPolicy) &&
			(len(policies) > 0 || len(zones) == 0) {
			commands = append(commands, permanent+" --new-policy="+podPolicy)
			// firewall-cmd takes these only one at a time.
			for _, setting := range []string{"--add-ingress-zone=ANY", "--add-egress-zone=trusted", "--set-target=ACCEPT"} {
				commands = append(commands, permanent+" --policy="+podPolicy+" "+setting)
			}
		}
	}
	if len(commands) > 0 {
		commands = append(commands, "firewall-cmd --reload")
	}
	return h.advise("firewalld", "firewalld is running, and by default rejects what other hosts and pods send", commands)
}
