// Package routed is the built-in pod network for hosts on one link: a bridge on each host, a route
// to every other host's pods, and masquerading for traffic that leaves the pod ranges.
//
// It changes the network namespace of the calling process, and only what it has marked as its own.
package routed

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Sync makes the kernel match n and describes each change; when all is right it changes nothing.
// It goes on past a failure, so changes and an error can come together. A network that is nil or
// was handed over is left alone.
func Sync(n *pb.RoutedNetwork) (changed []string, err error) {
	if n == nil || n.GetKeep() {
		return nil, nil
	}
	own, err := parsePrefixes(n.GetSubnets())
	if err != nil {
		return nil, fmt.Errorf("read this host's pod subnets: %w", err)
	}
	ranges, err := parsePrefixes(n.GetClusterRanges())
	if err != nil {
		return nil, fmt.Errorf("read the cluster's pod ranges: %w", err)
	}
	ipv6 := slices.ContainsFunc(slices.Concat(own, ranges), func(p netip.Prefix) bool { return p.Addr().Is6() })

	var c changes
	err = errors.Join(c.forwarding(ipv6), c.bridgeFilter(ipv6), c.masquerade(ranges), c.routes(n.GetRoutes(), own), checkMTU(n))
	return c, err
}

// changes collects descriptions of what was changed.
type changes []string

func (c *changes) note(format string, args ...any) { *c = append(*c, fmt.Sprintf(format, args...)) }

// Remove deletes the routes and the nftables table, if they are there. The sysctls stay, since
// other programs may have come to need them, and so does the bridge, which running pods use.
func Remove() error {
	var c changes
	return errors.Join(c.routes(nil, nil), removeTable())
}

// RemoveBridge deletes the pods' bridge, if it is there. Pods still on it lose their network.
func RemoveBridge() error {
	link, err := netlink.LinkByName(Bridge)
	if errors.As(err, &netlink.LinkNotFoundError{}) {
		return nil
	}
	if err == nil {
		err = netlink.LinkDel(link)
	}
	if err != nil {
		return fmt.Errorf("delete the bridge %s: %w", Bridge, err)
	}
	return nil
}

func parsePrefixes(texts []string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, err
		}
		prefixes = append(prefixes, prefix.Masked())
	}
	return prefixes, nil
}
