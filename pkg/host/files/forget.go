package files

import (
	"fmt"
	"path"

	"golang.org/x/sys/unix"
)

// Forget deletes the inventory and nothing else. The next Sync records the files that it finds as it wants them.
func (t *Tree) Forget() error {
	t.mu.Lock()
	defer t.mu.Unlock()

	t.watcher.watch(Want{})
	d, err := walker{root: t.root}.open(path.Dir(t.inventoryPath), look)
	if err == nil {
		defer d.close()
		if err = d.remove(path.Base(t.inventoryPath)); err == nil {
			err = unix.Fsync(d.fd)
		}
	}
	if err != nil && !absent(err) {
		return fmt.Errorf("delete %s: %w", t.inventoryPath, err)
	}
	t.inventory = inventory{}
	return t.load()
}

// IsSystemDirectory reports whether the host itself depends on a directory, whose mode and owner Sync therefore never changes.
func IsSystemDirectory(hostPath string) bool { return isSystemDirectory(hostPath) }
