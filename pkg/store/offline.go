package store

import (
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/eyewall-k8s/eyewall/pkg/state"
)

// Read returns the state of a replica that is not running: its newest snapshot and every entry after
// it. It cannot know whether the last entries were committed, and counts them.
func Read(dir string) (s state.State, err error) {
	snapshots, err := raft.NewFileSnapshotStore(dir, keptSnapshots, io.Discard)
	if err != nil {
		return s, fmt.Errorf("open the snapshots in %s: %w", dir, err)
	}
	logs, err := raftboltdb.NewBoltStore(filepath.Join(dir, logFile))
	if err != nil {
		return s, fmt.Errorf("open the raft log in %s: %w", dir, err)
	}
	defer func() { err = errors.Join(err, logs.Close()) }()
	s, err = replay(snapshots, logs, math.MaxUint64)
	return s.Filled(), err
}

// replay applies to the newest snapshot the entries after it, up to an index. The state is lean.
func replay(snapshots raft.SnapshotStore, logs raft.LogStore, through uint64) (s state.State, err error) {
	replica := newFSM(nil, true)
	next := uint64(1)
	list, err := snapshots.List()
	if err != nil {
		return s, err
	}
	if len(list) > 0 {
		_, source, err := snapshots.Open(list[0].ID)
		if err != nil {
			return s, fmt.Errorf("open the snapshot %s: %w", list[0].ID, err)
		}
		if err := errors.Join(replica.Restore(source), source.Close()); err != nil {
			return s, err
		}
		next = list[0].Index + 1
	}
	last, err := logs.LastIndex()
	for ; err == nil && next <= min(last, through); next++ {
		var entry raft.Log
		if err = logs.GetLog(next, &entry); err == nil && entry.Type == raft.LogCommand {
			replica.Apply(&entry)
		}
	}
	return replica.state.Get(), errors.Join(err, replica.halted.Get())
}
