package address

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func TestResolve(t *testing.T) {
	var locals []local
	for _, text := range strings.Fields("127.0.0.1 ::1 192.0.2.11 ~192.0.2.99 10.1.0.5 10.2.0.1 2001:db8::11 ~2001:db8::abcd fe80::1") {
		text, passing := strings.CutPrefix(text, "~")
		locals = append(locals, local{addr: netip.MustParseAddr(text), passing: passing})
	}
	for flag, want := range map[string]string{
		"192.0.2.11":                  "[192.0.2.11]",
		"192.0.2.99":                  "[192.0.2.99]",
		"::ffff:192.0.2.11":           "[192.0.2.11]",
		"127.0.0.9":                   "[127.0.0.9]",
		"127.0.0.0/8":                 "[127.0.0.1]",
		"192.0.2.0/24":                "[192.0.2.11]",
		"10.2.0.1/8":                  "[10.2.0.1]",
		"::/0":                        "[2001:db8::11]",
		"2001:db8::/64, 192.0.2.0/24": "[192.0.2.11 2001:db8::11]",
		"192.0.2.12":                  "on none of this host's interfaces (it has 192.0.2.11,",
		"198.51.100.0/24":             "no primary address",
		"10.0.0.0/8":                  "several of this host's addresses, [10.1.0.5 10.2.0.1]",
		"192.0.2.11,10.1.0.5":         "one IPv4 and one IPv6",
		"0.0.0.0":                     "cannot reach",
		"fe80::1":                     "cannot reach",
		"192.0.2.11:7443":             "neither an IP address nor a CIDR",
		"192.0.2.11,":                 "neither an IP address nor a CIDR",
	} {
		addrs, err := resolve(flag, locals)
		if want[0] == '[' && fmt.Sprint(addrs) != want || want[0] != '[' && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, %v; want %s", flag, addrs, err, want)
		}
	}
}

func TestResolveSeesTheRealLoopback(t *testing.T) {
	if addrs, err := Resolve("127.0.0.0/24"); err != nil || fmt.Sprint(addrs) != "[127.0.0.1]" {
		t.Errorf("got %v, %v", addrs, err)
	}
}

func TestNodeName(t *testing.T) {
	for hostname, want := range map[string]string{"Web-1.Example.": "web-1.example", "(none)": "", " ": ""} {
		if got, err := nodeName(hostname); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q, %v", hostname, got, err)
		}
	}
}
