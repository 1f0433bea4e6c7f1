package lab

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// formatDisk gives a new disk the files of a freshly installed host. Its etc and usr are the upper
// layers over the machine's, so a file put there hides the machine's file of that name.
func (h *Host) formatDisk() error {
	path := func(name string) string { return filepath.Join(h.Disk(), name) }
	if _, err := os.Stat(path("etc/machine-id")); err == nil {
		return nil
	}
	var errs []error
	for _, dir := range []string{"dev", "etc", "opt/cni/bin", "proc", "root", "run", "sys", "tmp", "usr", "var/lib", "var/log", "var/tmp"} {
		errs = append(errs, os.MkdirAll(path(dir), 0o755))
	}
	errs = append(errs,
		os.Chmod(path("."), 0o755),
		os.Chmod(path("tmp"), 0o777|fs.ModeSticky),
		os.Chmod(path("var/tmp"), 0o777|fs.ModeSticky),
		os.Symlink("../run", path("var/run")))

	// The machine may be a Kubernetes node itself.
	for _, dir := range []string{"etc/cni", "etc/containerd", "etc/eyewall", "etc/kubernetes"} {
		if _, err := os.Stat("/" + dir); err == nil {
			errs = append(errs, h.hide(dir))
		}
	}
	if h.lab.record.Systemd {
		errs = append(errs, h.installSystemd())
	}
	errs = append(errs, os.MkdirAll(path("etc/cni/net.d"), 0o755), os.MkdirAll(path("etc/containerd"), 0o755))

	// Copies, not links: a test may overwrite or delete them.
	for _, plugin := range cniPlugins() {
		errs = append(errs, files.Copy(filepath.Join(h.lab.record.CNIDir, plugin), path("opt/cni/bin/"+plugin)))
	}

	gateway, _ := addresses(gatewayNumber)
	id := sha256.Sum256([]byte(h.lab.Name() + "/" + h.Name))
	for name, text := range map[string]string{
		"etc/hostname": h.Name + "\n",
		// The kubelet looks up its own name before it starts a pod.
		"etc/hosts":       fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n%s %[2]s\n", h.IPv4, h.Name, h.IPv6),
		"etc/machine-id":  fmt.Sprintf("%x\n", id[:16]),
		"etc/resolv.conf": fmt.Sprintf("nameserver %s\n", gateway),
		// The machine's may name a resolver daemon or mDNS, which would make look-ups wait.
		"etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	} {
		errs = append(errs, os.WriteFile(path(name), []byte(text), 0o644))
	}
	return errors.Join(errs...)
}

// hide gives a disk that is not yet mounted an empty directory in place of the machine's.
func (h *Host) hide(dir string) error {
	path := filepath.Join(h.Disk(), dir)
	return errors.Join(os.MkdirAll(path, 0o755), unix.Setxattr(path, "trusted.overlay.opaque", []byte("y"), 0))
}
