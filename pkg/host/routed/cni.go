package routed

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/internal/netdump"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// ConfigPath is the host path of the CNI configuration.
	ConfigPath = bundle.CNIConfigDir + "/10-eyewall.conflist"
	// Bridge is the interface that a host's pods are attached to.
	Bridge = "eyewall0"

	// leaseDir is emptied by a reboot, so that a power cut leaks no pod addresses.
	leaseDir = "/run/cni-ipam-state"
	// ethernetMTU stands in for the loopback's, which is more than a bridge takes.
	ethernetMTU = 1500
)

// CNIConfig returns the CNI configuration for this host's subnets. mtu is that of the host's
// interface, which the network's own may lower.
func CNIConfig(n *pb.RoutedNetwork, mtu int) *pb.File {
	if stated := int(n.GetMtu()); stated != 0 {
		mtu = min(mtu, stated)
	}
	type object = map[string]any
	ranges := [][]object{}
	for _, subnet := range n.GetSubnets() {
		ranges = append(ranges, []object{{"subnet": subnet}})
	}
	// Maps of strings, numbers and booleans always encode.
	content, _ := json.MarshalIndent(object{
		// Ubuntu 22.04's plugins know nothing newer.
		"cniVersion": "0.4.0",
		"name":       "eyewall",
		"plugins": []object{{
			"type":             "bridge",
			"bridge":           Bridge,
			"mtu":              mtu,
			"isDefaultGateway": true,
			// A host that joins again may get another subnet.
			"forceAddress": true,
			// A pod may reach itself through a Service.
			"hairpinMode": true,
			// The plugin would also masquerade traffic to other hosts' pods.
			"ipMasq": false,
			"ipam":   object{"type": "host-local", "ranges": ranges, "dataDir": leaseDir},
		}, {
			"type":         "portmap",
			"capabilities": object{"portMappings": true},
		}},
	}, "", "  ")
	return &pb.File{Path: ConfigPath, Content: append(content, '\n'), Mode: 0o644}
}

// checkMTU fails if this host's interface cannot carry the packets that other hosts' pods may send.
func checkMTU(n *pb.RoutedNetwork) error {
	own := slices.IndexFunc(n.GetRoutes(), func(r *pb.Route) bool { return slices.Contains(n.GetSubnets(), r.GetSubnet()) })
	if n.GetMtu() == 0 || own < 0 {
		return nil
	}
	addr, err := netip.ParseAddr(n.GetRoutes()[own].GetGateway())
	if err != nil {
		return fmt.Errorf("read this host's address: %w", err)
	}
	has, err := MTU(addr)
	if err == nil && has < int(n.GetMtu()) {
		return fmt.Errorf("network.mtu is %d, but the interface of %s has an MTU of %d; raise the interface's, or lower network.mtu",
			n.GetMtu(), addr, has)
	}
	return err
}

// MTU returns that of the interface with the given address. Pods can use all of it, since nothing
// wraps their packets.
func MTU(addr netip.Addr) (int, error) {
	if addr.IsLoopback() {
		return ethernetMTU, nil
	}
	addrs, err := netdump.Addresses()
	if err != nil {
		return 0, fmt.Errorf("list this host's addresses: %w", err)
	}
	for _, a := range addrs {
		if netdump.Addr(a.IP) != addr.Unmap() {
			continue
		}
		link, err := netlink.LinkByIndex(a.LinkIndex)
		if err != nil {
			return 0, fmt.Errorf("read the interface of %s: %w", addr, err)
		}
		if link.Attrs().EncapType == "loopback" {
			return ethernetMTU, nil
		}
		return link.Attrs().MTU, nil
	}
	return 0, fmt.Errorf("no interface has this node's address %s: restore it, or reset the host and join again", addr)
}
