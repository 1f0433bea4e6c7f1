package files

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (p *pass) makeDirectories() error {
	for _, want := range p.want.Directories {
		if err := p.makeDirectory(want); err != nil {
			return fmt.Errorf("prepare the directory %s: %w", want.GetPath(), err)
		}
	}
	return nil
}

func (p *pass) makeDirectory(want *pb.Directory) error {
	in := force
	if want.GetForeign() {
		if p.holdsNonDirectory(want.GetPath()) {
			return nil
		}
		in = create
	}
	repairs := len(p.result.Repaired)
	d, err := p.walker.open(want.GetPath(), in)
	if err != nil {
		return err
	}
	defer d.close()
	if !d.made && (isSystemDirectory(want.GetPath()) || isSystemDirectory(d.path)) {
		return nil
	}
	st, err := d.stat(".")
	if err != nil {
		return err
	}

	record, recorded := p.inventory.Directories[want.GetPath()]
	found, wanted := p.accessIn(st), p.accessOf(want.GetMode(), want.GetOwner())
	switch {
	case want.GetMode() == 0 && d.made:
		wanted.Mode = found.Mode
	case want.GetMode() == 0:
		wanted = found
	}
	if found != wanted {
		if err := p.setAccess(d.fd, wanted); err != nil {
			return err
		}
		if err := unix.Fsync(d.fd); err != nil {
			return err
		}
	}
	switch {
	case !recorded || len(p.result.Repaired) > repairs:
	case d.made:
		p.repaired(want.GetPath(), "was deleted")
	case found != wanted && found != record.access:
		p.repaired(want.GetPath(), found.driftFrom(record.access))
	}
	p.inventory.Directories[want.GetPath()] = directoryRecord{access: wanted, Made: (record.Made || d.made) && !want.GetForeign()}

	if want.GetMounted() && !p.labels.has(d.fd) {
		return p.labels.setTree(d)
	}
	return nil
}

func (p *pass) holdsNonDirectory(hostPath string) bool {
	d, err := p.walker.open(hostPath, look)
	if err == nil {
		d.close()
		return false
	}
	parent, err := p.walker.open(path.Dir(hostPath), look)
	if err != nil {
		return false
	}
	defer parent.close()
	st, err := parent.stat(path.Base(hostPath))
	return err == nil && kindOf(st) != unix.S_IFDIR
}

// removeDirectories forgets those no longer wanted, and removes the empty ones that we made.
func (p *pass) removeDirectories() {
	for _, hostPath := range slices.Backward(slices.Sorted(maps.Keys(p.inventory.Directories))) {
		if slices.ContainsFunc(p.want.Directories, func(d *pb.Directory) bool { return d.GetPath() == hostPath }) {
			continue
		}
		made := p.inventory.Directories[hostPath].Made
		delete(p.inventory.Directories, hostPath)
		// containerd watches the CNI directory and stops if it goes.
		if !made || hostPath == bundle.CNIConfigDir || isSystemDirectory(hostPath) {
			continue
		}
		if parent, err := p.walker.open(path.Dir(hostPath), look); err == nil {
			// This fails for a directory with contents, which is meant to stay.
			_ = unix.Unlinkat(parent.fd, path.Base(hostPath), unix.AT_REMOVEDIR)
			parent.close()
		}
	}
}

// isSystemDirectory reports whether the host itself depends on a directory's mode, owner and label.
// A user may name one as an extra volume, and giving it to a pod's user would break the host.
func isSystemDirectory(p string) bool {
	switch p {
	case "/", "/etc", "/home", "/media", "/mnt", "/opt", "/root", "/run", "/srv", "/tmp",
		"/usr", "/usr/local", "/var", "/var/lib", "/var/log", "/var/run", "/var/tmp":
		return true
	}
	return slices.ContainsFunc([]string{
		"/bin", "/boot", "/dev", "/etc/pki", "/etc/ssl", "/lib", "/lib64", "/proc", "/sbin", "/sys",
		"/usr/bin", "/usr/lib", "/usr/lib64", "/usr/sbin", "/usr/share",
	}, func(tree string) bool { return within(p, tree) })
}
