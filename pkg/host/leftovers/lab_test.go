//go:build lab

package leftovers

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/classifier"
	"github.com/eyewall-k8s/eyewall/pkg/host/internal/nstest"
)

// strangers are other programs' things, with names as near to ours as real ones come.
const strangers = `
ip link add eth0 type veth peer name lxcbr0-nic; ip link set eth0 up; ip link set lxcbr0-nic up
ip address add 192.0.2.1/24 dev eth0; tc qdisc add dev eth0 clsact
ip link add cni-podman0 type bridge; ip link add flannel.4096 type vxlan id 4096 dstport 4789
ip rule add priority 50 from 192.0.2.1 table 7; ip route add 198.51.100.0/24 dev eth0 table 7
nft add table ip kube-proxy-mine; nft add table inet filter
ipset create KUBE-SRC-ABCDEFGHIJKLMNOP hash:ip
for iptables in iptables-nft iptables-legacy; do
  $iptables -N KUBE-ROUTER-FORWARD; $iptables -A FORWARD -m conntrack --ctstate NEW -j KUBE-ROUTER-FORWARD
  $iptables -A INPUT -p tcp -m multiport --dports 22,80 -m comment --comment "not -j KUBE-FORWARD" -j REJECT
  $iptables -t nat -N DOCKER; $iptables -t nat -A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
  $iptables -t nat -A OUTPUT -p tcp --dport 1 -j DNAT --to 192.0.2.9:2; $iptables -t nat -A POSTROUTING -o eth0 -j MASQUERADE
  $iptables -t mangle -A PREROUTING -j MARK --set-mark 1; $iptables -t raw -A OUTPUT -p udp -j CT --notrack
done
mkdir -p etc/cni/net.d opt/cni/bin var/lib/cni/networks/podman var/lib/cni/results run/sysctl.d run/cni-ipam-state
mkdir -p sys/fs/bpf/tc/globals /run/kept
touch etc/cni/net.d/87-podman.conflist opt/cni/bin/bridge var/lib/cni/results/flannel-two-$ID-eth0 sys/fs/bpf/tc/globals/mine /run/kept/file
`

// chain makes one in both back ends, with a jump to it.
const chain = `chain() { for iptables in iptables-nft iptables-legacy; do
  $iptables -t $1 -N $3; $iptables -t $1 -A $3 -j RETURN; $iptables -t $1 -I $2 -m comment --comment "for a \"reason\"" -j $3
done; }
`

func TestEachMakersTracesGoAndNothingElse(t *testing.T) {
	if !nstest.Enter(t) {
		return
	}
	root := t.TempDir()
	shell := func(script string) string {
		return nstest.Shell(t, "cd "+root+"; export XTABLES_LOCKFILE=/run/xtables.lock; ID="+strings.Repeat("0a", 32)+"\n"+chain+script)
	}
	state := func() string {
		return shell(`ip -brief link | cut -d' ' -f1; ip rule; ip -6 rule; ip -4 route show table all
			ip -6 route show table 2004 2>/dev/null || true
			tc filter show dev eth0 ingress; ipset list -name; nft list tables | grep -v ' ip6\? \(filter\|nat\|mangle\|raw\)$'
			(iptables-nft-save; iptables-legacy-save) 2>/dev/null | grep -v '^#' | sed 's/ \[.*\]$//'; find . /run/kept | sort`)
	}
	shell(strangers)
	attach(t, "not_cil_mine", 2)
	before := state()
	for maker, script := range map[string]string{
		"kubelet": "chain filter INPUT KUBE-FIREWALL; chain mangle OUTPUT KUBE-IPTABLES-HINT; chain nat OUTPUT KUBE-KUBELET-CANARY",
		"routed":  "mkdir run/cni-ipam-state/eyewall; touch run/cni-ipam-state/eyewall/10.20.0.2 var/lib/cni/results/eyewall-$ID-eth0",
		"flannel": `ip link add cni0 up type bridge; ip address add 10.20.1.1/24 dev cni0
			ip link add flannel.1 up type vxlan id 1 dstport 8472; ip route add 10.20.2.0/24 via 10.20.2.0 dev flannel.1 onlink
			ip link add flannel-v6.1 type vxlan id 1 local ::1 dstport 8473; nft add table ip flannel-ipv4
			chain filter FORWARD FLANNEL-FWD; chain nat POSTROUTING FLANNEL-POSTRTG
			mkdir run/flannel var/lib/cni/flannel var/lib/cni/networks/flannel
			touch etc/cni/net.d/10-flannel.conflist opt/cni/bin/flannel run/flannel/subnet.env var/lib/cni/networks/flannel/10.20.1.2`,
		"cilium": `ip link add cilium_host up type veth peer name cilium_net; ip link add cilium_vxlan type vxlan external dstport 8472
			ip link add lxc_health type veth peer name lxc0123456789ab; ip route add 10.20.2.0/24 dev cilium_host
			for ip in "ip -4" "ip -6"; do
			  $ip rule add priority 100 table local protocol kernel; $ip rule del priority 0
			  $ip rule add priority 9 fwmark 0x200/0xf00 table 2004; $ip route add local default dev lo table 2004
			done; ip route add default dev eth0 table 2005
			chain raw PREROUTING CILIUM_PRE_raw; chain nat POSTROUTING OLD_CILIUM_POST_nat; ipset create cilium_node_set_v4 hash:ip
			mv etc/cni/net.d/87-podman.conflist etc/cni/net.d/87-podman.conflist.cilium_bak
			mkdir -p run/cilium/cgroupv2 sys/fs/bpf/cilium/devices; mount --bind /run/kept run/cilium/cgroupv2
			touch etc/cni/net.d/05-cilium.conflist opt/cni/bin/cilium-cni run/sysctl.d/99-zzz-cilium.conf sys/fs/bpf/tc/globals/cilium_lxc`,
		KubeProxy: `nft add table ip kube-proxy; nft add table ip6 kube-proxy
			chain filter FORWARD KUBE-FORWARD; chain nat OUTPUT KUBE-SERVICES; chain nat KUBE-SERVICES KUBE-SVC-NPX46M4PTMTKRN6Y
			for a in A B C D E F G H I J K L M N O P; do for b in A B C D E F G H I J K L M N O P; do
			  echo ":KUBE-SEP-AAAAAAAAAAAAAA$a$b - [0:0]"; echo "-A KUBE-SVC-NPX46M4PTMTKRN6Y -j KUBE-SEP-AAAAAAAAAAAAAA$a$b"
			done; done | sed '1i*nat' | sed '$aCOMMIT' | iptables-nft-restore --noflush
			ipset create KUBE-CLUSTER-IP hash:ip,port; ipset create KUBE-6-LOAD-BALANCER-SOURCE-CID hash:ip,port,net family inet6`,
	} {
		shell(script)
		if maker == "cilium" {
			attach(t, "cil_from_netdev-eth0", 1)
		}
		left := state()
		if err := Remove(root, "none"); err != nil || state() != left || left == before {
			t.Fatalf("%s: a host with no network of ours was changed, or had nothing to remove: %v", maker, err)
		}
		for range 2 {
			if err := Remove(root, maker); err != nil {
				t.Errorf("%s: %v", maker, err)
			}
		}
		if after := state(); after != before {
			t.Fatalf("after %s, the host has\n%s\n\nand it had\n%s", maker, after, before)
		}
	}
}

