package kubelet

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/regular"
)

// Inspect reads what the host's files tell. It leaves RuntimeEndpoint empty, and a runtime that
// names its cgroup driver knows better.
func Inspect(root string) Host {
	h := Host{CgroupDriver: "cgroupfs"}
	if info, err := os.Stat(filepath.Join(root, "run/systemd/system")); err == nil && info.IsDir() {
		h.CgroupDriver = "systemd"
	}
	// In a pod, a stub's loopback address is the pod itself, and CoreDNS would forward in a loop.
	if usesStub(root) {
		for _, upstream := range []string{"/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf"} {
			if _, err := os.Stat(filepath.Join(root, upstream)); err == nil {
				h.ResolvConf = upstream
				break
			}
		}
	}
	return h
}

func usesStub(root string) bool {
	path := filepath.Join(root, "etc/resolv.conf")
	if target, err := os.Readlink(path); err == nil && filepath.IsAbs(target) {
		path = filepath.Join(root, target)
	}
	data, _ := regular.Read(path, maxConfigSize)
	for line := range strings.Lines(string(data)) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == "nameserver" {
			if server, err := netip.ParseAddr(fields[1]); err == nil && server.IsLoopback() {
				return true
			}
		}
	}
	return false
}
