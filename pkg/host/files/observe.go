package files

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"
)

// observation is what a file's path holds.
type observation struct {
	// kind is zero when there is nothing.
	kind uint32
	// state is zero for anything but a regular file.
	state      state
	unlabelled bool
}

func (p *pass) observe(hostPath string) (observation, error) {
	var o observation
	d, err := p.walker.open(path.Dir(hostPath), look)
	if err == nil {
		defer d.close()
		o, err = p.observeIn(d, path.Base(hostPath))
	}
	if absent(err) {
		return observation{}, nil
	}
	o.unlabelled = o.unlabelled && p.want.mounted(hostPath)
	return o, err
}

func (p *pass) observeIn(d dir, name string) (observation, error) {
	st, err := d.stat(name)
	if err != nil || kindOf(st) != unix.S_IFREG {
		return observation{kind: kindOf(st)}, err
	}
	o := observation{kind: unix.S_IFREG, state: state{access: p.accessIn(st)}}
	f, err := d.openFile(name)
	if errors.Is(err, fs.ErrPermission) {
		// With no digest it matches nothing, so it is replaced.
		return o, nil
	}
	if err != nil {
		return o, err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.LimitReader(f, maxFileSize)); err != nil {
		return o, err
	}
	o.state.SHA256 = hex.EncodeToString(hash.Sum(nil))
	o.unlabelled = !p.labels.has(int(f.Fd()))
	return o, nil
}

// settled resolves a write that was interrupted: it happened if the file shows it.
func (r fileRecord) settled(o observation) fileRecord {
	if r.Pending != (state{}) && o.state == r.Pending {
		return fileRecord{Written: r.Pending}
	}
	return fileRecord{Written: r.Written}
}

func (r fileRecord) everWritten() bool { return r.Written != state{} }

// drift says how the file differs from what was last written, or nothing if it does not.
func (r fileRecord) drift(o observation) string {
	switch {
	case !r.everWritten():
		return ""
	case o.kind == 0:
		return "was deleted"
	case o.kind != unix.S_IFREG:
		return "was replaced by " + kindName(o.kind)
	case o.state.SHA256 != r.Written.SHA256 && o.state.SHA256 != "":
		return "was edited"
	case o.state.access == r.Written.access && o.unlabelled:
		return "had lost its SELinux label"
	default:
		return o.state.driftFrom(r.Written.access)
	}
}