// attach puts a classifier that passes every packet on eth0.
func attach(t *testing.T, name string, priority uint16) {
	program, err := classifier.Load()
	link, linkErr := netlink.LinkByName("eth0")
	if err != nil || linkErr != nil {
		t.Fatal(err, linkErr)
	}
	defer unix.Close(program)
	if err := netlink.FilterAdd(&netlink.BpfFilter{Fd: program, Name: name, DirectAction: true, FilterAttrs: netlink.FilterAttrs{
		LinkIndex: link.Attrs().Index, Parent: netlink.HANDLE_MIN_INGRESS, Handle: 1, Protocol: unix.ETH_P_ALL, Priority: priority,
	}}); err != nil {
		t.Fatal(err)
	}
}

func TestAHostThatReturnsWithAnotherSubnetStartsAPod(t *testing.T) {
	if !nstest.Enter(t) {
		return
	}
	root := t.TempDir()
	// This is what flannel's plugin hands to the bridge plugin.
	startPod := func(n int) (string, error) {
		nstest.Shell(t, fmt.Sprint("ip netns add pod", n))
		cmd := exec.CommandContext(t.Context(), "sh", "-c", "PATH=$CNI_PATH exec bridge")
		cmd.Env = []string{
			"CNI_COMMAND=ADD", "CNI_CONTAINERID=a", "CNI_IFNAME=eth0", fmt.Sprint("CNI_NETNS=/run/netns/pod", n),
			"CNI_PATH=/usr/lib/cni:/opt/cni/bin",
		}
		cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"cniVersion": "0.4.0", "name": "flannel", "type": "bridge", "isDefaultGateway": true,
			"ipam": {"type": "host-local", "subnet": "10.20.%d.0/24", "dataDir": %q}}`, n, root+"/var/lib/cni/networks"))
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := startPod(1); err != nil {
		t.Fatal(err, out)
	}
	if out, err := startPod(2); err == nil {
		t.Fatal("the old subnet is not in the way:", out)
	}
	if err := Remove(root, "flannel"); err != nil {
		t.Fatal(err)
	}
	if out, err := startPod(3); err != nil {
		t.Fatal(err, out)
	}
}

func TestOnlyKubeProxysVirtualServersGo(t *testing.T) {
	if _, err := os.Stat("/proc/net/ip_vs"); err != nil {
		t.Skip("this kernel has not loaded IPVS")
	}
	if !nstest.Enter(t) {
		return
	}
	nstest.Shell(t, `ip link add kube-ipvs0 type dummy; ip address add 10.3.0.1/32 dev kube-ipvs0
		ipset create KUBE-NODE-PORT-TCP bitmap:port range 0-65535; ipset add KUBE-NODE-PORT-TCP 30080`)
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_RAW)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(socket)
	for port, address := range map[uint16][]byte{443: {10, 3, 0, 1}, 30080: {192, 0, 2, 1}, 80: {192, 0, 2, 1}} {
		// struct ip_vs_service_user, for IP_VS_SO_SET_ADD.
		service := make([]byte, 44)
		binary.NativeEndian.PutUint16(service, unix.IPPROTO_TCP)
		copy(service[4:], address)
		binary.BigEndian.PutUint16(service[8:], port)
		copy(service[16:], "rr")
		if err := unix.SetsockoptString(socket, unix.IPPROTO_IP, 1154, string(service)); err != nil {
			t.Fatal(err)
		}
	}
	if err := Remove(t.TempDir(), KubeProxy); err != nil {
		t.Fatal(err)
	}
	if left := nstest.Shell(t, "grep ^TCP /proc/net/ip_vs; ip link | grep kube || ipset list -name"); left != "TCP  C0000201:0050 rr" {
		t.Errorf("left %q", left)
	}
}
