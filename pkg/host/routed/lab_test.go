//go:build lab

package routed

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/nstest"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// twoHosts gives this namespace a link to another, whose loopback stands for its pods.
func twoHosts(t *testing.T) {
	nstest.Shell(t, `
		for key in ipv4/ip_forward ipv6/conf/all/forwarding ipv6/conf/default/accept_dad \
			bridge/bridge-nf-call-iptables bridge/bridge-nf-call-ip6tables; do echo 0 >/proc/sys/net/$key; done
		echo 1 >/proc/sys/net/ipv6/conf/default/accept_ra
		ip netns add peer
		ip link add eth0 mtu 1400 type veth peer name eth0 mtu 1400 netns peer
		ip addr add 192.0.2.1/24 dev eth0; ip addr add 2001:db8::1/64 dev eth0; ip link set eth0 up
		ip netns exec peer sh -ec '
			ip addr add 192.0.2.2/24 dev eth0; ip addr add 2001:db8::2/64 dev eth0 nodad
			ip link set eth0 up; ip link set lo up
			ip addr add 10.20.2.9/32 dev lo; ip addr add fd00:20:0:2::9/128 dev lo nodad
			ip route add 10.20.1.0/24 via 192.0.2.1; ip route add fd00:20:0:1::/64 via 2001:db8::1'`)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func syncs(t *testing.T, n *pb.RoutedNetwork, want ...string) {
	t.Helper()
	changed, err := Sync(n)
	if err != nil || strings.Join(changed, "\n") != strings.Join(want, "\n") {
		t.Fatalf("changed %q, %v; want %q", changed, err, want)
	}
}

func TestSyncConvergesAndRemoveUndoesIt(t *testing.T) {
	if !nstest.Enter(t) {
		return
	}
	twoHosts(t)
	must(t, Remove())
	must(t, RemoveBridge())
	nstest.Shell(t, "ip route add 10.99.0.0/24 via 192.0.2.9; nft add table inet other")

	n := network()
	syncs(t, &pb.RoutedNetwork{Keep: true, ClusterRanges: n.GetClusterRanges()})
	const table = "wrote the nftables table inet eyewall"
	syncs(t, n,
		"set net.ipv4.ip_forward to 1",
		"set net.ipv6.conf.eth0.accept_ra to 2",
		"set net.ipv6.conf.all.forwarding to 1",
		"set net.bridge.bridge-nf-call-iptables to 1",
		"set net.bridge.bridge-nf-call-ip6tables to 1",
		table,
		"added the route to 10.20.2.0/24 via 192.0.2.2",
		"added the route to fd00:20:0:2::/64 via 2001:db8::2")
	syncs(t, n)

	for _, damage := range []string{
		"nft delete table inet eyewall",
		"nft flush table inet eyewall",
		"nft insert rule inet eyewall postrouting accept",
		"nft 'add table inet eyewall { flags dormant; }'",
	} {
		nstest.Shell(t, damage)
		syncs(t, n, table)
		syncs(t, n)
	}

	n.Routes[2].Gateway, n.Routes[3].Gateway = "192.0.2.3", "2001:db8::3"
	syncs(t, n, "added the route to 10.20.2.0/24 via 192.0.2.3", "added the route to fd00:20:0:2::/64 via 2001:db8::3")
	syncs(t, n)
	n.Routes = n.Routes[:3]
	syncs(t, n, "removed the route to fd00:20:0:2::/64 via 2001:db8::3")

	nstest.Shell(t, "ip -n peer link set eth0 down")
	must(t, Remove())
	left := nstest.Shell(t, "ip route show proto 109; nft list tables; ip route show 10.99.0.0/24")
	if !strings.HasPrefix(left, "table inet other\n10.99.0.0/24") {
		t.Errorf("left:\n%s", left)
	}
}

func TestAGatewayOffTheLinkStopsNoOtherRoute(t *testing.T) {
	if !nstest.Enter(t) {
		return
	}
	twoHosts(t)
	nstest.Shell(t, "ip route add default via 192.0.2.2; ip -6 route add default via 2001:db8::2")
	n := network()
	n.Routes = append([]*pb.Route{
		{Subnet: "10.20.3.0/24", Gateway: "198.51.100.3"},
		{Subnet: "fd00:20:0:3::/64", Gateway: "2001:db8:1::3"},
	}, n.Routes...)
	if _, err := Sync(n); strings.Count(fmt.Sprint(err), "not on this host's link") != 2 {
		t.Errorf("got %v", err)
	}
	if routes, err := ourRoutes(); err != nil || len(routes) != 2 {
		t.Errorf("routes %v, %v", routes, err)
	}
}

func TestOnlyTrafficThatLeavesThePodsIsMasqueraded(t *testing.T) {
	if !nstest.Enter(t) {
		return
	}
	twoHosts(t)
	_, err := Sync(network())
	must(t, err)
	mtu, err := MTU(netip.MustParseAddr("192.0.2.1"))
	must(t, err)
	addPod(t, CNIConfig(network(), mtu))
	if link := nstest.Shell(t, "ip -n pod link show eth0"); !strings.Contains(link, "mtu 1400") {
		t.Errorf("the pod has %s", link)
	}

	var listener net.Listener
	within(t, "peer", func() (err error) { listener, err = net.Listen("tcp", "[::]:80"); return err })
	defer listener.Close()
	for destination, source := range map[string]string{
		"10.20.2.9": "10.20.1.2", "fd00:20:0:2::9": "fd00:20:0:1::2",
		"192.0.2.2": "192.0.2.1", "2001:db8::2": "2001:db8::1",
	} {
		within(t, "pod", func() error {
			conn, err := net.DialTimeout("tcp", net.JoinHostPort(destination, "80"), time.Minute)
			if err == nil {
				t.Cleanup(func() { conn.Close() })
			}
			return err
		})
		conn, err := listener.Accept()
		must(t, err)
		if got := conn.RemoteAddr().(*net.TCPAddr).IP.String(); got != source {
			t.Errorf("%s saw the pod as %s, want %s", destination, got, source)
		}
		conn.Close()
	}
	syncs(t, network())

	must(t, RemoveBridge())
	if _, err := net.InterfaceByName(Bridge); err == nil {
		t.Error("the bridge is still there")
	}
}

// addPod runs the real bridge plugin, as a runtime would.
func addPod(t *testing.T, file *pb.File) {
	var list struct {
		CNIVersion, Name string
		Plugins          []map[string]any
	}
	must(t, json.Unmarshal(file.GetContent(), &list))
	list.Plugins[0]["cniVersion"], list.Plugins[0]["name"] = list.CNIVersion, list.Name
	config, err := json.Marshal(list.Plugins[0])
	must(t, err)
	must(t, os.WriteFile("/run/bridge.json", config, 0o600))
	for _, dir := range []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"} {
		if _, err := os.Stat(dir + "/bridge"); err == nil {
			nstest.Shell(t, "ip netns add pod; CNI_COMMAND=ADD CNI_CONTAINERID=pod CNI_NETNS=/run/netns/pod CNI_IFNAME=eth0 "+
				"CNI_PATH="+dir+" "+dir+"/bridge </run/bridge.json")
			return
		}
	}
	t.Fatal("the CNI plugins are not installed; run `make e2e`, which installs them")
}

// within runs f in a named namespace, on a thread that ends with it.
func within(t *testing.T, name string, f func() error) {
	t.Helper()
	ns, err := os.Open("/run/netns/" + name)
	must(t, err)
	defer ns.Close()
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			err = f()
		}
		done <- err
	}()
	must(t, <-done)
}
