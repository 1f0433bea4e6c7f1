package kubelet

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/regular"
)

// maxConfigSize is far above any real resolv.conf, kubeconfig or kubelet configuration.
const maxConfigSize = 1 << 20

// Host holds the kubelet's settings that depend on the host. An empty one keeps the kubelet's default.
type Host struct {
	// CgroupDriver is systemd or cgroupfs.
	CgroupDriver string
	// ResolvConf is the file from which pods get their name servers.
	ResolvConf string
	// RuntimeEndpoint is the CRI socket, as unix://PATH.
	RuntimeEndpoint string
}

// Fit turns a KubeletConfiguration in JSON into YAML, with the host's settings where it has none.
// It works on the text and not on the Go type, which would drop explicit zeros and unknown fields.
func Fit(config []byte, h Host) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(config, &fields); err != nil {
		return nil, fmt.Errorf("decode the kubelet's configuration: %w", err)
	}
	if fields == nil {
		return nil, errors.New("decode the kubelet's configuration: it is null")
	}
	fitted := map[string]any{}
	for name, value := range map[string]string{
		"cgroupDriver":             h.CgroupDriver,
		"resolvConf":               h.ResolvConf,
		"containerRuntimeEndpoint": h.RuntimeEndpoint,
	} {
		if value != "" {
			fitted[name] = value
		}
	}
	for name, value := range fields {
		if string(value) != "null" {
			fitted[name] = value
		}
	}
	out, err := yaml.Marshal(fitted)
	if err != nil {
		return nil, fmt.Errorf("encode the kubelet's configuration: %w", err)
	}
	return out, nil
}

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
