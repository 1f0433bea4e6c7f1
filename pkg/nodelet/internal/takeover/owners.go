package takeover

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// tree is a volume whose contents a pod of ours must be able to write: etcd's data, or a folder of logs.
type tree struct {
	Path string `json:"path"`
	// User is that pod's.
	User int `json:"user"`
	// Owner had all that Others does not list, by relative path, and gets what has been made since.
	Owner  owner            `json:"owner"`
	Others map[string]owner `json:"others,omitempty"`
}

// writtenByPod leaves out the folders of credentials, where the old tool's keys must stay root's.
func writtenByPod(d *pb.Directory) bool {
	return d.GetOwner() != 0 && (d.GetPath() == bundle.EtcdDataDir || d.GetForeign()) && !files.IsSystemDirectory(d.GetPath()) &&
		!within(bundle.PKIDir, d.GetPath()) && !within(d.GetPath(), bundle.PKIDir)
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

// walkTree visits the directories and regular files of a volume, and follows no link in it.
func (t *Takeover) walkTree(hostPath string, visit func(full, relative string, is owner) error) error {
	top, err := filepath.EvalSymlinks(t.path(hostPath))
	if missing(err) {
		return nil
	} else if err != nil {
		return err
	}
	return filepath.WalkDir(top, func(full string, d fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = d.Info()
		}
		switch {
		case missing(err):
			// A log has been rotated.
			return nil
		case err != nil, !info.IsDir() && !info.Mode().IsRegular():
			return err
		}
		return visit(full, strings.TrimPrefix(full, top), ownerOf(info))
	})
}

// handOver gives the writable volumes to our pods' users. The old pods must have ended.
func (t *Takeover) handOver(p *part, directories []*pb.Directory) error {
	for _, d := range directories {
		if !writtenByPod(d) || slices.ContainsFunc(p.Trees, func(known tree) bool { return known.Path == d.GetPath() }) {
			continue
		}
		found := tree{Path: d.GetPath(), User: int(d.GetOwner()), Others: map[string]owner{}}
		if err := t.walkTree(found.Path, func(_, relative string, is owner) error {
			if relative == "" {
				found.Owner = is
			} else if is != found.Owner {
				found.Others[relative] = is
			}
			return nil
		}); err != nil {
			return fmt.Errorf("read the owners in %s: %w", found.Path, err)
		}
		p.Trees = append(p.Trees, found)
	}
	if err := t.save(); err != nil {
		return err
	}
	for _, tree := range p.Trees {
		if err := t.chownTree(tree, func(string, owner) owner { return owner{tree.User, tree.User} }); err != nil {
			return err
		}
	}
	return nil
}

func (t *Takeover) returnTree(tree tree) error {
	return t.chownTree(tree, func(relative string, is owner) owner {
		if is.UID != tree.User {
			return is
		}
		if was, listed := tree.Others[relative]; listed {
			return was
		}
		return tree.Owner
	})
}

func (t *Takeover) chownTree(tree tree, choose func(relative string, is owner) owner) error {
	changed := false
	err := t.walkTree(tree.Path, func(full, relative string, is owner) error {
		next := choose(relative, is)
		if next == is {
			return nil
		}
		t.beforeChange()
		changed = true
		return next.give(full)
	})
	if err == nil && changed {
		err = syncFileSystem(t.path(tree.Path))
	}
	if err != nil {
		return fmt.Errorf("change the owner of %s: %w", tree.Path, err)
	}
	return nil
}

func syncFileSystem(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Syncfs(int(file.Fd()))
}
