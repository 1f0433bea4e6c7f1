package leftovers

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/netdump"
)

// ipvsLink holds the address of every Service.
const ipvsLink = "kube-ipvs0"

// These are from linux/ip_vs.h.
const (
	ipvsDeleteService = 3
	ipvsGetService    = 4
	ipvsService       = 1

	serviceFamily  = 1
	serviceAddress = 3
	servicePort    = 4
)

// removeVirtualServers removes those at a Service's address or a node port. Any other may be keepalived's.
func removeVirtualServers() error {
	if _, err := os.Stat("/proc/net/ip_vs"); err != nil {
		return nil //nolint:nilerr // IPVS is not loaded.
	}
	addresses, ports, err := kubeProxysFrontEnds()
	if err != nil {
		return err
	}
	family, err := netlink.GenlFamilyGet("IPVS")
	if err != nil {
		return fmt.Errorf("reach IPVS: %w", err)
	}
	ask := func(command uint8, flags int, attributes []byte) ([][]byte, error) {
		request := nl.NewNetlinkRequest(int(family.ID), flags)
		request.AddRawData(append([]byte{command, 1, 0, 0}, attributes...))
		return request.Execute(unix.NETLINK_GENERIC, 0)
	}
	servers, err := ask(ipvsGetService, unix.NLM_F_DUMP, nil)
	if err != nil {
		return fmt.Errorf("list the virtual servers of IPVS: %w", err)
	}
	for _, message := range servers {
		// What lists a server also names it for deletion.
		server := message[nl.SizeofGenlmsg:]
		if at := frontEnd(server); at.IsValid() && (addresses[at.Addr()] || ports[at.Port()]) {
			if _, err := ask(ipvsDeleteService, unix.NLM_F_ACK, server); err != nil {
				return fmt.Errorf("delete the virtual server %s: %w", at, err)
			}
		}
	}
	return nil
}

func kubeProxysFrontEnds() (addresses map[netip.Addr]bool, ports map[uint16]bool, err error) {
	addresses, ports = map[netip.Addr]bool{}, map[uint16]bool{}
	sets, err := listSets(names("KUBE-(6-)?NODE-PORT-.+"))
	for _, set := range sets {
		for _, entry := range set.Entries {
			if entry.Port != nil {
				ports[*entry.Port] = true
			}
		}
	}
	link, linkErr := netlink.LinkByName(ipvsLink)
	if errors.As(linkErr, &netlink.LinkNotFoundError{}) {
		return addresses, ports, err
	}
	all, addressErr := netdump.Addresses()
	if err := errors.Join(err, linkErr, addressErr); err != nil {
		return nil, nil, err
	}
	for _, address := range all {
		if address.LinkIndex == link.Attrs().Index {
			addresses[netdump.Addr(address.IP)] = true
		}
	}
	return addresses, ports, nil
}

// frontEnd is not valid for a server that is chosen by a firewall mark.
func frontEnd(server []byte) netip.AddrPort {
	fields := attributes(attributes(server)[ipvsService])
	family, address, port := fields[serviceFamily], fields[serviceAddress], fields[servicePort]
	if len(family) != 2 || len(address) != 16 || len(port) != 2 {
		return netip.AddrPort{}
	}
	if binary.NativeEndian.Uint16(family) == unix.AF_INET {
		address = address[:4]
	}
	return netip.AddrPortFrom(netdump.Addr(address), binary.BigEndian.Uint16(port))
}

func attributes(data []byte) map[uint16][]byte {
	byType := map[uint16][]byte{}
	parsed, _ := nl.ParseRouteAttr(data)
	for _, attribute := range parsed {
		byType[attribute.Attr.Type&^unix.NLA_F_NESTED] = attribute.Value
	}
	return byType
}
