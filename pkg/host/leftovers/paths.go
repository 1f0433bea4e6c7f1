package leftovers

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

func removePaths(root string, globs []string) (err error) {
	for _, glob := range globs {
		paths, _ := filepath.Glob(filepath.Join(root, glob))
		for _, path := range paths {
			if unmountErr := unmountBeneath(path); unmountErr != nil {
				err = errors.Join(err, unmountErr)
			} else {
				err = errors.Join(err, os.RemoveAll(path))
			}
		}
	}
	return err
}

// unmountBeneath keeps a removal from reaching into what is mounted there, such as Cilium's view of the host's cgroups.
func unmountBeneath(path string) error {
	if info, err := os.Lstat(path); err != nil || !info.IsDir() {
		return nil //nolint:nilerr // The removal says what is wrong, and follows no link.
	}
	dir, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	mounts, err := procfs.GetMounts()
	if err != nil {
		return fmt.Errorf("list the mounts: %w", err)
	}
	for _, mount := range slices.Backward(mounts) {
		if strings.HasPrefix(mount.MountPoint+"/", dir+"/") {
			// EINVAL is for one that went with its parent or its peer.
			if err := unix.Unmount(mount.MountPoint, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) {
				return fmt.Errorf("unmount %s: %w", mount.MountPoint, err)
			}
		}
	}
	return nil
}
