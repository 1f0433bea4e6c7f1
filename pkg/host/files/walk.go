package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// intent says what a walk may change on its way.
type intent int

const (
	// look changes nothing.
	look intent = iota
	// create makes missing directories.
	create
	// force also clears away what stands where a directory should be.
	force
)

// maxLinks is the kernel's own limit for one path.
const maxLinks = 40

// walker opens directories beneath root. It follows the links that an administrator made, such as
// /var/lib/etcd to another disk, and no link that a pod or another user could have made.
type walker struct {
	root    string
	podDirs []string
	// cleared is told of each obstacle that force removed.
	cleared func(path, what string)
}

func (w walker) open(hostPath string, in intent) (dir, error) {
	links := 0
	return w.walk(hostPath, in, &links)
}

func (w walker) walk(hostPath string, in intent, links *int) (dir, error) {
	if in != look {
		if err := os.MkdirAll(w.root, 0o755); err != nil {
			return dir{}, err
		}
	}
	fd, err := unix.Open(w.root, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return dir{}, &fs.PathError{Op: "open", Path: w.root, Err: err}
	}
	d, at := dir{fd: fd, path: "/"}, "/"
	for name := range strings.FieldsFuncSeq(hostPath, func(r rune) bool { return r == '/' }) {
		next, err := w.step(d, at, name, in, links)
		d.close()
		if err != nil {
			return dir{}, err
		}
		d, at = next, path.Join(at, name)
	}
	return d, nil
}

// step opens name in d, which the walk reached by the path at.
func (w walker) step(d dir, at, name string, in intent, links *int) (dir, error) {
	next, err := d.sub(name)
	if err == nil {
		return next, nil
	}
	here := path.Join(at, name)
	st, statErr := d.stat(name)
	switch {
	case errors.Is(statErr, fs.ErrNotExist) && in != look:
	case statErr != nil || kindOf(st) == unix.S_IFDIR:
		return dir{}, fmt.Errorf("open %s: %w", here, err)
	case kindOf(st) == unix.S_IFLNK && w.trusts(d, at, st):
		return w.follow(d, name, links)
	case in != force:
		return dir{}, fmt.Errorf("%s should be a directory, but %w: %s", here, errWrongKind, kindName(kindOf(st)))
	default:
		moved, err := d.hide(name)
		if err != nil {
			return dir{}, fmt.Errorf("move %s out of a directory's way: %w", here, err)
		}
		w.cleared(here, fmt.Sprintf("was %s, now at %s", kindName(kindOf(st)), moved))
	}
	if next, err = d.mkdir(name); err != nil {
		return dir{}, fmt.Errorf("create %s: %w", here, err)
	}
	return next, nil
}

func (w walker) trusts(d dir, at string, link unix.Stat_t) bool {
	parent, err := d.stat(".")
	admin := func(uid uint32) bool { return uid == 0 || int(uid) == os.Geteuid() }
	return err == nil && admin(parent.Uid) && admin(link.Uid) &&
		!slices.ContainsFunc(w.podDirs, func(podDir string) bool { return within(at, podDir) })
}

// follow opens a link's target. It creates nothing: a missing target may be a disk that is not mounted yet.
func (w walker) follow(d dir, name string, links *int) (dir, error) {
	link := path.Join(d.path, name)
	if *links++; *links > maxLinks {
		return dir{}, unix.ELOOP
	}
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(d.fd, name, buf)
	if err != nil {
		return dir{}, fmt.Errorf("read the link %s: %w", link, err)
	}
	target := string(buf[:n])
	if !path.IsAbs(target) {
		target = path.Join(d.path, target)
	}
	outermost := *links == 1
	next, err := w.walk(path.Clean(target), look, links)
	if err != nil && outermost {
		err = fmt.Errorf("%s is a link to %s; create that directory or remove the link: %w", link, target, err)
	}
	return next, err
}

func (d dir) mkdir(name string) (dir, error) {
	err := unix.Mkdirat(d.fd, name, 0o755)
	if errors.Is(err, unix.EEXIST) {
		return d.sub(name)
	}
	if err != nil {
		return dir{}, err
	}
	made, err := d.sub(name)
	if err != nil {
		return dir{}, err
	}
	made.made = true
	// The umask must not shut out the pods' users.
	if err := errors.Join(unix.Fchmod(made.fd, 0o755), unix.Fsync(d.fd)); err != nil {
		made.close()
		return dir{}, err
	}
	return made, nil
}
