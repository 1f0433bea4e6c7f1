package address

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/netdump"
)

func localAddresses() ([]local, error) {
	addrs, err := netdump.Addresses()
	var locals []local
	for _, a := range addrs {
		if addr := netdump.Addr(a.IP); addr.IsValid() {
			// For IPv6 the bit of IFA_F_SECONDARY means a temporary address.
			locals = append(locals, local{addr: addr, link: a.LinkIndex, passing: a.Flags&(unix.IFA_F_SECONDARY|unix.IFA_F_DEPRECATED) != 0})
		}
	}
	return locals, err
}

func defaultSource(locals []local) (netip.Addr, error) {
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		routes, err := netdump.Routes(family)
		if err != nil {
			return netip.Addr{}, fmt.Errorf("list this host's routes: %w", err)
		}
		slices.SortStableFunc(routes, func(a, b netlink.Route) int { return cmp.Compare(a.Priority, b.Priority) })
		for _, route := range routes {
			if route.Type != unix.RTN_UNICAST || netdump.Prefix(route.Dst).Bits() > 0 {
				continue
			}
			if addr := sourceOf(route, family, locals); addr.IsGlobalUnicast() {
				return addr, nil
			}
		}
	}
	return netip.Addr{}, errors.New("this host has no default route with an address of its own")
}

// sourceOf follows the kernel's choice, but for passing over temporary IPv6 addresses.
func sourceOf(route netlink.Route, family int, locals []local) netip.Addr {
	if route.Src != nil {
		return netdump.Addr(route.Src)
	}
	link, gateway := route.LinkIndex, route.Gw
	if len(route.MultiPath) > 0 {
		link, gateway = route.MultiPath[0].LinkIndex, route.MultiPath[0].Gw
	}
	if family == netlink.FAMILY_V4 && gateway != nil {
		if toGateway, err := netlink.RouteGet(gateway); err == nil && len(toGateway) > 0 && toGateway[0].LinkIndex == link {
			if addr := netdump.Addr(toGateway[0].Src); addr.IsGlobalUnicast() {
				return addr
			}
		}
	}
	for _, l := range locals {
		if l.link == link && l.addr.Is4() == (family == netlink.FAMILY_V4) && l.addr.IsGlobalUnicast() && !l.passing {
			return l.addr
		}
	}
	return netip.Addr{}
}
