// Package files makes a host's files and directories match a wanted list.
//
// No reader sees a partial file, even after a power cut. A file is recorded as ours before it is
// written, and only recorded files are ever deleted: anything else that is in the way is moved
// aside. A host that is already right is not written to at all.
//
// Every path that the package takes or returns is a host path, which lies beneath the root.
package files

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"sync"
)

// Result says what a Sync did.
type Result struct {
	// Written lists the files that were written, for whatever reason, in order.
	Written []string
	// Repaired lists drift alone: changes that someone else had made.
	Repaired []Repair
}

// Repair is a change by someone else that was undone.
type Repair struct {
	Path string
	// What completes a sentence that starts with Path, such as "was deleted".
	What string
}

// Tree is the set of files that nodelet keeps on a host. It is safe for concurrent use.
type Tree struct {
	root          string
	inventoryPath string
	// chown is false without root, where owners are neither set nor compared.
	chown   bool
	labels  labeller
	watcher *watcher

	mu        sync.Mutex
	inventory inventory
	// saved is the inventory as it is on disk, so that an unchanged one is not written again.
	saved []byte
}

// Open reads the inventory at the host path inventoryPath. One that is missing or damaged counts
// as empty, so its loss deletes nothing. Open writes nothing.
func Open(root, inventoryPath string) (*Tree, error) {
	if err := checkPath(inventoryPath); err != nil {
		return nil, fmt.Errorf("open the inventory: %w", err)
	}
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, fmt.Errorf("find the root directory: %w", err)
	}
	t := &Tree{root: root, inventoryPath: inventoryPath, chown: os.Geteuid() == 0, labels: newLabeller(root)}
	if err := t.load(); err != nil {
		return nil, err
	}
	if t.watcher, err = newWatcher(root); err != nil {
		return nil, err
	}
	return t, nil
}

// Sync makes the host match want. It stops at the first failure, having deleted nothing if a write
// failed, and the Result then says how far it got.
func (t *Tree) Sync(want Want) (Result, error) {
	want, err := want.checked()
	if err != nil {
		return Result{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()

	// Watching before looking leaves no moment in which a change is missed.
	missing := t.watcher.watch(want)
	p := t.newPass(want)
	err = p.run()
	if missing > 0 && t.watcher.watch(want) < missing {
		// The directories that this pass made were not watched while it filled them.
		t.watcher.changed.Raise()
	}
	return p.result, err
}

// Changed receives when a managed file may have changed, which calls for a Sync. Many changes give
// one signal, and Sync's own writes give one too. Each Sync renews the watches, so they outlive a
// directory that is deleted and made again.
func (t *Tree) Changed() <-chan struct{} { return t.watcher.changed }

// RemoveAll deletes every recorded file, manifests first, then the directories that Sync made, if
// they are empty, and last the inventory. It returns the files that it deleted.
func (t *Tree) RemoveAll() ([]string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()

	t.watcher.watch(Want{})
	p := t.newPass(Want{})
	if err := p.run(); err != nil {
		return p.removed, err
	}
	d, err := p.walker.open(path.Dir(t.inventoryPath), look)
	if err == nil {
		defer d.close()
		err = d.remove(path.Base(t.inventoryPath))
	}
	if err != nil && !absent(err) {
		return p.removed, fmt.Errorf("delete %s: %w", t.inventoryPath, err)
	}
	return p.removed, nil
}

// Close stops watching.
func (t *Tree) Close() error { return t.watcher.close() }

// pass is one Sync.
type pass struct {
	*Tree
	want    Want
	walker  walker
	result  Result
	removed []string
}

func (t *Tree) newPass(want Want) *pass {
	p := &pass{Tree: t, want: want}
	p.walker = walker{root: t.root, podDirs: want.podDirs(), cleared: p.repaired}
	return p
}

func (p *pass) run() error {
	for _, released := range p.want.Release {
		if !p.want.hasFile(released) {
			delete(p.inventory.Files, released)
		}
	}
	p.sweep()
	for _, step := range []func() error{p.makeDirectories, p.writeFiles, p.removeFiles, p.setShadowsAside} {
		if err := step(); err != nil {
			// Saving only notes progress, which the next pass can work out again.
			_ = p.save()
			return err
		}
	}
	p.removeDirectories()
	return p.save()
}

func (p *pass) repaired(path, what string) {
	p.result.Repaired = append(p.result.Repaired, Repair{Path: path, What: what})
}
