// Package userfile changes files that belong to a person, such as credentials, on any system. A crash leaves the old
// file or the new, and on Unix two programs that change one file take turns.
package userfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Create makes a file that only its owner may read. If the path is taken, the error wraps fs.ErrExist.
func Create(path string, data []byte) error {
	return place(path, data, nil, func(draft, path string) error {
		err := os.Link(draft, path)
		if _, statErr := os.Lstat(path); err != nil && errors.Is(statErr, fs.ErrNotExist) {
			return os.Rename(draft, path) // Some file systems have no hard links.
		}
		return err
	})
}

// Update replaces a file with what change makes of it, unless that is nil. It follows links, and keeps the mode and the owner.
func Update(path string, change func(old []byte) ([]byte, error)) error {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	// A pipe could not be read again, and a read-only file is meant to stay.
	info, err := os.Stat(resolved)
	if err != nil || !info.Mode().IsRegular() || info.Mode().Perm()&0o200 == 0 {
		return fmt.Errorf("%s is not a writable file", path)
	}
	unlock, err := lock(resolved)
	if err != nil {
		return err
	}
	defer unlock()
	data, err := os.ReadFile(resolved)
	if err != nil {
		return err
	}
	if data, err = change(data); err != nil || data == nil {
		return err
	}
	return place(resolved, data, info, os.Rename)
}

// Write creates a file or updates it.
func Write(path string, data []byte) error {
	if err := Create(path, data); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Update(path, func([]byte) ([]byte, error) { return append([]byte{}, data...), nil })
}

// Remove waits for an Update that is under way, which would bring the file back. Of a link, it removes only the link.
func Remove(path string) error {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
		unlock, err := lock(path)
		if err == nil {
			defer unlock()
		} else if !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return os.Remove(path)
}

// place writes a draft beside path, with the mode and the owner of original if there is one, and moves it there.
func place(path string, data []byte, original fs.FileInfo, move func(draft, path string) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if original != nil {
		err = errors.Join(err, draft.Chmod(original.Mode().Perm()), keepOwner(draft, original))
	}
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := move(draft.Name(), path); err != nil {
		return err
	}
	// Not every system can sync a folder.
	if folder, err := os.Open(dir); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
	return nil
}
