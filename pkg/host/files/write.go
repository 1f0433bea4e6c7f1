package files

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// tempPrefix starts with a dot because the kubelet runs every other file in its folder.
const tempPrefix = ".eyewall-tmp-"

func (p *pass) writeFiles() error {
	type write struct {
		*pb.File
		state   state
		drift   string
		foreign bool
		borrow  bool
	}
	var writes []write
	for _, f := range p.want.Files {
		found, err := p.observe(f.GetPath())
		if err != nil {
			return fmt.Errorf("read %s: %w", f.GetPath(), err)
		}
		sum := sha256.Sum256(f.GetContent())
		wanted := state{access: p.accessOf(cmp.Or(f.GetMode(), 0o600), f.GetOwner()), SHA256: hex.EncodeToString(sum[:])}
		if found.state == wanted && !found.unlabelled {
			p.inventory.Files[f.GetPath()] = fileRecord{Written: wanted}
			continue
		}
		record := p.inventory.Files[f.GetPath()].settled(found)
		// A manifest that says what ours would say is taken over, so that its pod runs on.
		theirs := !record.everWritten() && found.kind != 0 && found.state.SHA256 != wanted.SHA256
		writes = append(writes, write{
			File: f, state: wanted, drift: record.drift(found), foreign: theirs && isManifest(f.GetPath()), borrow: theirs && p.want.Borrow,
		})
		record.Pending = wanted
		p.inventory.Files[f.GetPath()] = record
	}
	if len(writes) == 0 {
		return nil
	}
	if err := p.save(); err != nil {
		return err
	}
	for _, w := range writes {
		if w.borrow {
			if err := p.borrow(w.GetPath()); err != nil {
				return fmt.Errorf("keep the %s that is there: %w", w.GetPath(), err)
			}
		}
		if err := p.replace(w.GetPath(), w.GetContent(), w.state.access, w.foreign); err != nil {
			return err
		}
		p.inventory.Files[w.GetPath()] = fileRecord{Written: w.state}
		p.result.Written = append(p.result.Written, w.GetPath())
		if w.drift != "" {
			p.repaired(w.GetPath(), w.drift)
		}
	}
	return nil
}

// replace puts a new file at hostPath. Even a wrong mode is fixed this way, since the old file may
// be a hard link to something else. A foreign manifest is set aside once its successor is on disk.
func (p *pass) replace(hostPath string, content []byte, a access, foreign bool) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("write %s: %w", hostPath, err)
		}
	}()
	d, err := p.walker.open(path.Dir(hostPath), force)
	if err != nil {
		return err
	}
	defer d.close()

	name, temp := path.Base(hostPath), tempPrefix+rand.Text()
	defer func() {
		if err != nil {
			_ = unix.Unlinkat(d.fd, temp, 0)
		}
	}()
	if err := p.fill(d, temp, content, a, p.want.mounted(hostPath)); err != nil {
		return err
	}
	if foreign {
		err = p.setAside(d, name, "was not written by Eyewall")
	} else {
		err = p.clearDirectory(d, name)
	}
	if err != nil {
		return err
	}
	if err := unix.Renameat(d.fd, temp, d.fd, name); err != nil {
		return err
	}
	return unix.Fsync(d.fd)
}

func (p *pass) fill(d dir, name string, content []byte, a access, label bool) error {
	fd, err := unix.Openat(d.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	// The name in errors is the same each time, so that a lasting fault reads as one fault.
	f := os.NewFile(uintptr(fd), "a temporary file")
	defer f.Close()
	if _, err := f.Write(content); err != nil {
		return err
	}
	if err := p.setAccess(fd, a); err != nil {
		return err
	}
	if label {
		if err := p.labels.set(fd); err != nil {
			return err
		}
	}
	return f.Sync()
}

// clearDirectory makes way for a file. A rename replaces anything but a directory.
func (p *pass) clearDirectory(d dir, name string) error {
	st, err := d.stat(name)
	if isDir := err == nil && kindOf(st) == unix.S_IFDIR; !isDir || unix.Unlinkat(d.fd, name, unix.AT_REMOVEDIR) == nil {
		return nil
	}
	moved, err := d.hide(name)
	if err != nil {
		return fmt.Errorf("move a directory out of the way: %w", err)
	}
	p.repaired(path.Join(d.path, name), "was a directory with contents, now at "+moved)
	return nil
}

// sweep deletes the temporary files of a process that was killed. One that stays does no harm, so
// failures wait for the next pass.
func (p *pass) sweep() {
	dirs := map[string]bool{path.Dir(p.inventoryPath): true}
	for _, file := range slices.AppendSeq(p.want.kept(), maps.Keys(p.inventory.Files)) {
		dirs[path.Dir(file)] = true
	}
	for hostPath := range dirs {
		d, err := p.walker.open(hostPath, look)
		if err != nil {
			continue
		}
		names, _ := d.names()
		for _, name := range names {
			if strings.HasPrefix(name, tempPrefix) {
				_ = unix.Unlinkat(d.fd, name, 0)
			}
		}
		d.close()
	}
}
