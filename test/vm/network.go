package vm

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/vishvananda/netlink"
)

const (
	// Gateway is the bridge's address, where the test and its servers are. DNS gives it for every name under ServerDomain.
	Gateway = "10.98.0.1"
	// ServerDomain is the only domain in which DNS has names.
	ServerDomain = "servers.test"

	bridgeName = "br0"
	// The numbers that a guest may have.
	firstGuest, lastGuest = 10, 39
)

// Address returns the address that DHCP gives the guest of a number.
func Address(number byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 98, 0, number}) }

func hardwareAddress(number byte) net.HardwareAddr {
	return net.HardwareAddr{0x02, 0x98, 0, 0, 0, number}
}

// StartNetwork makes the bridge, and serves DHCP and DNS on it. The process must be the one that Isolate started.
func StartNetwork(dir string) error {
	links, err := netlink.LinkList()
	if err != nil {
		return err
	}
	for _, link := range links {
		if link.Attrs().Flags&net.FlagUp != 0 {
			return fmt.Errorf("%s is up, so this is not a new network namespace; call Isolate first", link.Attrs().Name)
		}
	}
	// /proc is still the machine's, so this is the ID by which other processes know this one.
	self, err := filepath.EvalSymlinks("/proc/self")
	if err != nil {
		return err
	}
	if err := errors.Join(os.Symlink(self, filepath.Join(dir, processLink)), makeBridge()); err != nil {
		return err
	}
	// With no upstream server, it denies every other name at once, and its log shows who asked.
	cmd := exec.Command("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/", "--log-queries",
		"--interface="+bridgeName, "--bind-interfaces", "--address=/"+ServerDomain+"/"+Gateway, "--local=/"+ServerDomain+"/",
		"--dhcp-authoritative", "--leasefile-ro", fmt.Sprintf("--dhcp-range=%s,static,24h", Address(0)))
	for number := byte(firstGuest); number <= lastGuest; number++ {
		cmd.Args = append(cmd.Args, fmt.Sprintf("--dhcp-host=%s,%s", hardwareAddress(number), Address(number)))
	}
	return start(cmd, filepath.Join(dir, "dnsmasq.log"))
}

func makeBridge() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	// Without an address of its own, a bridge borrows one from its ports, which come and go.
	bridge.Name, bridge.HardwareAddr = bridgeName, hardwareAddress(1)
	if err := netlink.LinkAdd(bridge); err != nil {
		return fmt.Errorf("create a bridge: %w; load the bridge module", err)
	}
	address := &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(Gateway), Mask: net.CIDRMask(24, 32)}}
	return errors.Join(netlink.AddrAdd(bridge, address), netlink.LinkSetUp(bridge), netlink.LinkSetUp(loopback))
}

// addTap gives the bridge a port for QEMU to open.
func addTap(name string) error {
	bridge, err := netlink.LinkByName(bridgeName)
	if err != nil {
		return err
	}
	tap := &netlink.Tuntap{LinkAttrs: netlink.NewLinkAttrs(), Mode: netlink.TUNTAP_MODE_TAP, Flags: netlink.TUNTAP_NO_PI}
	tap.Name = name
	if err := netlink.LinkAdd(tap); err != nil {
		return fmt.Errorf("create %s: %w; load the tun module", name, err)
	}
	return errors.Join(netlink.LinkSetMaster(tap, bridge), netlink.LinkSetUp(tap))
}

// start starts a program that runs until it ends by itself or with the namespace. Its output, and how it ended, go to the file at log.
func start(cmd *exec.Cmd, log string) error {
	file, err := os.Create(log)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = file, file
	if err := cmd.Start(); err != nil {
		return errors.Join(err, file.Close())
	}
	go func() {
		defer file.Close()
		_ = cmd.Wait() // ProcessState says the same
		fmt.Fprintf(file, "\n%s%s\n", endMark, cmd.ProcessState)
	}()
	return nil
}
