// Package store replicates the state with raft. It is the only package that knows raft.
//
// A write that Apply acknowledged is on the disks of a majority.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	// electionTimeout lets followers replace a dead leader in under two seconds, and still rides out
	// the pauses of a small, busy host.
	electionTimeout = 600 * time.Millisecond
	// peerTimeout bounds one exchange with a peer. Raft scales it up for a large snapshot.
	peerTimeout = 5 * time.Second
	// snapshotEntries is low because writes are rare: with raft's default the log would hold
	// years of dropped manifests and retired keys.
	snapshotEntries = 256
	keptSnapshots   = 2
	logFile         = "log.db"
	markFile        = "committed"
)

// Options say where a replica lives.
type Options struct {
	Dir string
	// ID is the controller's node ID, so a rebuilt host is never mistaken for the old one.
	ID string
	// Listener and Dial carry raft's traffic. They must have authenticated the peer as a controller.
	Listener net.Listener
	Dial     func(ctx context.Context, address string) (net.Conn, error)
	Log      *slog.Logger
	// Lean has State and Watch return lean states, so that a write copies no table: see [state.State.Lean].
	Lean bool
}

// Store is one replica.
type Store struct {
	id, dir   string
	snapshots raft.SnapshotStore
	fsm       *fsm
	raft      *raft.Raft
	logs      *logStore
	transport *raft.NetworkTransport
	leader    watch.Value[Member]
	disk      *diskHealth
	heardOf   watch.Value[Member]
	// elected is true while raft says that this replica leads.
	elected atomic.Bool
}

// Open starts the replica in a directory. It never creates a cluster: an empty replica waits for a leader.
func Open(options Options) (*Store, error) {
	logger := newLogger(options.Log)
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(options.Dir, keptSnapshots, logger)
	if err != nil {
		return nil, fmt.Errorf("open the snapshots in %s: %w", options.Dir, err)
	}
	disk := newDiskHealth(options.Dir)
	logs, err := openLogStore(filepath.Join(options.Dir, logFile), disk)
	if err != nil {
		return nil, fmt.Errorf("open the raft log in %s: %w", options.Dir, err)
	}
	mark, err := openCommitMark(filepath.Join(options.Dir, markFile))
	if err != nil {
		return nil, errors.Join(err, logs.Close())
	}
	s := &Store{id: options.ID, dir: options.Dir, snapshots: snapshots, fsm: newFSM(mark, options.Lean), logs: logs, disk: disk}
	// What cannot be replayed here stops raft too, with a better reason.
	if known, err := replay(snapshots, logs, mark.index); err == nil {
		s.fsm.state.Set(s.fsm.shaped(known))
	}
	s.transport = raft.NewNetworkTransportWithLogger(streamLayer{options.Listener, options.Dial, s}, 2, peerTimeout, logger)

	config := raft.DefaultConfig()
	config.LocalID, config.Logger = raft.ServerID(options.ID), logger
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = electionTimeout, electionTimeout, electionTimeout
	config.SnapshotThreshold, config.TrailingLogs, config.SnapshotInterval = snapshotEntries, snapshotEntries, 30*time.Second
	if s.raft, err = raft.NewRaft(config, s.fsm, logs, logs, snapshots, s.transport); err != nil {
		err = fmt.Errorf("start raft in %s: %w", options.Dir, cmp.Or(s.fsm.halted.Get(), err))
		return nil, errors.Join(err, s.transport.Close(), logs.Close(), mark.file.Close())
	}
	if members := s.Members(); len(members) == 1 && members[0].ID == s.id {
		s.skipFirstTimeout()
	}
	return s, nil
}

// skipFirstTimeout has a sole voter stand at once, since it has nobody to hear from. Raft checks its
// leader's silence again whenever the heartbeat timeout is lowered.
func (s *Store) skipFirstTimeout() {
	usual := s.raft.ReloadableConfig()
	raised := usual
	raised.HeartbeatTimeout, raised.ElectionTimeout = 2*electionTimeout, 2*electionTimeout
	// Both are valid, and a failure would only cost the wait.
	_, _ = s.raft.ReloadConfig(raised), s.raft.ReloadConfig(usual)
}

// Close stops the replica.
func (s *Store) Close() error {
	stopped := s.raft.Shutdown()
	s.logs.abandon()
	return errors.Join(stopped.Error(), s.transport.Close(), s.logs.Close(), s.fsm.mark.file.Close())
}

// State returns this replica's state, which may lag. Call Verify first for one that does not.
func (s *Store) State() state.State { return s.fsm.state.Get() }

// Watch returns the state and a channel that closes when there is a newer one.
func (s *Store) Watch() (state.State, <-chan struct{}) { return s.fsm.state.Watch() }

// Apply stamps a command with the time, replicates it and returns its result. After an Unavailable
// refusal the command may or may not have happened.
func (s *Store) Apply(ctx context.Context, command *storage.Command) (string, error) {
	command.Format, command.Time = s.State().GetFormat(), timestamppb.Now()
	command, err := format.Lower(command, command.GetFormat())
	if err != nil {
		return "", err
	}
	data, err := proto.Marshal(command)
	if err != nil {
		return "", fmt.Errorf("encode a command: %w", err)
	}
	// A write that failed would end the term, and a leader that nobody can replace still serves all that needs none.
	if disk := s.disk.condition.Get(); disk.failing {
		return "", diskRefusal(disk)
	}
	var future raft.ApplyFuture
	if err := s.awaitUnlessAside(ctx, func() raft.Future {
		future = s.raft.Apply(data, peerTimeout)
		return future
	}); err != nil {
		return "", err
	}
	applied := future.Response().(outcome)
	return applied.result, applied.err
}

// Verify returns once State holds every write acknowledged before the call. Only a leader can
// promise that, and only during a term that Run has begun.
func (s *Store) Verify(ctx context.Context) error {
	if s.soleVoter() && s.raft.State() == raft.Leader {
		// Nobody else can lead, and raft may be waiting for the disk.
		return nil
	}
	for _, member := range s.Members() {
		if !member.Voter {
			// VerifyLeader counts the answers of non-voters towards the quorum.
			return s.awaitUnlessAside(ctx, func() raft.Future { return s.raft.Barrier(peerTimeout) })
		}
	}
	return s.awaitUnlessAside(ctx, s.raft.VerifyLeader)
}

// Snapshot writes a snapshot now.
func (s *Store) Snapshot(ctx context.Context) error { return await(ctx, s.raft.Snapshot()) }

// await waits for raft. Every future ends when leadership does, so the goroutine cannot outlive the store.
func await(ctx context.Context, future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return disagreement(err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func disagreement(err error) error {
	if err != nil {
		return refusal.Unavailable.Errorf("the controllers could not agree: %v", err)
	}
	return nil
}
