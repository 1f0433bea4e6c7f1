//go:build lab

package preflight

import (
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/nstest"
)

func TestTheKernelIsTriedAndTheHostStaysAsItWas(t *testing.T) {
	if !nstest.Enter(t) {
		return
	}
	const state = "ip link; tc qdisc; nft list ruleset; ipset list; cat /proc/net/ip_tables_names /proc/net/ip_vs 2>/dev/null || true"
	before, k := nstest.Shell(t, state), readKernel("/")
	// Were this to fail, the legacy tables would answer in its place.
	if err := askCompat(nftables.TableFamilyIPv4, "comment", 0); err != nil {
		t.Fatal("nftables has no extension of iptables:", err)
	}
	h := host{kernelRoot: "/", Options: Options{Root: "/"}}
	for _, h.Provider = range []string{"routed", "flannel", "cilium"} {
		if r := h.podNetwork(t.Context(), k); r.Level != OK || !strings.HasPrefix(r.Detail, "tried veth") {
			t.Errorf("%s: %+v", h.Provider, r)
		}
	}
	for _, h.ProxyMode = range []string{"nftables", "iptables"} {
		if r := h.proxyMode(t.Context(), k); r.Level != OK || !strings.HasPrefix(r.Detail, "tried nf_conntrack_netlink") {
			t.Errorf("%s: %+v", h.ProxyMode, r)
		}
	}
	if after := nstest.Shell(t, state); after != before {
		t.Errorf("the host has\n%s\nand it had\n%s", after, before)
	}

	h.ProxyMode, h.IPVSScheduler = "ipvs", "none"
	if r := h.proxyMode(t.Context(), k); r.Level != Failure || !strings.Contains(r.Detail, "ip_vs_none") ||
		strings.Contains(r.Detail, "ip_set") {
		t.Errorf("with a scheduler that no kernel has: %+v", r)
	}
	// Each of these is refused as a kernel refuses what it was built without.
	const noFamily = nftables.TableFamily(unix.NFPROTO_DECNET)
	r, _ := h.attempt(t.Context(), "a test", append(h.iptables("nomatch", "NOTARGET"), natRule("a family", noFamily),
		need{name: "a set", try: func() error { return createSet("a", "hash:none") }}))
	if want := "the kernel lacks iptables' nomatch match, iptables' NOTARGET target, a family, a set, for a test"; r.Detail != want {
		t.Errorf("got %+v", r)
	}
}

func TestThePrintedCommandsOpenAFirewall(t *testing.T) {
	if !nstest.Enter(t) {
		return
	}
	t.Setenv("XTABLES_LOCKFILE", "/run/xtables.lock")
	listener, err := net.Listen("tcp", "127.0.0.1:10250")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	// Only the first packet of a call meets the firewall's default.
	const replies = " -I INPUT -p tcp --sport 10250 -j ACCEPT"
	answers := func() bool {
		conn, err := net.DialTimeout("tcp", listener.Addr().String(), 500*time.Millisecond)
		return err == nil && conn.Close() == nil
	}
	h := host{kernelRoot: "/", Options: Options{Root: "/", Provider: "routed"}}
	h.PodRanges = []netip.Prefix{netip.MustParsePrefix("10.20.0.0/14")}
	for _, c := range []struct{ closes, forwards string }{
		{`nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; policy drop; }
			add rule inet wall in tcp sport 10250 accept; add chain inet wall on { type filter hook forward priority 0; policy drop; }'`,
			"nft insert rule inet wall on ip daddr 10.20.0.0/14 accept"},
		{"iptables -A INPUT -j REJECT; iptables -P FORWARD DROP; iptables" + replies, "iptables -I FORWARD -d 10.20.0.0/14 -j ACCEPT"},
		{"iptables-legacy -P INPUT DROP; iptables-legacy -P FORWARD DROP; iptables-legacy" + replies,
			"iptables-legacy -I FORWARD -s 10.20.0.0/14"},
	} {
		if r := h.plainFirewall(t.Context(), readKernel("/")); r.Level != OK {
			t.Errorf("with no firewall: %+v", r)
		}
		nstest.Shell(t, c.closes)
		r := h.plainFirewall(t.Context(), readKernel("/"))
		if r.Level != Warning || !strings.Contains(r.Fix, c.forwards) || answers() {
			t.Fatalf("after %s: %+v", c.closes, r)
		}
		_, commands, _ := strings.Cut(r.Fix, "\n")
		if nstest.Shell(t, commands); !answers() {
			t.Errorf("the kubelet's port is closed after\n%s", commands)
		}
		nstest.Shell(t, "nft flush ruleset")
	}
}
