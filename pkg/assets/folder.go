package assets

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// indexFile lists the files of the last run, so that the next removes its own and nobody else's.
const indexFile = ".rendered"

// folder gathers entries, and writes them once all are known.
type folder struct {
	dir     string
	entries []entry
}

type entry struct {
	// path is relative, with slashes.
	path        string
	directory   bool
	content     []byte
	mode, owner uint32
}

func (f *folder) add(e entry) { f.entries = append(f.entries, e) }

func (f *folder) path(relative string) string {
	return filepath.Join(f.dir, filepath.FromSlash(relative))
}

func canChown() bool { return os.Geteuid() == 0 }

func (f *folder) write() error {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	var files []string
	for _, e := range f.entries {
		if err := f.put(e); err != nil {
			return err
		}
		if !e.directory {
			files = append(files, e.path)
		}
	}
	slices.Sort(files)

	index, _ := os.ReadFile(f.path(indexFile))
	for old := range strings.SplitSeq(string(index), "\n") {
		if _, stays := slices.BinarySearch(files, old); stays || !filepath.IsLocal(old) {
			continue
		}
		if err := os.Remove(f.path(old)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		// Remove fails at the first folder that still holds something.
		for dir := filepath.Dir(old); dir != "." && os.Remove(f.path(dir)) == nil; {
			dir = filepath.Dir(dir)
		}
	}
	return f.put(entry{path: indexFile, content: []byte(strings.Join(files, "\n") + "\n"), mode: 0o644})
}

func (f *folder) put(e entry) error {
	path := f.path(e.path)
	parent := filepath.Dir(path)
	if e.directory {
		parent = path
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	if old, err := os.ReadFile(path); !e.directory && (err != nil || !bytes.Equal(old, e.content)) {
		// Through a dot file, so that an interrupted run leaves no half of a key.
		draft := filepath.Join(parent, ".draft")
		if err := os.WriteFile(draft, e.content, 0o600); err != nil {
			return err
		}
		if err := os.Rename(draft, path); err != nil {
			return err
		}
	}
	if canChown() {
		if err := os.Lchown(path, int(e.owner), int(e.owner)); err != nil {
			return err
		}
	}
	return os.Chmod(path, fs.FileMode(e.mode))
}
