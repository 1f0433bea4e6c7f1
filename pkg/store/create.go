package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/state"
)

// Create makes dir hold a cluster of one voter with this state. dir appears whole or not at all.
func Create(dir string, self Member, initial state.State) error {
	draft := dir + ".new"
	if err := errors.Join(os.RemoveAll(draft), os.MkdirAll(draft, 0o700)); err != nil {
		return err
	}
	snapshots, err := raft.NewFileSnapshotStore(draft, keptSnapshots, io.Discard)
	if err != nil {
		return fmt.Errorf("create the snapshot store: %w", err)
	}
	members := raft.Configuration{Servers: []raft.Server{
		{Suffrage: raft.Voter, ID: raft.ServerID(self.ID), Address: raft.ServerAddress(self.Address)},
	}}
	// The transport only encodes addresses for a legacy field of the snapshot.
	_, encoder := raft.NewInmemTransport("")
	sink, err := snapshots.Create(raft.SnapshotVersionMax, 1, 1, members, 1, encoder)
	if err != nil {
		return fmt.Errorf("create the first snapshot: %w", err)
	}
	if err := (snapshot{initial}).Persist(sink); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(dir))
}
