package vm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/eyewall-k8s/eyewall/test/tools"
	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

const (
	suite = "bookworm"
	// installed is close to Debian's cloud image, less the time daemon, which would ask public servers.
	installed = "linux-image-cloud-amd64,systemd-sysv,systemd-resolved,libpam-systemd,dbus,udev,kmod,apparmor,cloud-init," +
		"openssh-server,ca-certificates,iproute2,e2fsprogs,netbase,zstd"
	// diskFormat goes up when the same packages and files would give another disk.
	diskFormat = 1
)

// A Disk is the folder of a Debian system that has never booted: its file system, its kernel, and a package archive to go with it.
type Disk string

func (d Disk) path(name string) string { return filepath.Join(string(d), name) }

func diskFiles() map[string]string {
	return map[string]string{
		"etc/fstab":            "/dev/vda / ext4 defaults 0 1\n",
		"etc/hostname":         "localhost\n",
		"etc/hosts":            "127.0.0.1 localhost\n::1 localhost\n",
		"etc/apt/sources.list": "deb [trusted=yes] " + FilesURL + archivePath + " ./\n",
		// A match by name or type would take the pods' interfaces too.
		"etc/systemd/network/80-uplink.network": "[Match]\nDriver=virtio_net\n\n[Network]\nDHCP=ipv4\nLinkLocalAddressing=no\nLLMNR=no\n",
		// QEMU writes this console to a file, which therefore has the journal of a guest that hangs or is off.
		"etc/systemd/journald.conf.d/console.conf": "[Journal]\nForwardToConsole=yes\nTTYPath=/dev/hvc0\nRateLimitBurst=0\n",
		// With a single source named, cloud-init does not search for a metadata service.
		"etc/cloud/cloud.cfg.d/90-guest.cfg": `datasource_list: [NoCloud]
network: {config: disabled}
apt: {preserve_sources_list: true}
disable_root: false
locale: false
ssh_genkeytypes: [ed25519]
`,
	}
}

func diskLinks() map[string]string {
	links := map[string]string{"etc/resolv.conf": "../run/systemd/resolve/stub-resolv.conf"}
	for _, masked := range []string{"apt-daily.timer", "apt-daily-upgrade.timer", "serial-getty@hvc0.service"} {
		links["etc/systemd/system/"+masked] = "/dev/null"
	}
	return links
}

// Prepare installs what guests need on this machine, and returns their disk from the tool cache, building it if it is not there.
// The disk has no runtime and nothing of Eyewall's. Its archive offers the packages named, and what they depend on.
func Prepare(ctx context.Context, offered []string) (Disk, error) {
	if err := installPackages(); err != nil {
		return "", err
	}
	offered = slices.Compact(slices.Sorted(slices.Values(offered)))
	sum := sha256.Sum256(fmt.Append(nil, diskFormat, installed, offered, diskFiles(), diskLinks()))
	dir, err := tools.Cached(ctx, fmt.Sprintf("debian-%s-%x", suite, sum[:4]), func(dir string) error {
		d := Disk(dir)
		root := d.path("root")
		if err := d.bootstrap(ctx, root, offered); err != nil {
			return err
		}
		if err := configure(ctx, root); err != nil {
			return err
		}
		if err := d.pack(ctx, root); err != nil {
			return err
		}
		return errors.Join(os.RemoveAll(root), d.giveToCacheOwner(ctx))
	})
	return Disk(dir), err
}

func (d Disk) bootstrap(ctx context.Context, root string, offered []string) error {
	archive := d.path("archive")
	if err := os.MkdirAll(filepath.Join(archive, "partial"), 0o755); err != nil {
		return err
	}
	const download = `APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --yes --download-only -o "Dir::Cache::archives=$ARCHIVE" $OFFERED`
	cmd, release := confined(ctx, 0, "mmdebstrap", "--mode=root", "--variant=apt", "--architectures=amd64", "--include="+installed,
		"--dpkgopt=path-exclude=/usr/share/man/*", "--customize-hook="+download, suite, root)
	defer release()
	cmd.Env = append(os.Environ(), "ARCHIVE="+archive, "OFFERED="+strings.Join(offered, " "))
	// It reads its mirrors from a standard input that is not a terminal, if there is one.
	cmd.Stdin = strings.NewReader(fmt.Sprintf("deb %[1]s %[2]s main\ndeb %[1]s %[2]s-updates main\ndeb %[1]s-security %[2]s-security main\n",
		"http://deb.debian.org/debian", suite))
	cmd.Args = append(cmd.Args, "-")
	if err := run(cmd); err != nil {
		return err
	}
	scan := exec.CommandContext(ctx, "dpkg-scanpackages", ".")
	scan.Dir = archive
	index, err := scan.Output()
	if err != nil {
		return fmt.Errorf("dpkg-scanpackages: %w", err)
	}
	return os.WriteFile(filepath.Join(archive, "Packages"), index, 0o644)
}

func configure(ctx context.Context, root string) error {
	// cloud-init makes each guest its own.
	hostKeys, err := filepath.Glob(filepath.Join(root, "etc/ssh/ssh_host_*"))
	errs := []error{err, os.RemoveAll(filepath.Join(root, "etc/apt/sources.list.d"))}
	for _, key := range hostKeys {
		errs = append(errs, os.Remove(key))
	}
	for name, text := range diskFiles() {
		path := filepath.Join(root, name)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path), os.WriteFile(path, []byte(text), 0o644))
	}
	for name, target := range diskLinks() {
		path := filepath.Join(root, name)
		errs = append(errs, os.RemoveAll(path), os.Symlink(target, path))
	}
	enable := exec.CommandContext(ctx, "chroot", root, "systemctl", "enable", "systemd-networkd", "systemd-networkd-wait-online")
	return errors.Join(append(errs, run(enable))...)
}

func (d Disk) pack(ctx context.Context, root string) error {
	for _, name := range []string{"vmlinuz", "initrd.img"} {
		// Debian keeps a relative link to each at the top.
		if err := files.Copy(filepath.Join(root, name), d.path(name)); err != nil {
			return err
		}
	}
	// The file is sparse, and mke2fs fills it without a mount.
	return run(exec.CommandContext(ctx, "mke2fs", "-q", "-t", "ext4", "-d", root, d.path("disk.raw"), "20G"))
}

// giveToCacheOwner lets the user who ran sudo delete the entry.
func (d Disk) giveToCacheOwner(ctx context.Context) error {
	cache, err := os.Stat(filepath.Dir(string(d)))
	if err != nil {
		return err
	}
	owner := cache.Sys().(*syscall.Stat_t)
	return run(exec.CommandContext(ctx, "chown", "-R", fmt.Sprintf("%d:%d", owner.Uid, owner.Gid), string(d)))
}
