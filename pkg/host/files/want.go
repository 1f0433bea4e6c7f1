package files

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Want is what a host should have. A path in Files is written whatever Hold and Release say.
type Want struct {
	// Directories get their mode and owner. With no mode, one is made 0755 if it is missing and
	// otherwise keeps its mode and owner. The parents of Files need not be listed.
	Directories []*pb.Directory
	// Files are written in this order. One with no mode gets 0600.
	Files []*pb.File
	// Hold lists files that stay ours and stay as they are.
	Hold []string
	// Release lists files to forget without deleting them.
	Release []string
	// Borrow keeps a file of someone else's that is at one of Files' paths, and puts it back when ours goes.
	Borrow bool
}

// checked returns w without repeats, and with each directory before those inside it.
func (w Want) checked() (Want, error) {
	paths := slices.Concat(w.Hold, w.Release)

	directories := map[string]*pb.Directory{}
	for _, d := range w.Directories {
		directories[d.GetPath()] = d
	}
	w.Directories = nil
	for _, p := range slices.Sorted(maps.Keys(directories)) {
		w.Directories = append(w.Directories, directories[p])
		if p != "/" {
			paths = append(paths, p)
		}
	}

	var files []*pb.File
	seen := map[string]*pb.File{}
	for _, f := range w.Files {
		first, repeated := seen[f.GetPath()]
		if directories[f.GetPath()] != nil || repeated && !proto.Equal(first, f) {
			return Want{}, fmt.Errorf("%s is wanted twice, in different forms", f.GetPath())
		}
		if !repeated {
			seen[f.GetPath()] = f
			files = append(files, f)
			paths = append(paths, f.GetPath())
		}
	}
	w.Files = files

	for _, p := range paths {
		if err := checkPath(p); err != nil {
			return Want{}, err
		}
		for _, parent := range ancestors(p) {
			if seen[parent] != nil {
				return Want{}, fmt.Errorf("%s is wanted as a file, and as the directory of %s", parent, p)
			}
		}
	}
	return w, nil
}

func (w Want) hasFile(p string) bool {
	return slices.ContainsFunc(w.Files, func(f *pb.File) bool { return f.GetPath() == p })
}

// kept lists the files that are to stay.
func (w Want) kept() []string {
	paths := slices.Clone(w.Hold)
	for _, f := range w.Files {
		paths = append(paths, f.GetPath())
	}
	return paths
}

// podDirs lists the directories in which a pod may have left a link.
func (w Want) podDirs() []string {
	var paths []string
	for _, d := range w.Directories {
		if !isSystemDirectory(d.GetPath()) && (d.GetOwner() != 0 || d.GetMounted() && !d.GetForeign()) {
			paths = append(paths, d.GetPath())
		}
	}
	return paths
}

// mounted reports whether pods see the file at p.
func (w Want) mounted(p string) bool {
	return slices.ContainsFunc(w.Directories, func(d *pb.Directory) bool {
		return d.GetMounted() && !isSystemDirectory(d.GetPath()) && within(p, d.GetPath())
	})
}

func checkPath(p string) error {
	if !path.IsAbs(p) || path.Clean(p) != p || p == "/" {
		return fmt.Errorf("%q is not a clean, absolute path beneath the root", p)
	}
	return nil
}

// ancestors lists the directories above the absolute path p, nearest first.
func ancestors(p string) []string {
	var dirs []string
	for p != "/" {
		p = path.Dir(p)
		dirs = append(dirs, p)
	}
	return dirs
}

func within(p, dir string) bool { return p == dir || strings.HasPrefix(p, dir+"/") }

func isManifest(p string) bool { return path.Dir(p) == bundle.ManifestDir }
