// Package controlplane wires controlplane-d together: it creates a cluster in a data directory, and serves it.
package controlplane

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	credentialsFile = "controller.yaml"
	sealingFile     = "sealing-keys.json"
	// raftDir is made last, so a data directory that has it has everything.
	raftDir = "raft"
)

// dataDir is a controller's data directory.
type dataDir string

func (d dataDir) path(name string) string { return filepath.Join(string(d), name) }

func (d dataDir) holdsCluster() (bool, error) {
	_, err := os.Stat(d.path(raftDir))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// claim creates the directory, for its owner alone, and locks it.
func (d dataDir) claim() (io.Closer, error) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(filepath.Clean(string(d))), 0o755), os.MkdirAll(string(d), 0o700)); err != nil {
		return nil, fmt.Errorf("create the data directory; run as root, or choose another with --data-dir: %w", err)
	}
	lock, err := disk.Lock(string(d))
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("another controlplane-d is using %s; stop it first", d)
	}
	return lock, err
}

func (d dataDir) writeCredentials(name string, credentials *identity.Credentials) error {
	return disk.WritePrivate(d.path(name), credentials.Marshal())
}

func (d dataDir) writeSealingKeys(keys *seal.Keys) error {
	data, err := protojson.Marshal(&storage.SealingKeys{Format: state.Format, Keys: keys.Export()})
	if err != nil {
		return err
	}
	return disk.WritePrivate(d.path(sealingFile), data)
}

func (d dataDir) readSealingKeys() (*seal.Keys, error) {
	const fix = "; copy it from another controller or a backup of this directory"
	data, err := os.ReadFile(d.path(sealingFile))
	if err != nil {
		return nil, fmt.Errorf("read the sealing key: %w"+fix, err)
	}
	file := &storage.SealingKeys{}
	// The decoder's own error may quote a key.
	if (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, file) != nil {
		return nil, fmt.Errorf("%s is damaged"+fix, d.path(sealingFile))
	}
	if err := state.CheckFormat(file.GetFormat()); err != nil {
		return nil, fmt.Errorf("%s: %w", d.path(sealingFile), err)
	}
	keys, err := seal.Import(file.GetKeys())
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w"+fix, d.path(sealingFile), err)
	}
	return keys, nil
}
