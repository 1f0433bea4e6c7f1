package lab

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// A store is containerd's root directory just after importing a set of images. Importing takes
// seconds for each host, so it is done once, and hosts start from hard links to the result.

const (
	// storeFormat goes up when the same recipes would give a different store.
	storeFormat = 1
	// storeLifetime is how long an unused store, of several hundred megabytes, is kept.
	storeLifetime = 7 * 24 * time.Hour
)

func (h *Host) storeDir() string { return filepath.Join(h.Disk(), "var/lib/containerd") }

// useImages gives the lab a store of the images, making it if it is not cached.
func (l *Lab) useImages(ctx context.Context, images []image) error {
	key, err := storeKey(images, l.record.Programs)
	if err != nil {
		return err
	}
	base, err := baseDir()
	if err != nil {
		return err
	}
	unlock, err := lockDir(ctx, "images")
	if err != nil {
		return err
	}
	defer unlock()
	store := filepath.Join(base, "images", key)
	if _, err := os.Stat(store); err != nil {
		if err := l.makeStore(ctx, images, store); err != nil {
			return err
		}
	}
	now := time.Now()
	if err := errors.Join(os.Chtimes(store, now, now), pruneStores(filepath.Dir(store), now)); err != nil {
		return err
	}
	l.record.Store = store
	return save(filepath.Join(l.dir, labFile), l.record)
}

func storeKey(images []image, programs []programDir) (string, error) {
	hash := sha256.New()
	containerd := programs[slices.IndexFunc(programs, func(p programDir) bool { return p.Name == "containerd" })]
	fmt.Fprintln(hash, storeFormat, containerd, images)
	for _, image := range images {
		for _, source := range slices.Sorted(maps.Values(image.files)) {
			info, err := os.Stat(source)
			if err != nil {
				return "", err
			}
			fmt.Fprintln(hash, info.Size(), info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8]), nil
}

// makeStore imports the images on a short-lived host and takes its store.
func (l *Lab) makeStore(ctx context.Context, images []image, store string) (err error) {
	h, err := l.claim(ctx, "importer", lastNumber)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Remove()) }()
	if err := h.PowerOn(ctx); err != nil {
		return err
	}
	args := []string{"--namespace=k8s.io", "images", "import", "--local", "--discard-unpacked-layers", "-"}
	if l.record.Containerd1 {
		args = []string{"--namespace=k8s.io", "images", "import", "-"}
	}
	for _, image := range images {
		progress("building image %s", image.reference)
		archive, err := image.archive(ctx)
		if err != nil {
			return fmt.Errorf("build %s: %w", image.reference, err)
		}
		cmd := h.Command(ctx, "ctr", args...)
		cmd.Stdin = archive
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("import %s: %w\n%s", image.reference, err, output)
		}
	}
	if err := h.PowerOff(); err != nil {
		return err
	}
	return os.Rename(h.storeDir(), store)
}

func pruneStores(dir string, now time.Time) error {
	entries, err := os.ReadDir(dir)
	errs := []error{err}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && now.Sub(info.ModTime()) > storeLifetime {
			// Renamed first, so that half a store is never found under its key.
			old := filepath.Join(dir, "old")
			if entry.Name() != "old" {
				errs = append(errs, os.RemoveAll(old), os.Rename(filepath.Join(dir, entry.Name()), old))
			}
			errs = append(errs, os.RemoveAll(old))
		}
	}
	return errors.Join(errs...)
}

// cloneStore links the blobs and unpacked layers, which containerd never changes, and copies the rest.
func cloneStore(store, target string) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	return filepath.WalkDir(store, func(source string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		relative := strings.TrimPrefix(source, store)
		path := target + relative
		switch {
		case entry.IsDir():
			info, err := entry.Info()
			if err != nil {
				return err
			}
			return errors.Join(os.Mkdir(path, 0o700), os.Chmod(path, info.Mode()))
		case strings.Contains(relative, "/blobs/") || strings.Contains(relative, "/snapshots/"):
			return os.Link(source, path)
		default:
			return files.Copy(source, path)
		}
	})
}
