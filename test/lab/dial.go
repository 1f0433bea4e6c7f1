package lab

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// DialContext dials from the bridge. It fits http.Transport, rest.Config and the like.
// The address names an IP, "localhost" or a host of the lab.
func (l *Lab) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return l.dialFrom(ctx, l.record.Keeper, network, address)
}

// DialContext is Lab.DialContext from inside the host. It also dials the host's Unix sockets.
func (h *Host) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	id, err := h.init()
	if err != nil {
		return nil, err
	}
	if network == "unix" {
		return new(net.Dialer).DialContext(ctx, network, h.Path(address))
	}
	return h.lab.dialFrom(ctx, id, network, address)
}

// Listen listens on the bridge, where every host can reach it. The address is like ":0" or
// "10.99.0.1:8080".
func (l *Lab) Listen(network, address string) (listener net.Listener, err error) {
	if strings.HasPrefix(address, ":") {
		// Naming the address makes the listener's Addr one that hosts can dial.
		ipv4, ipv6 := l.Gateway()
		if strings.HasSuffix(network, "6") {
			address = net.JoinHostPort(ipv6.String(), address[1:])
		} else {
			address = net.JoinHostPort(ipv4.String(), address[1:])
		}
	}
	if address, err = l.resolve(network, address); err != nil {
		return nil, err
	}
	err = inNetwork(l.record.Keeper, func() error {
		listener, err = net.Listen(network, address)
		return err
	})
	return listener, err
}

func (l *Lab) dialFrom(ctx context.Context, process processID, network, address string) (conn net.Conn, err error) {
	if address, err = l.resolve(network, address); err != nil {
		return nil, err
	}
	err = inNetwork(process, func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// resolve turns an address into an IP and a port. Package net would look a name up and dial it on
// other goroutines, which are on the machine's network.
func (l *Lab) resolve(network, address string) (string, error) {
	name, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", err
	}
	if _, err := netip.ParseAddr(name); err == nil {
		return address, nil
	}
	ip, ipv6 := netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()
	if name != "localhost" {
		h, err := l.Host(name)
		if err != nil {
			return "", fmt.Errorf("resolve %s: the lab has no DNS; use an IP or the name of a host", address)
		}
		ip, ipv6 = h.IPv4, h.IPv6
	}
	if strings.HasSuffix(network, "6") {
		ip = ipv6
	}
	return net.JoinHostPort(ip.String(), port), nil
}
