// Package resolver finds the name servers that a host's pods can use. In a pod, a loopback address is the pod
// itself, so a CoreDNS that is given one forwards to itself, notices, and exits.
package resolver

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/internal/regular"
)

const (
	hostFile = "/etc/resolv.conf"
	// maxSize is far above any real resolv.conf.
	maxSize = 1 << 20
)

// upstreamFiles are where local resolvers list the servers that they forward to.
var upstreamFiles = []string{"/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf", "/run/dnsmasq/resolv.conf"}

// Choice is the file from which pods get their name servers.
type Choice struct {
	// Path is empty for the host's own.
	Path string
	// Text is what must be written there, if the host has no such file.
	Text string
}

// Choose leaves loopback addresses out wherever the host knows of other servers.
func Choose(root string) (c Choice) {
	if len(read(root, hostFile).loopback) == 0 {
		return c
	}
	for _, upstream := range upstreamFiles {
		if _, err := os.Stat(filepath.Join(root, upstream)); err == nil {
			c.Path = upstream
			break
		}
	}
	if f := read(root, cmp.Or(c.Path, hostFile)); len(f.loopback) > 0 && f.others > 0 {
		return Choice{Path: bundle.PodResolvConf, Text: f.rest}
	}
	return c
}

// Fault says why CoreDNS cannot forward to the servers of a file, or returns "". loops is true if
// it would forward to itself. An empty path is the host's own file.
func Fault(root, path string) (fault string, loops bool) {
	path = cmp.Or(path, hostFile)
	switch f := read(root, path); {
	case len(f.loopback) > 0:
		return fmt.Sprintf("%s names the resolver %s, which in a pod is the pod itself, so CoreDNS on this host dies of a loop",
			path, f.loopback[0]), true
	case f.others == 0:
		return path + " names no resolver, so CoreDNS on this host has nowhere to forward to, and exits", false
	}
	return "", false
}

type file struct {
	loopback []netip.Addr
	others   int
	// rest is the file without its loopback servers.
	rest string
}

func read(root, path string) file {
	path = filepath.Join(root, path)
	if target, err := os.Readlink(path); err == nil && filepath.IsAbs(target) {
		path = filepath.Join(root, target)
	}
	data, _ := regular.Read(path, maxSize)
	return parse(string(data))
}

func parse(text string) (f file) {
	var rest strings.Builder
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == "nameserver" {
			server, err := netip.ParseAddr(fields[1])
			// Linux takes the unspecified address for loopback.
			if server = server.Unmap().WithZone(""); server.IsLoopback() || server.IsUnspecified() {
				f.loopback = append(f.loopback, server)
				continue
			}
			if err == nil {
				f.others++
			}
		}
		rest.WriteString(line)
	}
	f.rest = rest.String()
	return f
}
