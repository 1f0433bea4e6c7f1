//go:build lab

package address

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/nstest"
)

func TestTheDefaultIsTheDefaultRoutesSource(t *testing.T) {
	if !nstest.Enter(t) {
		return
	}
	nstest.Shell(t, `ip link add eth0 type veth peer name eth1; ip link set eth0 up; ip link set eth1 up
		ip addr add 10.9.0.5/24 dev eth0; ip addr add 192.0.2.11/24 dev eth0; ip addr add 192.0.2.99/24 dev eth0
		ip addr add 198.51.100.7/24 dev eth1; ip addr add 2001:db8::11/64 dev eth0 nodad`)
	for _, step := range []struct{ change, want string }{
		{"ip route add unreachable default metric 900", "choose an address with --address (it has"},
		{"ip -6 route add default via fe80::1 dev eth0", "[2001:db8::11]"},
		{"ip route add default via 192.0.2.1 metric 200", "[192.0.2.11]"},
		{"ip route add default metric 100 nexthop via 198.51.100.1 nexthop via 198.51.100.2", "[198.51.100.7]"},
		{"ip route add default via 192.0.2.1 src 10.9.0.5 metric 50", "[10.9.0.5]"},
	} {
		nstest.Shell(t, step.change)
		if got := fmt.Sprint(Resolve("")); !strings.Contains(got, step.want) {
			t.Errorf("after %q: got %s, want %s", step.change, got, step.want)
		}
	}
	if got := fmt.Sprint(Resolve("192.0.2.0/24")); got != "[192.0.2.11] <nil>" {
		t.Errorf("a range with a floating address gave %s", got)
	}
}
