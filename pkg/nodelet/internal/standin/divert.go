package standin

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// afterServices follows kube-proxy's rules, so that the host's own pods are taken too.
const afterServices = -90

func table() *nftables.Table {
	return &nftables.Table{Name: "eyewall-stand-in", Family: nftables.TableFamilyINet}
}

// listen opens a socket that can be handed connections to another port.
func listen(ctx context.Context, address netip.Addr) (net.Listener, error) {
	level, option := unix.SOL_IP, unix.IP_TRANSPARENT
	if address.Is6() {
		level, option = unix.SOL_IPV6, unix.IPV6_TRANSPARENT
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), level, option, 1) })
		return errors.Join(controlErr, err)
	}}
	// TPROXY finds no socket of Multipath TCP, which is Go's default.
	config.SetMultipathTCP(false)
	return config.Listen(ctx, "tcp", netip.AddrPortFrom(address, 0).String())
}

// divert hands the connections to a port of this host to a listener, but for the host's own. TPROXY changes no packet, so
// a firewall sees the port that it allows. It matches nothing once the listener has gone, so a nodelet that dies leaves no trap.
func divert(port uint16, to netip.AddrPort) error {
	const portOffset, loopbackIndex = 2, 1
	conn, table, address := &nftables.Conn{}, table(), to.Addr().Unmap()
	family := byte(unix.NFPROTO_IPV4)
	if address.Is6() {
		family = unix.NFPROTO_IPV6
	}
	// Adding first makes the deletion valid.
	conn.AddTable(table)
	conn.DelTable(table)
	conn.AddTable(table)
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: "prerouting", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookPrerouting,
		Priority: nftables.ChainPriorityRef(afterServices),
	})
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
		&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{family}},
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{unix.IPPROTO_TCP}},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: portOffset, Len: 2},
		&expr.Cmp{Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)},
		&expr.Meta{Key: expr.MetaKeyIIF, Register: 1},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: binary.NativeEndian.AppendUint32(nil, loopbackIndex)},
		// Any address of the host, so that one which keepalived or kube-vip holds here counts.
		&expr.Fib{Register: 1, FlagDADDR: true, ResultADDRTYPE: true},
		&expr.Cmp{Register: 1, Data: binary.NativeEndian.AppendUint32(nil, unix.RTN_LOCAL)},
		&expr.Immediate{Register: 1, Data: address.AsSlice()},
		&expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, to.Port())},
		&expr.TProxy{Family: family, TableFamily: unix.NFPROTO_INET, RegAddr: 1, RegPort: 2},
	}})
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("write the nftables table inet %s, which needs nft_tproxy and nft_fib_inet: %w", table.Name, err)
	}
	return nil
}

func undivert() error {
	conn := &nftables.Conn{}
	conn.DelTable(table())
	return conn.Flush()
}
