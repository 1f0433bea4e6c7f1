//go:build !linux

package address

import (
	"errors"
	"net"
	"net/netip"
)

func localAddresses() ([]local, error) {
	addrs, err := net.InterfaceAddrs()
	var locals []local
	for _, a := range addrs {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			locals = append(locals, local{addr: prefix.Addr()})
		}
	}
	return locals, err
}

func defaultSource([]local) (netip.Addr, error) {
	return netip.Addr{}, errors.New("the default route is found only on Linux")
}
