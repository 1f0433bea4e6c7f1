package config

import (
	"errors"
	"path/filepath"
)

// TextOptions say what LoadText would otherwise learn from a file's place.
type TextOptions struct {
	// Dir is the folder to which the names in the text are relative. Empty means the working directory.
	Dir string
	// Live is the config of the running cluster, or nil for a new one.
	Live *Cluster
	// WithoutAddons leaves the addons out, unread.
	WithoutAddons bool
}

// LoadText is LoadFile for the text of a cluster file. Its own mistakes have a line and no File.
func (g Generators) LoadText(text string, opts TextOptions) (*Cluster, error) {
	name := filepath.Join(opts.Dir, "<text>")
	cluster, err := Load([]byte(text), Options{
		Filename: name, Live: opts.Live, Generators: g, onDisk: true, text: text, withoutAddons: opts.WithoutAddons,
		ReadFile: func(ref string) ([]byte, error) { return readBounded(beside(name, ref)) },
	})
	mistakes, _ := errors.AsType[Errors](err)
	for i := range mistakes {
		if mistakes[i].File == name {
			mistakes[i].File = ""
		}
	}
	return cluster, err
}
