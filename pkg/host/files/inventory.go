package files

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
)

// inventory records what is ours.
type inventory struct {
	Files       map[string]fileRecord      `json:"files"`
	Directories map[string]directoryRecord `json:"directories"`
}

// fileRecord tells our own writes from drift. After a crash the file may be in either state.
type fileRecord struct {
	// Written is zero until the first write is known to have happened.
	Written state `json:"written,omitzero"`
	// Pending is set from just before a write until just after it.
	Pending state `json:"pending,omitzero"`
}

type directoryRecord struct {
	access
	// Made is set if the directory did not exist before, so that it may be removed when empty.
	Made bool `json:"made,omitempty"`
}

// state describes a regular file.
type state struct {
	access
	SHA256 string `json:"sha256"`
}

type access struct {
	Mode uint32 `json:"mode"`
	UID  uint32 `json:"uid,omitempty"`
	GID  uint32 `json:"gid,omitempty"`
}

func (t *Tree) load() error {
	var data []byte
	d, err := walker{root: t.root}.open(path.Dir(t.inventoryPath), look)
	if err == nil {
		defer d.close()
		data, err = d.read(path.Base(t.inventoryPath))
	}
	if err != nil && !absent(err) {
		return fmt.Errorf("read the inventory %s: %w", t.inventoryPath, err)
	}
	if json.Unmarshal(data, &t.inventory) != nil || !t.inventory.valid() {
		t.inventory = inventory{Files: map[string]fileRecord{}, Directories: map[string]directoryRecord{}}
	}
	t.saved, err = json.Marshal(t.inventory)
	return err
}

func (i inventory) valid() bool {
	for p := range i.Files {
		if checkPath(p) != nil {
			return false
		}
	}
	for p := range i.Directories {
		if checkPath(p) != nil {
			return false
		}
	}
	return i.Files != nil && i.Directories != nil
}

// save writes the inventory unless the disk already says the same.
func (p *pass) save() error {
	data, err := json.Marshal(p.inventory)
	if err != nil {
		return fmt.Errorf("encode the inventory: %w", err)
	}
	empty := len(p.inventory.Files)+len(p.inventory.Directories) == 0
	if bytes.Equal(data, p.saved) && (empty || p.inventoryHolds(data)) {
		return nil
	}
	if err := p.replace(p.inventoryPath, data, p.accessOf(0o600, 0), false); err != nil {
		return err
	}
	p.saved = data
	return nil
}

func (p *pass) inventoryHolds(data []byte) bool {
	d, err := p.walker.open(path.Dir(p.inventoryPath), look)
	if err != nil {
		return false
	}
	defer d.close()
	onDisk, err := d.read(path.Base(p.inventoryPath))
	return err == nil && bytes.Equal(onDisk, data)
}
