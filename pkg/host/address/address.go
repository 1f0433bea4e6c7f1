// Package address chooses the name and the addresses by which a cluster knows this host. It sends
// no packet and looks up no name.
package address

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// local is an address on one of the host's interfaces.
type local struct {
	addr netip.Addr
	link int
	// passing marks a secondary or temporary address. It may be a floating one that moves to another
	// host, so it is used only if it is asked for exactly.
	passing bool
}

// Resolve turns the value of --address into one address, or an IPv4 and then an IPv6 address. The
// value is an IP of this host, a CIDR that picks one, or a pair of these with a comma between. If
// empty, it means the source address of the default route, IPv4 before IPv6.
func Resolve(flag string) ([]netip.Addr, error) {
	locals, err := localAddresses()
	if err != nil {
		return nil, fmt.Errorf("list this host's addresses: %w", err)
	}
	if strings.TrimSpace(flag) != "" {
		return resolve(flag, locals)
	}
	addr, err := defaultSource(locals)
	if err != nil {
		return nil, fmt.Errorf("%w: choose an address with --address (%s)", err, describe(locals))
	}
	return []netip.Addr{addr}, nil
}

func resolve(flag string, locals []local) ([]netip.Addr, error) {
	var addrs []netip.Addr
	for part := range strings.SplitSeq(flag, ",") {
		addr, err := pick(strings.TrimSpace(part), locals)
		if err != nil {
			return nil, fmt.Errorf("--address %s: %w", flag, err)
		}
		if slices.ContainsFunc(addrs, func(other netip.Addr) bool { return other.Is4() == addr.Is4() }) {
			return nil, fmt.Errorf("--address %s: give one address, or one IPv4 and one IPv6", flag)
		}
		addrs = append(addrs, addr)
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs, nil
}

func pick(text string, locals []local) (netip.Addr, error) {
	onHost := func(addr netip.Addr) bool {
		return addr.IsLoopback() || slices.ContainsFunc(locals, func(l local) bool { return l.addr == addr })
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		switch addr = addr.Unmap(); {
		case !usable(addr):
			return netip.Addr{}, fmt.Errorf("other hosts cannot reach this one at %s (%s)", addr, describe(locals))
		case !onHost(addr):
			return netip.Addr{}, fmt.Errorf("%s is on none of this host's interfaces (%s)", addr, describe(locals))
		}
		return addr, nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("%q is neither an IP address nor a CIDR; host names and ports do not go here", text)
	}
	// People paste what `ip address` prints, such as 192.0.2.11/24.
	if addr := prefix.Addr(); (prefix != prefix.Masked() || prefix.IsSingleIP()) && usable(addr) && onHost(addr) {
		return addr, nil
	}
	var matches []netip.Addr
	for _, l := range locals {
		if prefix.Contains(l.addr) && usable(l.addr) && !l.passing && l.addr.IsLoopback() == prefix.Addr().IsLoopback() &&
			!slices.Contains(matches, l.addr) {
			matches = append(matches, l.addr)
		}
	}
	switch len(matches) {
	case 0:
		return netip.Addr{}, fmt.Errorf("no primary address of this host is in %s (%s)", prefix, describe(locals))
	case 1:
		return matches[0], nil
	default:
		return netip.Addr{}, fmt.Errorf("%s holds several of this host's addresses, %v: name one, or narrow the range", prefix, matches)
	}
}

func usable(addr netip.Addr) bool {
	return addr.Zone() == "" && (addr.IsGlobalUnicast() || addr.IsLoopback())
}

func describe(locals []local) string {
	var addrs []string
	for _, l := range locals {
		if l.addr.IsGlobalUnicast() {
			addrs = append(addrs, l.addr.String())
		}
	}
	if len(addrs) == 0 {
		return "it has only loopback addresses"
	}
	return "it has " + strings.Join(addrs, ", ")
}

// Hostname returns the host's name in lower case, as the kubelet would register it.
func Hostname() (string, error) {
	name, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("read the host's name (or give one with --name): %w", err)
	}
	return nodeName(name)
}

func nodeName(hostname string) (string, error) {
	name := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(hostname), "."))
	if name == "" || name == "(none)" {
		return "", errors.New("this host has no name: set one, or give one with --name")
	}
	return name, nil
}
