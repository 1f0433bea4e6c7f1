package conformance

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// A tree is the files of one layer of an image. A later entry replaces an earlier one, and errors wait for layer.
type tree struct {
	// packages is the directory of unpacked packages that programs and their libraries come from.
	packages string
	entries  map[string]entry
	errs     []error
}

type entry struct {
	header tar.Header
	data   []byte
}

func newTree(packages string) *tree { return &tree{packages: packages, entries: map[string]entry{}} }

func (t *tree) dir(name string, mode int64) *tree {
	t.entries[name] = entry{header: tar.Header{Typeflag: tar.TypeDir, Mode: mode}}
	return t
}

func (t *tree) link(name, target string) *tree {
	t.entries[name] = entry{header: tar.Header{Typeflag: tar.TypeSymlink, Mode: 0o777, Linkname: target}}
	return t
}

func (t *tree) text(name, content string) *tree {
	t.entries[name] = entry{tar.Header{Mode: 0o644}, []byte(content)}
	return t
}

// file adds a file of this machine.
func (t *tree) file(name, source string, mode int64) *tree {
	data, err := os.ReadFile(source)
	t.entries[name], t.errs = entry{tar.Header{Mode: mode}, data}, append(t.errs, err)
	return t
}

// program adds a program of the packages, found by the last element of name, with its loader and libraries.
func (t *tree) program(name string) *tree {
	source, err := find(t.packages, programDirs, path.Base(name))
	if err == nil {
		err = t.linked(name, source)
	}
	t.errs = append(t.errs, err)
	return t
}

// Patterns for where packages put things, with or without a merged /usr.
const (
	programDirs = "bin sbin usr/bin usr/sbin"
	libraryDirs = "lib/*-linux-* usr/lib/*-linux-*"
)

// linked adds an ELF file and what it needs. Libraries go to /lib, where the loader looks without a cache.
func (t *tree) linked(name, source string) error {
	if _, done := t.entries[name]; done {
		return nil
	}
	t.file(name, source, 0o755)
	binary, err := elf.NewFile(bytes.NewReader(t.entries[name].data))
	if err != nil {
		return fmt.Errorf("read %s: %w", source, err)
	}
	needed, err := binary.ImportedLibraries()
	if err != nil {
		return fmt.Errorf("read %s: %w", source, err)
	}
	for i, library := range needed {
		needed[i] = "/lib/" + library
	}
	if section := binary.Section(".interp"); section != nil {
		loader, err := io.ReadAll(section.Open())
		if err != nil {
			return fmt.Errorf("read %s: %w", source, err)
		}
		needed = append(needed, strings.TrimRight(string(loader), "\x00"))
	}
	for _, library := range needed {
		found, err := find(t.packages, libraryDirs, path.Base(library))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := t.linked(library, found); err != nil {
			return err
		}
	}
	return nil
}

// find returns the first file of that name in root's dirs.
func find(root, dirs, name string) (string, error) {
	for dir := range strings.FieldsSeq(dirs) {
		if matches, _ := fs.Glob(os.DirFS(root), dir+"/"+name); len(matches) > 0 { // the patterns are well formed
			return filepath.Join(root, matches[0]), nil
		}
	}
	return "", fmt.Errorf("the packages in %s have no %s; add its package to tools.ConformancePackages", root, name)
}

// layer is not compressed, since it never leaves the machine.
func (t *tree) layer() (v1.Layer, error) {
	if err := errors.Join(t.errs...); err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(t.entries)) {
		e := t.entries[name]
		e.header.Name, e.header.Size = name[1:], int64(len(e.data))
		if err := out.WriteHeader(&e.header); err != nil {
			return nil, err
		}
		if _, err := out.Write(e.data); err != nil {
			return nil, err
		}
	}
	err := out.Close()
	return static.NewLayer(archive.Bytes(), types.DockerUncompressedLayer), err
}
