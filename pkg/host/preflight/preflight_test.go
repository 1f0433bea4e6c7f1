package preflight

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/detached"
)

type tree map[string]string

const modules = "lib/modules/6.8.0/"

func (files tree) write(t *testing.T) string {
	root := t.TempDir()
	all := tree{"proc/sys/kernel/osrelease": "6.8.0\n", "proc/net/tcp": "  sl  local_address\n"}
	maps.Copy(all, files)
	for name, content := range all {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	fmt.Fprint(w, text)
	w.Close()
	return b.String()
}

// listening gives a table with a wildcard listener on each port.
func listening(ports ...int) tree {
	var table string
	for _, port := range ports {
		table += fmt.Sprintf("0: %032d:%04X 0:0 0A 0:0 0:0 0 0 0 77\n", 0, port)
	}
	return tree{"proc/net/tcp6": table}
}

func TestChecks(t *testing.T) {
	monolithic := tree{"proc/config.gz": gzipped("CONFIG_NF_TABLES=y\n# CONFIG_IP_VS is not set\nCONFIG_IP_SET=y\n")}
	distribution := tree{
		modules + "modules.builtin": "kernel/net/bridge/bridge.ko\n",
		modules + "modules.dep": "kernel/net/ip_vs.ko.zst: kernel/lib/veth.ko.zst\n" +
			"kernel/net/ip_set.ko.zst:\nkernel/net/br_netfilter.ko.zst:\nkernel/net/vxlan.ko:\n",
	}
	plugins := tree{"usr/lib/cni/bridge": "", "usr/lib/cni/host-local": "", "usr/lib/cni/loopback": "", "usr/lib/cni/portmap": ""}
	stub := tree{"etc/resolv.conf": "nameserver 127.0.0.1\n"}
	etcd := tree{"var/lib/etcd/member/wal/0.wal": ""}

	for i, tc := range []struct {
		check   string
		files   tree
		options Options
		level   Level
		text    string
	}{
		{"runtime", nil, Options{}, Failure, "| install and start containerd"},
		{"address", nil, Options{Addresses: []netip.Addr{netip.MustParseAddr("2001:db8:dead::1")}}, Failure, "none of this host's interfaces"},
		{"kubelet", nil, Options{}, OK, "not known yet"},
		{"kubelet", nil, Options{KubernetesVersion: "v1.34.3"}, Warning,
			"will download it | if this host cannot reach the release site or kubelet.downloadURL, put the linux/"},
		{"kubelet", tree{"opt/eyewall/kubelet/v1.34.3/kubelet": "#!/bin/sh\necho Kubernetes v1.34.3"},
			Options{KubernetesVersion: "v1.34.3"}, OK, "v1.34.3 at"},

		{"resolver", stub, Options{HostResolvers: new(true)}, Failure, "dies of a loop | list your network's name servers in components.coredns"},
		{"resolver", stub, Options{}, Warning, "127.0.0.1"},
		{"resolver", stub, Options{HostResolvers: new(false)}, OK, "not checked"},
		{"resolver", nil, Options{HostResolvers: new(true)}, Warning, "no resolver"},
		{"resolver", tree{"etc/resolv.conf": "nameserver ::1\nnameserver 192.0.2.53\n"}, Options{HostResolvers: new(true)}, OK, "without"},

		{"leftovers", tree{"etc/cni/net.d/10-calico.conflist": ""}, Options{Provider: "routed"}, Warning, "10-calico.conflist"},
		{"CNI plugins", plugins, Options{Provider: "routed"}, OK, "found"},
		{"CNI plugins", tree{"opt/cni/bin/bridge": ""}, Options{Provider: "flannel"}, Failure, "no host-local, loopback, portmap in"},
		{"CNI plugins", nil, Options{}, Warning, "not known yet"},
		{"CNI plugins", nil, Options{Provider: "cilium"}, OK, "none needed"},

		{"proxy mode", monolithic, Options{ProxyMode: "nftables"}, OK, "has nf_tables"},
		{"proxy mode", monolithic, Options{ProxyMode: "ipvs"}, Failure, "components.kubeProxy.mode to nftables"},
		{"proxy mode", monolithic, Options{ProxyMode: "iptables"}, Failure, "lacks ip_tables"},
		{"proxy mode", monolithic, Options{}, OK, "supports nftables"},
		{"proxy mode", nil, Options{Provider: "cilium"}, OK, "no kube-proxy"},
		{"proxy mode", distribution, Options{ProxyMode: "ipvs"}, OK, "can load ip_vs"},
		{"proxy mode", distribution, Options{ProxyMode: "nftables"}, Failure, "lacks nf_tables"},
		{"proxy mode", tree{"boot/config-6.8.0": "CONFIG_NF_TABLES=m\n"}, Options{ProxyMode: "nftables"}, Failure, "install the modules"},
		{"proxy mode", tree{"sys/module/nf_tables/x": "", "sys/module/nft_compat/x": ""}, Options{ProxyMode: "iptables"}, OK, "nft_compat"},
		{"proxy mode", tree{"sys/module/nf_tables/x": "", "proc/sys/kernel/osrelease": "5.4.0-1"},
			Options{ProxyMode: "nftables"}, Failure, "5.13"},
		{"proxy mode", tree{"proc/kallsyms": "0 T nft_register_expr\n"}, Options{ProxyMode: "nftables"}, OK, "has nf_tables"},
		{"proxy mode", nil, Options{ProxyMode: "nftables"}, Warning, "cannot tell"},
		{"proxy mode", nil, Options{ProxyMode: "ipvs"}, Failure, "lacks ip_vs"},

		{"pod network", distribution, Options{Provider: "flannel"}, Failure, "lacks veth, for"},
		{"pod network", tree{"proc/sys/kernel/osrelease": "5.4.0-1"}, Options{Provider: "cilium"}, Failure, "needs 5.10"},
		{"pod network", tree{"proc/sys/kernel/osrelease": "4.18.0-553.el8_10.x86_64"}, Options{Provider: "cilium"}, Warning, "cannot tell"},
		{"pod network", tree{"proc/sys/kernel/osrelease": "4.19.0-1"}, Options{Provider: "routed"}, Failure, "needs 5.2"},
		{"ports", listening(4240), Options{Provider: "cilium"}, Failure, "4240, for Cilium"},
		{"firewall", tree{"proc/7/comm": "firewalld\n"}, Options{Provider: "cilium"}, Warning,
			"\nfirewall-cmd --permanent --add-port=10250/tcp --add-port=4240/tcp --add-port=8472/udp\nfirewall-cmd --reload"},
		{"firewall", tree{"etc/ufw/ufw.conf": "ENABLED=yes\n"}, Options{Controller: true}, Warning, "\nufw allow 7443/tcp\nufw allow 6443/tcp"},
		{"firewall", tree{"etc/ufw/ufw.conf": "ENABLED=no\n"}, Options{}, OK, ""},
		{"bridge netfilter", distribution, Options{Provider: "routed"}, OK, "can load"},
		{"bridge netfilter", tree{"proc/sys/net/bridge/x": ""}, Options{Provider: "routed"}, OK, "has br_netfilter"},
		{"bridge netfilter", monolithic, Options{Provider: "routed"}, Failure, "lacks br_netfilter"},
		{"bridge netfilter", monolithic, Options{Provider: "none"}, OK, "not needed"},

		{"ports", listening(6443, 7445, 10249), Options{}, OK, "free"},
		{"ports", listening(6443, 7445), Options{Controller: true, LocalProxy: true}, Failure,
			"6443, for kube-apiserver, is held by another process; port 7445"},
		{"ports", listening(10250), Options{Running: true}, OK, "own components"},

		{"cgroups", nil, Options{KubernetesVersion: "v1.34.3"}, OK, "v1"},
		{"cgroups", nil, Options{KubernetesVersion: "v1.35.0"}, Warning, "failCgroupV1: false"},
		{"cgroups", tree{"sys/fs/cgroup/cgroup.controllers": "cpuset cpu io memory pids\n"}, Options{KubernetesVersion: "v1.37.2"}, OK, "v2"},
		{"cgroups", tree{"sys/fs/cgroup/cgroup.controllers": "cpuset cpu io pids\n"}, Options{}, Failure, "memory | add cgroup_enable=memory"},
		{"cgroups", tree{"proc/cgroups": "cpu 1 1 1\ncpuacct 1 1 1\ncpuset 0 1 1\nmemory 2 1 0\npids 3 1 1\n"}, Options{}, Failure,
			": memory, cpuset |"},
		{"swap", tree{"proc/swaps": "Filename Type\n"}, Options{}, OK, "off"},
		{"swap", tree{"proc/swaps": "Filename Type\n/swap.img file\n"}, Options{}, Warning, "failSwapOn: false"},

		{"clock", nil, Options{ClockSkew: new(5 * time.Second)}, OK, "5s"},
		{"clock", nil, Options{ClockSkew: new(-6 * time.Second)}, Warning, "6s"},
		{"clock", nil, Options{ClockSkew: new(-10 * time.Hour)}, Failure, "certificates"},

		{"leftovers", etcd, Options{Controller: true}, Failure, "/var/lib/etcd/member"},
		{"leftovers", etcd, Options{Controller: true, Running: true}, OK, "already a node"},
		{"leftovers", etcd, Options{}, OK, "none"},
		{"leftovers", tree{"etc/kubernetes/kubelet.conf": ""}, Options{}, Failure, "controlplane-d adopt --plan"},
		{"leftovers", tree{"etc/kubernetes/kubeconfig": "", "var/lib/kubelet/kubeconfig": ""}, Options{}, Failure, "docs/adoption.md"},
	} {
		t.Run(fmt.Sprint(tc.check, i), func(t *testing.T) {
			t.Setenv("PATH", "")
			tc.options.Root = tc.files.write(t)
			byName := map[string]Result{}
			for _, r := range Run(t.Context(), tc.options) {
				if byName[r.Name] = r; (r.Fix == "") != (r.Level == OK) {
					t.Errorf("a fix goes with a problem, and only then: %+v", r)
				}
			}
			if r := byName[tc.check]; r.Level != tc.level || !strings.Contains(r.Detail+" | "+r.Fix, tc.text) {
				t.Errorf("got %+v, want %v with %q", r, tc.level, tc.text)
			}
		})
	}
}

func TestTheRuntimesPluginDirectoryIsTheOneThatCounts(t *testing.T) {
	h := host{Options: Options{Provider: "routed", Root: tree{"usr/lib/cni/bridge": ""}.write(t)}}
	if r := h.plugins(lookingIn("/opt/cni/bin")); !strings.HasPrefix(r.Detail, "no bridge") || !strings.HasSuffix(r.Fix, "/opt/cni/bin") {
		t.Errorf("got %+v", r)
	}
	h.Provider = "cilium"
	if r := h.plugins(lookingIn("/usr/lib/cni")); r.Level != Failure || !strings.Contains(r.Fix, "bin_dir") {
		t.Errorf("got %+v", r)
	}
}

func TestARealListenerIsTracedToItsProcess(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.2:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	want := netip.MustParseAddrPort(listener.Addr().String())
	h := host{kernelRoot: "/", Options: Options{Addresses: []netip.Addr{netip.MustParseAddr("127.0.0.3")}}}
	if h.collides(want.Addr()) {
		t.Error("a listener on another address collides")
	}
	for line := range strings.Lines(readText("/proc/net/tcp")) {
		if at, inode, listens := parseListener(line); listens && at == want {
			if got := h.holder(inode); !strings.HasSuffix(got, fmt.Sprintf("(process %d)", os.Getpid())) {
				t.Errorf("held by %s", got)
			}
			return
		}
	}
	t.Errorf("did not find %s", want)
}

func TestTheKubeletThatNodeletLeftMayHoldItsPorts(t *testing.T) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	file, err := socket.(*net.TCPListener).File()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	info, _ := file.Stat()
	// The table says that the socket is on the kubelet's port, and that another holds the proxy's.
	table := fmt.Sprintf("0: %08d:%04X 0:0 0A 0:0 0:0 0 0 0 %d\n", 0, 10250, info.Sys().(*syscall.Stat_t).Ino)
	root := tree{"proc/net/tcp": table, "proc/net/tcp6": listening(7445)["proc/net/tcp6"]}.write(t)
	h := host{kernelRoot: root, Options: Options{Root: root}}

	cmd := exec.Command("sleep", "600")
	cmd.ExtraFiles = []*os.File{file}
	output, err := detached.Beneath(root).Start(cmd, detached.Origin{})
	if err != nil {
		t.Fatal(err)
	}
	stop := sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		output.CopyTo(io.Discard)(time.Minute)
	})
	defer stop()
	process := fmt.Sprint("/proc/", cmd.Process.Pid)
	if err := os.Symlink(process, root+process); err != nil {
		t.Fatal(err)
	}
	if r := h.ports(); r.Level != OK || !strings.Contains(r.Detail, "nodelet left running") {
		t.Errorf("with our own kubelet: %+v", r)
	}
	h.LocalProxy = true
	if r := h.ports(); r.Level != Failure || strings.Contains(r.Detail, "10250") {
		t.Errorf("with a stranger on the proxy's port: %+v", r)
	}
	stop()
	if r := h.ports(); !strings.Contains(r.Detail, "10250") {
		t.Errorf("with a stranger on the kubelet's port: %+v", r)
	}
}

func TestErrListsEveryFailureAndNoWarning(t *testing.T) {
	mild := []Result{named("root", user(0)), named("swap", warning("on", "turn it off"))}
	if err := Err(mild); err != nil {
		t.Errorf("got %v", err)
	}
	err := Err(append(mild, named("root", user(1000)), named("b", failure("broken", "mend it"))))
	const want = `this host cannot be a node yet:
  root: running as user 1000, and the kubelet needs root
    fix: run nodelet as root
  b: broken
    fix: mend it`
	if fmt.Sprint(err) != want {
		t.Errorf("got %v", err)
	}
}
