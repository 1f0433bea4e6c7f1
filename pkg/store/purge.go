package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
)

// purgedFile holds the index up to which Purge has done its work.
const purgedFile = "purged"

// Purge erases from this replica's files all that is older than an entry: a snapshot replaces it. It
// does nothing if that has been done.
//
// The entry itself stays on every replica. A leader that has to send its snapshot then always finds a
// point from which the follower's log goes on.
func (s *Store) Purge(ctx context.Context, index uint64) error {
	mark := filepath.Join(s.dir, purgedFile)
	text, _ := os.ReadFile(mark) // Without the mark, the work is only done again.
	if done, _ := strconv.ParseUint(string(text), 10, 64); done >= index {
		return nil
	}
	if err := s.dropOldSnapshots(ctx, index); err != nil {
		return err
	}
	if err := s.logs.DeleteRange(0, index-1); err != nil {
		return fmt.Errorf("cut the raft log: %w", err)
	}
	if err := s.logs.rewrite(); err != nil {
		return fmt.Errorf("rewrite the raft log: %w", err)
	}
	return disk.WritePrivate(mark, strconv.AppendUint(nil, index, 10))
}

// dropOldSnapshots leaves only snapshots from index or later, and at least one.
func (s *Store) dropOldSnapshots(ctx context.Context, index uint64) error {
	list, err := s.snapshots.List()
	if err == nil && (len(list) == 0 || list[0].Index < index) {
		if err = s.Snapshot(ctx); err == nil {
			list, err = s.snapshots.List()
		}
	}
	if err != nil {
		return err
	}
	if list[0].Index < index {
		return errors.New("raft has yet to confirm the entry")
	}
	dir := filepath.Join(s.dir, "snapshots")
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		// A name is TERM-INDEX-TIME. This also finds the drafts that a crash has left, which List does not.
		var term, at uint64
		if _, scanErr := fmt.Sscanf(entry.Name(), "%d-%d-", &term, &at); scanErr == nil && at < index {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, disk.SyncDir(dir))
}
