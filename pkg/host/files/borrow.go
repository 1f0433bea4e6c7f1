package files

import (
	"errors"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"
)

// BorrowedSuffix ends the name under which someone else's file is kept while ours has its path.
const BorrowedSuffix = ".before-eyewall"

// borrow gives the file at hostPath its second name. With a link, no reader finds the path empty.
func (p *pass) borrow(hostPath string) error {
	d, err := p.walker.open(path.Dir(hostPath), look)
	if err != nil {
		return err
	}
	defer d.close()
	name := path.Base(hostPath)
	if unix.Linkat(d.fd, name, d.fd, name+BorrowedSuffix, 0) == nil {
		return unix.Fsync(d.fd)
	}
	_, err = d.move(name, d, name+BorrowedSuffix)
	return err
}

// giveBack replaces our file by the one that it borrowed its path from, or removes it if there is none.
func (d dir) giveBack(name string) error {
	switch err := unix.Renameat(d.fd, name+BorrowedSuffix, d.fd, name); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENAMETOOLONG):
		return d.remove(name)
	case err != nil:
		return err
	}
	return unix.Fsync(d.fd)
}

// Has reports whether Sync has written the file at hostPath, so that it is nobody else's.
func (t *Tree) Has(hostPath string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.inventory.Files[hostPath].everWritten()
}
