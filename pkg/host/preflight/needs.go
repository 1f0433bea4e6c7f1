package preflight

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/host/internal/classifier"
)

// families are those of the pods' addresses.
func (h host) families() (all []nftables.TableFamily) {
	if len(h.PodRanges) == 0 || slices.ContainsFunc(h.PodRanges, func(p netip.Prefix) bool { return p.Addr().Is4() }) {
		all = append(all, nftables.TableFamilyIPv4)
	}
	if slices.ContainsFunc(h.PodRanges, func(p netip.Prefix) bool { return p.Addr().Is6() }) {
		all = append(all, nftables.TableFamilyIPv6)
	}
	return all
}

func (h host) proxyNeeds(k kernel) []need {
	needs := []need{{name: "nf_conntrack_netlink", try: func() error {
		_, err := netlink.ConntrackTableList(netlink.ConntrackTable, unix.AF_INET)
		return inNetfilter(err)
	}}}
	switch h.ProxyMode {
	case "nftables":
		for _, family := range h.families() {
			suffix := map[nftables.TableFamily]string{nftables.TableFamilyIPv4: "ipv4", nftables.TableFamilyIPv6: "ipv6"}[family]
			needs = append(needs, natRule("CONFIG_NF_TABLES_"+strings.ToUpper(suffix), family),
				natRule("nft_masq", family, &expr.Masq{FullyRandom: true}),
				natRule("nft_ct", family, &expr.Ct{Register: 1, Key: expr.CtKeySTATE}),
				natRule("nft_numgen", family, &expr.Numgen{Register: 1, Modulus: 2, Type: unix.NFT_NG_RANDOM}),
				nftRule("nft_nat", family, nftables.ChainTypeNAT, nftables.ChainHookOutput,
					&expr.Immediate{Register: 1, Data: []byte{0, 80}}, &expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(family), RegProtoMin: 1}),
				nftRule("nft_fib_"+suffix, family, nftables.ChainTypeFilter, nftables.ChainHookInput,
					&expr.Fib{Register: 1, FlagDADDR: true, ResultADDRTYPE: true}),
				nftRule("nft_reject_"+suffix, family, nftables.ChainTypeFilter, nftables.ChainHookInput, &expr.Reject{}))
		}
		return needs
	case "ipvs":
		scheduler := cmp.Or(h.IPVSScheduler, "rr")
		needs = append(needs,
			need{name: "ip_vs", load: true, try: func() error { _, err := netlink.GenlFamilyGet("IPVS"); return err }},
			need{name: "ip_vs_" + scheduler, load: true, try: func() error { return addVirtualServer(scheduler) }},
			need{name: "CONFIG_IP_VS_NFCT", try: func() error { _, err := os.Stat("/proc/sys/net/ipv4/vs/conntrack"); return err }})
		// Loading this one would give the host an interface.
		if k.supports(feature{module: "dummy", option: "DUMMY"}) != loadable {
			needs = append(needs, link("dummy", &netlink.Dummy{}))
		}
		for _, kind := range []string{"hash:ip", "hash:ip,port", "hash:ip,port,ip", "hash:ip,port,net", "bitmap:port"} {
			name := "ip_set_" + strings.NewReplacer(":", "_", ",", "").Replace(kind)
			needs = append(needs, need{name: name, try: func() error { return createSet(name, kind) }})
		}
		return append(needs, h.iptables("comment", "conntrack", "addrtype", "mark", "set", "MARK", "MASQUERADE")...)
	}
	return append(needs, h.iptables("comment", "conntrack", "addrtype", "mark", "statistic", "MARK", "MASQUERADE", "DNAT", "REJECT")...)
}

func (h host) providerNeeds() []need {
	veth, bridge := link("veth", &netlink.Veth{PeerName: "peer"}), link("bridge", &netlink.Bridge{})
	vxlan := link("vxlan", &netlink.Vxlan{VxlanId: 1, Port: vxlanPort})
	switch config.Provider(h.Provider) {
	case config.Routed:
		return []need{
			veth, bridge, natRule("CONFIG_NF_TABLES_INET", nftables.TableFamilyINet),
			natRule("nft_masq", nftables.TableFamilyINet, &expr.Masq{FullyRandom: true}),
		}
	case config.Flannel:
		return append([]need{veth, bridge, vxlan}, h.iptables("comment", "mark", "MASQUERADE")...)
	}
	return append([]need{veth, vxlan, {name: "CONFIG_BPF_SYSCALL", try: loadClassifier}, {name: "sch_ingress", try: addClsact}},
		h.iptables("comment", "mark", "MARK", "MASQUERADE", "CT")...)
}

func link(module string, l netlink.Link) need {
	*l.Attrs() = netlink.NewLinkAttrs()
	l.Attrs().Name = "try-" + module
	return need{name: module, try: func() error { return netlink.LinkAdd(l) }}
}

func loadClassifier() error {
	fd, err := classifier.Load()
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func addClsact() error {
	const loopback = 1
	return netlink.QdiscAdd(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{
		LinkIndex: loopback, Handle: netlink.MakeHandle(0xffff, 0), Parent: netlink.HANDLE_CLSACT,
	}})
}

