package config

import (
	"math/big"
	"net/netip"
)

// maxRoutedNodes is what one link, and a route per node, is meant to carry.
const maxRoutedNodes = 250

// APIServerIPs returns the addresses of the kubernetes Service: the first of each service range.
func (n Network) APIServerIPs() []netip.Addr { return n.serviceIPs(1) }

// DNSIPs returns the addresses of the DNS Service: the tenth of each service range.
func (n Network) DNSIPs() []netip.Addr { return n.serviceIPs(10) }

func (n Network) serviceIPs(index int) []netip.Addr {
	var addrs []netip.Addr
	for _, prefix := range n.ServiceCIDR {
		if subnet, ok := nthSubnet(prefix, prefix.Addr().BitLen(), index); ok {
			addrs = append(addrs, subnet.Addr())
		}
	}
	return addrs
}

// NodeSubnets returns the pod subnets of the node with the given index, counted from 0: one of each
// range. It returns nil if a range has no room for that index.
func (n Network) NodeSubnets(index int) Prefixes {
	var subnets Prefixes
	for _, prefix := range n.PodCIDR {
		subnet, ok := nthSubnet(prefix, n.NodeBits(prefix), index)
		if !ok {
			return nil
		}
		subnets = append(subnets, subnet)
	}
	return subnets
}

// MaxNodes returns how many nodes the pod network has room for, controllers included.
func (c *Cluster) MaxNodes() int {
	room := 1 << maxSubnetBits
	if c.Network.Provider == Routed {
		room = maxRoutedNodes
	}
	for _, prefix := range c.Network.PodCIDR {
		spare := c.Network.NodeBits(prefix) - prefix.Bits()
		if spare < 0 {
			return 0
		}
		room = min(room, 1<<min(spare, maxSubnetBits))
	}
	return room
}

// maxSubnetBits is the controller manager's limit: it splits a range into at most 65,536 subnets.
const maxSubnetBits = 16

// NodeBits returns the prefix length of one node's part of a range of PodCIDR.
func (n Network) NodeBits(prefix netip.Prefix) int {
	if n.NodeMaskSize != 0 && prefix == n.maskedRange() {
		return n.NodeMaskSize
	}
	return defaultNodeBits(prefix)
}

// maskedRange returns the range that NodeMaskSize is about: IPv4's, if there is one.
func (n Network) maskedRange() (masked netip.Prefix) {
	for _, prefix := range n.PodCIDR {
		if !masked.IsValid() || prefix.Addr().Is4() {
			masked = prefix
		}
	}
	return masked
}

func defaultNodeBits(prefix netip.Prefix) int {
	if prefix.Addr().Is4() {
		return 24
	}
	return 64
}

// nthSubnet splits prefix into subnets of the given length and returns the one at index.
func nthSubnet(prefix netip.Prefix, bits, index int) (netip.Prefix, bool) {
	offset := big.NewInt(int64(index))
	if !prefix.IsValid() || index < 0 || offset.BitLen() > bits-prefix.Bits() {
		return netip.Prefix{}, false
	}
	base := prefix.Masked().Addr().AsSlice()
	offset.Lsh(offset, uint(prefix.Addr().BitLen()-bits)) //nolint:gosec // No subnet is longer than its address.
	addr, ok := netip.AddrFromSlice(offset.Or(offset, new(big.Int).SetBytes(base)).FillBytes(base))
	return netip.PrefixFrom(addr, bits), ok
}
