package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink"
)

// blackhole drops what this network namespace sends to an address, until ctx ends.
func blackhole(ctx context.Context, address string) error {
	ip, err := netip.ParseAddr(address)
	if err != nil {
		return fmt.Errorf("%w; give one IPv4 or IPv6 address", err)
	}
	route := &netlink.Route{Dst: netlink.NewIPNet(net.IP(ip.AsSlice())), Type: syscall.RTN_BLACKHOLE}
	// A container that was killed leaves its route, which the next one takes over.
	if err := netlink.RouteReplace(route); err != nil {
		return fmt.Errorf("add a blackhole route to %s: %w; the container needs the capability NET_ADMIN", ip, err)
	}
	slog.Info("added a blackhole route", "address", ip)
	<-ctx.Done()
	if err := netlink.RouteDel(route); err != nil {
		return fmt.Errorf("remove the blackhole route to %s: %w", ip, err)
	}
	return nil
}