// inNetfilter takes the error of a valid request, which netfilter calls invalid only if it lacks the part that was asked.
func inNetfilter(err error) error {
	if errors.Is(err, unix.EINVAL) {
		return unix.EOPNOTSUPP
	}
	return err
}

func createSet(name, kind string) error {
	if _, _, err := netlink.IpsetProtocol(); err != nil {
		return inNetfilter(err)
	}
	return netlink.IpsetCreate(name, kind, netlink.IpsetCreateOptions{PortTo: 1})
}

func natRule(name string, family nftables.TableFamily, rule ...expr.Any) need {
	return nftRule(name, family, nftables.ChainTypeNAT, nftables.ChainHookPostrouting, rule...)
}

func nftRule(name string, family nftables.TableFamily, kind nftables.ChainType, hook *nftables.ChainHook, rule ...expr.Any) need {
	return need{name: name, try: func() error {
		conn := &nftables.Conn{}
		table := conn.AddTable(&nftables.Table{Name: name, Family: family})
		chain := conn.AddChain(&nftables.Chain{Name: "try", Table: table, Type: kind, Hooknum: hook, Priority: nftables.ChainPriorityFilter})
		if len(rule) > 0 {
			conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
		}
		return conn.Flush()
	}}
}

// These are from linux/ip_vs.h, ip_tables.h and ip6_tables.h.
const (
	ipvsAddService = 1154
	legacyGetInfo  = 64
	// The options that ask for a match. The next of each asks for a target.
	legacyMatchV4, legacyMatchV6 = 66, 68
)

// withRawSocket gives a socket through which netfilter and IPVS take their older requests, and the level of those.
func withRawSocket(family nftables.TableFamily, use func(fd, level int) error) error {
	domain, level := unix.AF_INET, unix.IPPROTO_IP
	if family == nftables.TableFamilyIPv6 {
		domain, level = unix.AF_INET6, unix.IPPROTO_IPV6
	}
	fd, err := unix.Socket(domain, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fd, level)
}

func addVirtualServer(scheduler string) error {
	// This is struct ip_vs_service_user.
	service := make([]byte, 44)
	binary.NativeEndian.PutUint16(service, unix.IPPROTO_TCP)
	copy(service[4:], []byte{192, 0, 2, 1})
	binary.BigEndian.PutUint16(service[8:], 80)
	copy(service[16:31], scheduler)
	return withRawSocket(nftables.TableFamilyIPv4, func(fd, level int) error {
		return unix.SetsockoptString(fd, level, ipvsAddService, string(service))
	})
}

func askLegacy(family nftables.TableFamily, option int, request []byte) error {
	return withRawSocket(family, func(fd, level int) error {
		size := uint32(len(request))
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), uintptr(option),
			uintptr(unsafe.Pointer(&request[0])), uintptr(unsafe.Pointer(&size)), 0)
		if errno != 0 {
			return errno
		}
		return nil
	})
}

// iptables needs a nat table and some extensions, of which the targets are in capitals. The command in a pod works through
// nftables or the legacy tables, whichever the kernel has.
func (h host) iptables(extensions ...string) (needs []need) {
	for _, family := range h.families() {
		command, module, matchOption := "iptables", "iptable_nat", legacyMatchV4
		if family == nftables.TableFamilyIPv6 {
			command, module, matchOption = "ip6tables", "ip6table_nat", legacyMatchV6
		}
		legacy := false
		needs = append(needs, need{name: module, load: true, try: func() error {
			if legacy = natRule(command, family).try() != nil || askCompat(family, "comment", 0) != nil; !legacy {
				return nil
			}
			// This is struct ipt_getinfo.
			return askLegacy(family, legacyGetInfo, append([]byte("nat"), make([]byte, 81)...))
		}})
		for _, name := range extensions {
			kind, isTarget := "match", 0
			if name == strings.ToUpper(name) {
				kind, isTarget = "target", 1
			}
			needs = append(needs, need{name: fmt.Sprintf("%s' %s %s", command, name, kind), try: func() error {
				if !legacy {
					return askCompat(family, name, uint32(isTarget))
				}
				// This is struct xt_get_revision.
				return anyRevision(askLegacy(family, matchOption+isTarget, append([]byte(name), make([]byte, 30-len(name))...)))
			}})
		}
	}
	return needs
}

// anyRevision passes the answer that an extension is there, though not in its first revision.
func anyRevision(err error) error {
	if errors.Is(err, unix.EPROTONOSUPPORT) {
		return nil
	}
	return err
}

// askCompat asks nftables for an extension of iptables.
func askCompat(family nftables.TableFamily, name string, isTarget uint32) error {
	// The answer is marked as one of many, and only the acknowledgement ends the wait for more.
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFT_COMPAT<<8, unix.NLM_F_ACK)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: uint8(family), Version: nl.NFNETLINK_V0})
	request.AddData(nl.NewRtAttr(unix.NFTA_COMPAT_NAME, nl.ZeroTerminated(name)))
	request.AddData(nl.NewRtAttr(unix.NFTA_COMPAT_REV, nl.BEUint32Attr(0)))
	request.AddData(nl.NewRtAttr(unix.NFTA_COMPAT_TYPE, nl.BEUint32Attr(isTarget)))
	_, err := request.Execute(unix.NETLINK_NETFILTER, 0)
	return inNetfilter(anyRevision(err))
}
