package routed

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func network() *pb.RoutedNetwork {
	return &pb.RoutedNetwork{
		Subnets:       []string{"10.20.1.0/24", "fd00:20:0:1::/64"},
		ClusterRanges: []string{"10.20.0.0/14", "fd00:20::/48"},
		Routes: []*pb.Route{
			{Subnet: "10.20.1.0/24", Gateway: "192.0.2.1"},
			{Subnet: "fd00:20:0:1::/64", Gateway: "2001:db8::1"},
			{Subnet: "10.20.2.0/24", Gateway: "192.0.2.2"},
			{Subnet: "fd00:20:0:2::/64", Gateway: "2001:db8::2"},
		},
	}
}

func TestCNIConfig(t *testing.T) {
	const want = `{"cniVersion":"0.4.0","name":"eyewall","plugins":[` +
		`{"bridge":"eyewall0","forceAddress":true,"hairpinMode":true,"ipMasq":false,` +
		`"ipam":{"dataDir":"/run/cni-ipam-state","ranges":[[{"subnet":"10.20.1.0/24"}],[{"subnet":"fd00:20:0:1::/64"}]],"type":"host-local"},` +
		`"isDefaultGateway":true,"mtu":9000,"type":"bridge"},` +
		`{"capabilities":{"portMappings":true},"type":"portmap"}]}`
	file := CNIConfig(network(), 9000)
	var got bytes.Buffer
	err := json.Compact(&got, file.GetContent())
	if err != nil || got.String() != want || file.GetPath() != "/etc/cni/net.d/10-eyewall.conflist" {
		t.Errorf("%s holds %s, %v", file.GetPath(), &got, err)
	}
}

func TestRoutesLeadOnlyToOtherHosts(t *testing.T) {
	n := network()
	n.Routes = append(n.Routes, &pb.Route{Subnet: "fd00:20:0:3::/64", Gateway: "192.0.2.3"}, &pb.Route{Subnet: "10.20.4.0/24"})
	own, err := parsePrefixes(n.GetSubnets())
	if err != nil {
		t.Fatal(err)
	}
	wanted, failures := wantedRoutes(n.GetRoutes(), own)
	if fmt.Sprint(wanted) != "[the route to 10.20.2.0/24 via 192.0.2.2 the route to fd00:20:0:2::/64 via 2001:db8::2]" || len(failures) != 2 {
		t.Errorf("got %v, %v", wanted, failures)
	}
}

func TestMTUOfOddAddresses(t *testing.T) {
	if mtu, err := MTU(netip.MustParseAddr("127.0.0.7")); mtu != 1500 || err != nil {
		t.Errorf("loopback gave %d, %v", mtu, err)
	}
	if _, err := MTU(netip.MustParseAddr("2001:db8:dead::1")); err == nil {
		t.Error("no error for another host's address")
	}
}

func TestAStatedMTUHoldsOnlyUpToTheInterfaces(t *testing.T) {
	n := network()
	n.Routes[0].Gateway = "127.0.0.7"
	for stated, want := range map[uint32]string{1400: `"mtu": 1400`, 1500: `"mtu": 1500`, 9000: `"mtu": 1500`} {
		n.Mtu = stated
		if got := CNIConfig(n, 1500).GetContent(); !bytes.Contains(got, []byte(want)) {
			t.Errorf("%d gives %s", stated, got)
		}
		if err := checkMTU(n); (err != nil) != (stated > 1500) {
			t.Errorf("%d: got %v", stated, err)
		}
	}
}
