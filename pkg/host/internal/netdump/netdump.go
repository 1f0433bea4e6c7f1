// Package netdump reads the kernel's addresses and routes whole, even while pods come and go.
package netdump

import (
	"errors"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// maxTries is ample: a dump takes a millisecond, and only a change in that time spoils it.
const maxTries = 10

// Addresses lists the addresses of every interface.
func Addresses() ([]netlink.Addr, error) {
	return whole(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
}

// Links lists the interfaces.
func Links() ([]netlink.Link, error) { return whole(netlink.LinkList) }

// Routes lists one family's routes in the main table.
func Routes(family int) ([]netlink.Route, error) {
	return whole(func() ([]netlink.Route, error) { return netlink.RouteList(nil, family) })
}

func whole[T any](dump func() ([]T, error)) (items []T, err error) {
	for range maxTries {
		if items, err = dump(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

// Addr converts an address. nil gives the zero value.
func Addr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// Prefix converts a route's destination. nil gives the zero value.
func Prefix(n *net.IPNet) netip.Prefix {
	if n == nil {
		return netip.Prefix{}
	}
	ones, _ := n.Mask.Size()
	return netip.PrefixFrom(Addr(n.IP), ones)
}
