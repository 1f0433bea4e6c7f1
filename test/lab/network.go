package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strconv"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	bridgeName    = "br0"
	gatewayNumber = 1
	lastNumber    = 254
)

// addresses writes the number in decimal digits in both families, so host 21 is fd99::21.
func addresses(number int) (ipv4, ipv6 netip.Addr) {
	digits := strconv.Itoa(number)
	return netip.MustParseAddr("10.99.0." + digits), netip.MustParseAddr("fd99::" + digits)
}

// hardwareAddress is fixed so that neighbours' caches stay right across a power cycle.
func hardwareAddress(number int) net.HardwareAddr {
	return net.HardwareAddr{0x02, 0x99, 0, 0, 0, byte(number)}
}

func portName(number int) string { return "port" + strconv.Itoa(number) }

// Gateway returns the bridge's addresses, where hosts reach what Listen serves.
func (l *Lab) Gateway() (ipv4, ipv6 netip.Addr) { return addresses(gatewayNumber) }

// inNetwork runs action on a thread in the network namespace of a process. Sockets that it opens
// stay in that namespace. Goroutines that it starts are not in it.
func inNetwork(process processID, action func() error) error {
	target, err := process.namespace("net")
	if err != nil {
		return err
	}
	defer target.Close()
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open("/proc/thread-self/ns/net")
		if err != nil {
			result <- err
			return
		}
		defer home.Close()
		if err := unix.Setns(int(target.Fd()), unix.CLONE_NEWNET); err != nil {
			result <- fmt.Errorf("enter a network namespace: %w", err)
			return
		}
		err = action()
		// A thread that cannot go home stays locked, and so ends with this goroutine.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}

func makeBridge(keeper processID) error {
	return inNetwork(keeper, func() error {
		// A router with no routes answers "unreachable", where a plain host would let callers time
		// out. Unlimited ICMP errors do the same for DNS queries, which nothing here serves.
		err := setNetworkSysctls(map[string]string{
			"ipv4/ip_forward":          "1",
			"ipv6/conf/all/forwarding": "1",
			"ipv4/icmp_ratemask":       "0",
			"ipv6/icmp/ratelimit":      "0",
		})
		if err != nil {
			return err
		}
		snooping := false // it drops neighbour discovery until hosts have announced their groups
		bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs(), MulticastSnooping: &snooping}
		bridge.Name, bridge.HardwareAddr = bridgeName, hardwareAddress(gatewayNumber)
		if err := netlink.LinkAdd(bridge); err != nil {
			return fmt.Errorf("create a bridge: %w; load the bridge module", err)
		}
		return bringUp(bridgeName, gatewayNumber)
	})
}

// plugIn connects a host's empty network namespace to the bridge.
func plugIn(keeper, host processID, number int) error {
	namespace, err := host.namespace("net")
	if err != nil {
		return err
	}
	defer namespace.Close()
	err = inNetwork(keeper, func() error {
		bridge, err := netlink.LinkByName(bridgeName)
		if err != nil {
			return err
		}
		cable := netlink.NewVeth(netlink.NewLinkAttrs())
		cable.Name, cable.MasterIndex, cable.Flags = portName(number), bridge.Attrs().Index, net.FlagUp
		cable.PeerName, cable.PeerHardwareAddr, cable.PeerNamespace = "eth0", hardwareAddress(number), netlink.NsFd(namespace.Fd())
		return netlink.LinkAdd(cable)
	})
	if err != nil {
		return fmt.Errorf("connect to the bridge: %w", err)
	}
	return inNetwork(host, func() error {
		// A new namespace inherits the machine's setting, which would hide a nodelet that fails to set it.
		if err := setNetworkSysctls(map[string]string{"ipv4/ip_forward": "0", "ipv6/conf/all/forwarding": "0"}); err != nil {
			return err
		}
		if err := bringUp("eth0", number); err != nil {
			return err
		}
		ipv4, ipv6 := addresses(gatewayNumber)
		for _, gateway := range []netip.Addr{ipv4, ipv6} {
			if err := netlink.RouteAdd(&netlink.Route{Gw: gateway.AsSlice()}); err != nil {
				return fmt.Errorf("add a default route via %s: %w", gateway, err)
			}
		}
		return nil
	})
}

// unplug frees the host's port now. The kernel would only do so some time after the host's death.
func unplug(keeper processID, number int) error {
	err := inNetwork(keeper, func() error {
		port, err := netlink.LinkByName(portName(number))
		if err != nil {
			return err
		}
		return netlink.LinkDel(port)
	})
	if err == nil || errors.Is(err, errPoweredOff) || errors.Is(err, unix.ENODEV) || errors.As(err, &netlink.LinkNotFoundError{}) {
		return nil
	}
	return fmt.Errorf("disconnect from the bridge: %w", err)
}

// bringUp gives a link its addresses, and starts it and the loopback.
func bringUp(name string, number int) error {
	// Duplicate address detection would keep IPv6 from working for the first seconds.
	if err := setNetworkSysctls(map[string]string{"ipv6/conf/" + name + "/accept_dad": "0"}); err != nil {
		return err
	}
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	ipv4, ipv6 := addresses(number)
	for _, address := range []*net.IPNet{
		{IP: ipv4.AsSlice(), Mask: net.CIDRMask(24, 32)},
		{IP: ipv6.AsSlice(), Mask: net.CIDRMask(64, 128)},
	} {
		if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: address, Flags: unix.IFA_F_NODAD}); err != nil {
			return fmt.Errorf("add %s to %s: %w", address, name, err)
		}
	}
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return errors.Join(netlink.LinkSetUp(loopback), netlink.LinkSetUp(link))
}

// setNetworkSysctls writes settings of the calling thread's network namespace.
func setNetworkSysctls(values map[string]string) error {
	for name, value := range values {
		if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0o644); err != nil {
			return fmt.Errorf("%w; the lab needs a writable /proc/sys and a kernel with IPv6", err)
		}
	}
	return nil
}
