package takeover

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
)

// draftName starts with a dot because the kubelet runs every other file in its folder.
const draftName = ".eyewall-tmp-adoption"

// entry is what a path held before nodelet wrote to it.
type entry struct {
	Path string `json:"path"`
	Kind kind   `json:"kind"`
	// Mode and Owner are a directory's. A file's are those of its copy.
	Mode  fs.FileMode `json:"mode,omitempty"`
	Owner owner       `json:"owner,omitzero"`
	// Pod is set for a manifest of the old control plane.
	Pod string `json:"pod,omitempty"`
}

type kind string

const (
	absent kind = "absent"
	// copied is a file or a link, with a copy beneath Dir.
	copied    kind = "copied"
	directory kind = "directory"
	// untouched is anything else, such as a socket that a pod mounts.
	untouched kind = "untouched"
)

type owner struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}

func ownerOf(info fs.FileInfo) owner {
	st := info.Sys().(*syscall.Stat_t)
	return owner{int(st.Uid), int(st.Gid)}
}

// give does nothing without root, where nodelet sets no owners either.
func (o owner) give(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Lchown(path, o.UID, o.GID)
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (t *Takeover) recorded(hostPath string) bool {
	return slices.ContainsFunc([]*part{t.journal.Kubelet, t.journal.ControlPlane}, func(p *part) bool {
		return p != nil && slices.ContainsFunc(p.Entries, func(e entry) bool { return e.Path == hostPath })
	})
}

// record adds a path to a part, unless one has it. The caller saves the journal before it touches the path.
// A link at the path of a directory is followed, as it is when the directory is given its mode.
func (t *Takeover) record(p *part, hostPath string, isDir bool) error {
	if t.recorded(hostPath) {
		return nil
	}
	stat, e := os.Lstat, entry{Path: hostPath, Kind: untouched}
	if isDir {
		stat = os.Stat
	}
	switch info, err := stat(t.path(hostPath)); {
	case missing(err):
		if _, err := os.Lstat(t.path(hostPath)); err == nil {
			break
		}
		if _, err := os.Stat(t.path(path.Dir(hostPath))); missing(err) {
			if err := t.record(p, path.Dir(hostPath), true); err != nil {
				return err
			}
		}
		e.Kind = absent
	case err != nil:
		return err
	case info.IsDir():
		e.Kind, e.Mode, e.Owner = directory, info.Mode(), ownerOf(info)
	case !isDir && (info.Mode().IsRegular() || info.Mode()&fs.ModeSymlink != 0):
		if err := t.copyAside(hostPath); err != nil {
			return err
		}
		e.Kind = copied
	}
	p.Entries = append(p.Entries, e)
	return nil
}

func (t *Takeover) copyAside(hostPath string) error {
	err := t.makeAsideDir(path.Dir(Dir + hostPath))
	if err == nil {
		err = t.copyFile(hostPath, Dir+hostPath)
	}
	if err != nil {
		return fmt.Errorf("copy %s to %s: %w", hostPath, Dir, err)
	}
	return nil
}

// makeAsideDir makes Dir, or a directory in it, durably.
func (t *Takeover) makeAsideDir(hostPath string) error {
	if _, err := os.Stat(t.path(hostPath)); err == nil {
		return nil
	}
	parent := path.Dir(hostPath)
	if hostPath != Dir {
		if err := t.makeAsideDir(parent); err != nil {
			return err
		}
	}
	t.beforeChange()
	return errors.Join(os.MkdirAll(t.path(parent), 0o755), os.Mkdir(t.path(hostPath), 0o700), disk.SyncDir(t.path(parent)))
}

// copyFile replaces one file or link by a copy of another, with its mode, owner and time. No reader finds the path empty.
func (t *Takeover) copyFile(from, to string) error {
	from, to = t.path(from), t.path(to)
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	draft := filepath.Join(filepath.Dir(to), draftName)
	t.beforeChange()
	if err := os.Remove(draft); err != nil && !missing(err) {
		return err
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		err = copyLink(from, draft)
	} else {
		err = copyContent(from, draft, info)
	}
	if err = errors.Join(err, ownerOf(info).give(draft)); err != nil {
		return err
	}
	t.beforeChange()
	return errors.Join(os.Rename(draft, to), disk.SyncDir(filepath.Dir(to)))
}

func copyLink(from, to string) error {
	target, err := os.Readlink(from)
	if err != nil {
		return err
	}
	return os.Symlink(target, to)
}

func copyContent(from, to string, info fs.FileInfo) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Chmod(info.Mode()), os.Chtimes(to, info.ModTime(), info.ModTime()), file.Sync(), file.Close())
}

// remove deletes a file, or a directory that is empty.
func (t *Takeover) remove(hostPath string) error {
	t.beforeChange()
	switch err := os.Remove(t.path(hostPath)); {
	case missing(err), errors.Is(err, syscall.ENOTEMPTY), errors.Is(err, syscall.EBUSY):
		return nil
	case err != nil:
		return err
	}
	return disk.SyncDir(t.path(path.Dir(hostPath)))
}

// restore puts back what a path held.
func (t *Takeover) restore(e entry) (err error) {
	switch e.Kind {
	case absent:
		err = t.remove(e.Path)
	case copied:
		err = t.copyFile(Dir+e.Path, e.Path)
	case directory:
		t.beforeChange()
		// The dot follows a link.
		dir := t.path(e.Path) + "/."
		err = errors.Join(os.MkdirAll(dir, e.Mode.Perm()), e.Owner.give(dir), os.Chmod(dir, e.Mode), disk.SyncDir(dir))
	case untouched:
	}
	if err != nil {
		return fmt.Errorf("put %s back: %w", e.Path, err)
	}
	return nil
}

// restoreFiles puts back all but the manifests, which would start pods.
func (t *Takeover) restoreFiles(p *part) error {
	if err := t.Machine.ForgetFiles(); err != nil {
		return err
	}
	for _, tree := range p.Trees {
		if err := t.returnTree(tree); err != nil {
			return err
		}
	}
	// What a directory holds goes before the directory.
	entries := slices.SortedFunc(slices.Values(p.Entries), func(a, b entry) int { return len(b.Path) - len(a.Path) })
	for _, e := range entries {
		if e.Pod == "" {
			if err := t.restore(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropCopies removes the copies of files that are back in their places. One that stays does no harm.
func (t *Takeover) dropCopies(p *part) {
	for _, e := range p.Entries {
		for at := Dir + e.Path; e.Kind == copied && at != path.Dir(Dir); at = path.Dir(at) {
			_ = t.remove(at)
		}
	}
	_ = t.remove(Dir)
}
