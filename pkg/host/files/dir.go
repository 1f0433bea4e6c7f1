package files

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// errWrongKind means that a path holds something other than the file or directory looked for.
var errWrongKind = errors.New("something else is in its place")

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errWrongKind) }

// dir is an open directory. All work goes through descriptors and follows no link, so a pod that
// swaps a path for a link in mid-pass cannot lead it elsewhere.
type dir struct {
	fd int
	// path is the host path, with links resolved.
	path string
	// made is set if the directory was created to be opened.
	made bool
}

func (d dir) close() { _ = unix.Close(d.fd) }

func (d dir) stat(name string) (unix.Stat_t, error) {
	var st unix.Stat_t
	err := unix.Fstatat(d.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return st, err
}

func (d dir) sub(name string) (dir, error) {
	fd, err := unix.Openat(d.fd, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	return dir{fd: fd, path: path.Join(d.path, name)}, err
}

func (d dir) names() ([]string, error) {
	self, err := d.sub(".")
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(self.fd), d.path)
	defer f.Close()
	return f.Readdirnames(0)
}

// openFile opens a regular file to read it. It never waits for a FIFO's writer.
func (d dir) openFile(name string) (*os.File, error) {
	st, err := d.stat(name)
	if err != nil {
		return nil, err
	}
	if kindOf(st) != unix.S_IFREG {
		return nil, errWrongKind
	}
	fd, err := unix.Openat(d.fd, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if unix.Fstat(fd, &st) != nil || kindOf(st) != unix.S_IFREG {
		_ = unix.Close(fd)
		return nil, errWrongKind
	}
	return os.NewFile(uintptr(fd), path.Join(d.path, name)), nil
}

// maxFileSize is far above anything a bundle can carry. It keeps a huge file from holding up a pass.
const maxFileSize = 64 << 20

func (d dir) read(name string) ([]byte, error) {
	f, err := d.openFile(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileSize))
}

func (d dir) remove(name string) error {
	if err := unix.Unlinkat(d.fd, name, 0); err != nil {
		return err
	}
	return unix.Fsync(d.fd)
}

// move renames name into to, as newName or the first free name after it, and returns the new path.
func (d dir) move(name string, to dir, newName string) (string, error) {
	// Leave room for a number within the 255 bytes of a name.
	newName = newName[:min(len(newName), 240)]
	for n := 0; ; n++ {
		candidate := newName
		if n > 0 {
			candidate += "." + strconv.Itoa(n)
		}
		if _, err := to.stat(candidate); err == nil {
			continue
		}
		err := unix.Renameat2(d.fd, name, to.fd, candidate, unix.RENAME_NOREPLACE)
		if errors.Is(err, unix.EINVAL) {
			// NFS lacks the flag. The name was free a moment ago.
			err = unix.Renameat(d.fd, name, to.fd, candidate)
		}
		switch {
		case err == nil:
			return path.Join(to.path, candidate), errors.Join(unix.Fsync(to.fd), unix.Fsync(d.fd))
		case !errors.Is(err, unix.EEXIST):
			return "", err
		}
	}
}

// hide gives name a dot-name, which the kubelet ignores, and returns the new path.
func (d dir) hide(name string) (string, error) {
	return d.move(name, d, "."+strings.TrimPrefix(name, ".")+".set-aside")
}

func kindOf(st unix.Stat_t) uint32 { return st.Mode & unix.S_IFMT }

func kindName(kind uint32) string {
	switch kind {
	case unix.S_IFREG:
		return "a file"
	case unix.S_IFDIR:
		return "a directory"
	case unix.S_IFLNK:
		return "a symbolic link"
	case unix.S_IFIFO:
		return "a FIFO"
	default:
		return "a socket or device"
	}
}
