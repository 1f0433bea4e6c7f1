package routed

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"
)

// Table is our nftables table, in the inet family. Nothing outside it is touched.
const Table = "eyewall"

func natChain() *nftables.Chain {
	return &nftables.Chain{
		Table:    &nftables.Table{Name: Table, Family: nftables.TableFamilyINet},
		Name:     "postrouting",
		Type:     nftables.ChainTypeNAT,
		Hooknum:  nftables.ChainHookPostrouting,
		Priority: nftables.ChainPriorityNATSource,
	}
}

func (c *changes) masquerade(ranges []netip.Prefix) error {
	chain := natChain()
	var rules []*nftables.Rule
	for _, pods := range ranges {
		rules = append(rules, masqueradeRule(chain, pods))
	}
	conn := &nftables.Conn{}
	if holds(conn, chain, rules) {
		return nil
	}
	// One transaction, so that no packet sees the table empty. Adding first makes the deletion valid.
	conn.AddTable(chain.Table)
	conn.DelTable(chain.Table)
	conn.AddTable(chain.Table)
	conn.AddChain(chain)
	for _, rule := range rules {
		conn.AddRule(rule)
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("write the nftables table inet %s, which needs root and Linux 5.2 or later with nf_tables: %w", Table, err)
	}
	c.note("wrote the nftables table inet %s", Table)
	return nil
}

// holds compares rules by their comments. Kernels differ in how they echo expressions, and a rule
// cannot be edited, only replaced.
func holds(conn *nftables.Conn, chain *nftables.Chain, rules []*nftables.Rule) bool {
	table, err := conn.ListTableOfFamily(Table, chain.Table.Family)
	if err != nil || table.Flags != 0 {
		return false
	}
	found, err := conn.GetRules(table, chain)
	return err == nil && slices.EqualFunc(found, rules, func(a, b *nftables.Rule) bool {
		return bytes.Equal(a.UserData, b.UserData) && len(a.Exprs) == len(b.Exprs)
	})
}

// masqueradeRule spares multicast, which passes this hook when it is bridged between pods.
func masqueradeRule(chain *nftables.Chain, pods netip.Prefix) *nftables.Rule {
	// The offsets are those of the addresses in the IP header.
	family, source, destination, multicast := byte(unix.NFPROTO_IPV4), uint32(12), uint32(16), "224.0.0.0/4"
	if pods.Addr().Is6() {
		family, source, destination, multicast = unix.NFPROTO_IPV6, 8, 24, "ff00::/8"
	}
	return &nftables.Rule{
		Table: chain.Table,
		Chain: chain,
		Exprs: slices.Concat(
			[]expr.Any{&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{family}}},
			matchAddress(source, expr.CmpOpEq, pods),
			matchAddress(destination, expr.CmpOpNeq, pods),
			matchAddress(destination, expr.CmpOpNeq, netip.MustParsePrefix(multicast)),
			// Without random ports, two pods can race for one and lose a SYN.
			[]expr.Any{&expr.Masq{FullyRandom: true}},
		),
		UserData: userdata.AppendString(nil, userdata.TypeComment, "traffic that leaves "+pods.String()),
	}
}

func matchAddress(offset uint32, op expr.CmpOp, prefix netip.Prefix) []expr.Any {
	addr := prefix.Addr().AsSlice()
	size := uint32(len(addr))
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: size},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: size, Mask: net.CIDRMask(prefix.Bits(), 8*len(addr)), Xor: make([]byte, size)},
		&expr.Cmp{Op: op, Register: 1, Data: addr},
	}
}

func removeTable() error {
	conn, table := &nftables.Conn{}, natChain().Table
	_, err := conn.ListTableOfFamily(Table, table.Family)
	if err == nil {
		conn.DelTable(table)
		err = conn.Flush()
	}
	// A kernel without netfilter's socket, or without nf_tables, has no table either.
	if err == nil || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EINVAL) {
		return nil
	}
	return fmt.Errorf("delete the nftables table inet %s: %w", Table, err)
}
