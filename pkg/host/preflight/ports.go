package preflight

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/host/internal/detached"
	"github.com/eyewall-k8s/eyewall/pkg/internal/grace"
)

// The ports of the pod networks. Other hosts reach the first two.
const (
	vxlanPort        = 8472
	ciliumHealthPort = 4240
	ciliumProbePort  = 9879
	flannelProbePort = 10267
)

// neededPorts maps each TCP port to its user.
func (h host) neededPorts() map[uint16]string {
	ports := map[uint16]string{bundle.KubeletPort: "the kubelet", bundle.KubeletHealthPort: "the kubelet"}
	if h.LocalProxy {
		ports[bundle.ProxyPort] = "the local proxy"
	}
	if h.VirtualIP.IsValid() {
		ports[bundle.VirtualIPPort] = bundle.Nodelet
	}
	if h.ProxyMode != "" {
		ports[bundle.KubeProxyMetricsPort], ports[bundle.KubeProxyHealthPort] = "kube-proxy", "kube-proxy"
	}
	switch config.Provider(h.Provider) {
	case config.Cilium:
		ports[ciliumHealthPort], ports[ciliumProbePort] = "Cilium", "Cilium"
	case config.Flannel:
		ports[flannelProbePort] = "flannel"
	}
	if h.Controller {
		maps.Copy(ports, map[uint16]string{
			bundle.APIServerPort:         bundle.APIServer,
			bundle.EtcdClientPort:        bundle.Etcd,
			bundle.EtcdPeerPort:          bundle.Etcd,
			bundle.EtcdMetricsPort:       bundle.Etcd,
			bundle.ControllerManagerPort: bundle.ControllerManager,
			bundle.SchedulerPort:         bundle.Scheduler,
			grace.HookPort:               bundle.Nodelet,
		})
	}
	return ports
}

func (h host) ports() Result {
	if h.Running {
		return ok("not checked: this node's own components may hold them")
	}
	table := readText(h.kernelPath("proc/net/tcp"))
	if table == "" {
		return warning("cannot read /proc/net/tcp", "mount /proc")
	}
	needed, own := h.neededPorts(), h.ownKubeletsSockets()
	taken := map[uint16]string{}
	for line := range strings.Lines(table + readText(h.kernelPath("proc/net/tcp6"))) {
		at, inode, listens := parseListener(line)
		if listens && needed[at.Port()] != "" && h.collides(at.Addr()) && !own[socketLink(inode)] {
			taken[at.Port()] = inode
		}
	}
	if len(taken) == 0 && len(own) > 0 {
		return ok(fmt.Sprintf("all %d are free, or held by the kubelet that nodelet left running", len(needed)))
	}
	if len(taken) == 0 {
		return ok(fmt.Sprintf("all %d are free", len(needed)))
	}
	var details []string
	for _, port := range slices.Sorted(maps.Keys(taken)) {
		details = append(details, fmt.Sprintf("port %d, for %s, is held by %s", port, needed[port], h.holder(taken[port])))
	}
	if tool, _ := h.otherTool(); tool != "" {
		return failure(strings.Join(details, "; "), "stop nothing if they are "+tool+"'s; adoption takes them over, as `leftovers` says")
	}
	return failure(strings.Join(details, "; "),
		"stop and disable what holds them; for a packaged kubelet, `systemctl disable --now kubelet`, since nodelet runs its own")
}

// ownKubeletsSockets returns what is open in the kubelet that nodelet would adopt or replace.
func (h host) ownKubeletsSockets() map[string]bool {
	open := map[string]bool{}
	if pid, running := detached.Beneath(h.path("/")).PID(); running {
		descriptors, _ := filepath.Glob(h.kernelPath(fmt.Sprintf("proc/%d/fd/*", pid)))
		for _, fd := range descriptors {
			target, _ := os.Readlink(fd)
			open[target] = true
		}
	}
	return open
}

func socketLink(inode string) string { return "socket:[" + inode + "]" }

// collides is false for a listener on an address that the node does not use.
func (h host) collides(addr netip.Addr) bool {
	return len(h.Addresses) == 0 || addr.IsUnspecified() || addr == netip.AddrFrom4([4]byte{127, 0, 0, 1}) ||
		slices.Contains(h.Addresses, addr)
}

// parseListener reads a line of /proc/net/tcp, which prints an address as 32-bit words in the CPU's byte order.
func parseListener(line string) (at netip.AddrPort, inode string, listens bool) {
	const stateListen = "0A"
	fields := strings.Fields(line)
	if len(fields) < 10 || fields[3] != stateListen {
		return at, "", false
	}
	addrHex, portHex, _ := strings.Cut(fields[1], ":")
	raw, addrErr := hex.DecodeString(addrHex)
	port, portErr := strconv.ParseUint(portHex, 16, 16)
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	addr, valid := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port)), fields[9], valid && addrErr == nil && portErr == nil
}

// holder names the process that has a socket open.
func (h host) holder(inode string) string {
	descriptors, _ := filepath.Glob(h.kernelPath("proc/[0-9]*/fd/*"))
	for _, fd := range descriptors {
		if target, _ := os.Readlink(fd); target == socketLink(inode) {
			process := filepath.Dir(filepath.Dir(fd))
			return fmt.Sprintf("%s (process %s)", strings.TrimSpace(readText(process+"/comm")), filepath.Base(process))
		}
	}
	return "another process"
}
