package files

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// removeFiles deletes what is recorded and no longer wanted. Manifests go first, so that no pod is
// left to restart without its files.
func (p *pass) removeFiles() error {
	kept := p.want.kept()
	var manifests, others []string
	for _, hostPath := range slices.Sorted(maps.Keys(p.inventory.Files)) {
		switch {
		case slices.Contains(kept, hostPath):
		case isManifest(hostPath):
			manifests = append(manifests, hostPath)
		default:
			others = append(others, hostPath)
		}
	}
	for _, hostPath := range slices.Concat(manifests, others) {
		if err := p.removeFile(hostPath); err != nil && !absent(err) {
			return fmt.Errorf("delete %s: %w", hostPath, err)
		}
		delete(p.inventory.Files, hostPath)
	}
	return nil
}

func (p *pass) removeFile(hostPath string) error {
	d, err := p.walker.open(path.Dir(hostPath), look)
	if err != nil {
		return err
	}
	defer d.close()
	name := path.Base(hostPath)
	found, err := p.observeIn(d, name)
	if err != nil {
		return err
	}
	// A path that was claimed but never written still holds someone else's file.
	if found.kind == unix.S_IFDIR || !p.inventory.Files[hostPath].settled(found).everWritten() {
		return nil
	}
	if err := d.giveBack(name); err != nil {
		return err
	}
	p.removed = append(p.removed, hostPath)
	return nil
}
