package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

func create(t *testing.T, initial state.State) string {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "raft")
	if err := Create(dir, Member{ID: "c1", Address: "127.0.0.1:1"}, initial); err != nil {
		t.Fatal(err)
	}
	return dir
}

// lead opens the one voter in dir, calls work in its first term, and closes it.
func lead(t *testing.T, dir string, work func(context.Context, *Store)) error {
	return leadWith(t, Options{Dir: dir}, work)
}

func leadWith(t *testing.T, options Options, work func(context.Context, *Store)) error {
	listener := testca.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	options.ID, options.Listener, options.Log = "c1", listener, slog.New(slog.DiscardHandler)
	s, err := Open(options)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errors.New("the work did not end"))
	defer cancel()
	var once sync.Once
	err = s.Run(ctx, func(ctx context.Context) {
		once.Do(func() { work(ctx, s) })
		cancel()
	})
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.Error(context.Cause(ctx))
	}
	return errors.Join(err, s.Close())
}

func TestWritesSurviveARestartFromTheSnapshotAndTheLog(t *testing.T) {
	dir := create(t, tc.Bare(1, 0))
	var before, after state.State
	first := lead(t, dir, func(ctx context.Context, s *Store) {
		write := func(id string) error {
			_, err := s.Apply(ctx, tc.CreateToken(&storage.JoinToken{Id: id}))
			return err
		}
		if err := errors.Join(write("in the snapshot"), s.Snapshot(ctx), write("in the log"), s.Verify(ctx)); err != nil {
			t.Error(err)
		}
		if err := write("in the log"); refusal.KindOf(err) != refusal.Conflict {
			t.Errorf("a refusal did not come back through raft: %v", err)
		}
		before = s.State()
	})
	if err := errors.Join(first, lead(t, dir, func(_ context.Context, s *Store) { after = s.State() })); err != nil {
		t.Fatal(err)
	}
	if len(after.GetJoinTokens()) != 3 || !proto.Equal(before.State, after.State) {
		t.Errorf("before: %v\nafter: %v", before, after)
	}
}

func TestANewerEntryHaltsTheReplicaAtEveryStart(t *testing.T) {
	token := &storage.JoinToken{Id: "t"}
	token.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	for name, newer := range map[string]*storage.Command{"format": {Format: format.Newest + 1}, "field": tc.CreateToken(token)} {
		t.Run(name, func(t *testing.T) {
			dir := create(t, tc.Bare(1, 0))
			for start := range 2 {
				err := lead(t, dir, func(ctx context.Context, s *Store) {
					if start == 0 {
						s.raft.Apply(testca.Must(proto.Marshal(newer)), 0)
					}
					<-ctx.Done()
				})
				if err == nil || !strings.Contains(err.Error(), "newer release") {
					t.Errorf("start %d: %v", start, err)
				}
			}
		})
	}
}

func TestANewerSnapshotIsRefusedAtStart(t *testing.T) {
	dir := create(t, state.State{State: &storage.State{Format: format.Newest + 1}})
	if err := lead(t, dir, func(context.Context, *Store) {}); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("got %v", err)
	}
}

func TestAReplicaWithNoQuorumKnowsWhatWasCommittedAndNoMore(t *testing.T) {
	dir := create(t, tc.Bare(1, 0))
	err := lead(t, dir, func(ctx context.Context, s *Store) {
		if _, err := s.Apply(ctx, tc.CreateToken(&storage.JoinToken{Id: "committed"})); err != nil {
			t.Error(err)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	logs := testca.Must(raftboltdb.NewBoltStore(filepath.Join(dir, logFile)))
	command := tc.CreateToken(&storage.JoinToken{Id: "undecided"})
	command.Format, command.Time = format.Newest, timestamppb.Now()
	entry := &raft.Log{Index: testca.Must(logs.LastIndex()) + 1, Term: 2, Data: testca.Must(proto.Marshal(command))}
	if err := errors.Join(logs.StoreLog(entry), logs.Close()); err != nil {
		t.Fatal(err)
	}
	if tokens := testca.Must(Read(dir)).GetJoinTokens(); tokens["committed"] == nil || tokens["undecided"] == nil {
		t.Errorf("Read counts every entry, but gives %v", tokens)
	}

	listener := testca.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	// Under an ID that has no vote, it never leads.
	s := testca.Must(Open(Options{Dir: dir, ID: "c2", Listener: listener, Log: slog.New(slog.DiscardHandler)}))
	defer s.Close()
	if tokens := s.State().GetJoinTokens(); tokens["committed"] == nil || tokens["undecided"] != nil {
		t.Errorf("it knows %v", tokens)
	}
}

func TestOnlyAStoreThatWasAskedGivesLeanStates(t *testing.T) {
	dir := create(t, tc.Bare(1, 0))
	for i, lean := range []bool{true, false, true, false} {
		check := func(when string, s state.State, nodes int) {
			if s.NodeCount() != nodes || len(s.GetNodes()) != nodes || (len(s.Nodes) == nodes) == lean {
				t.Errorf("%s with Lean %v: %d nodes, %d in the field, want %d", when, lean, s.NodeCount(), len(s.Nodes), nodes)
			}
		}
		if err := leadWith(t, Options{Dir: dir, Lean: lean}, func(ctx context.Context, s *Store) {
			check("at the start", s.State(), 1+i)
			_, err := s.Apply(ctx, tc.Enroll(s.State(), tc.Worker(fmt.Sprint("w", i), 100+i)))
			if i == 0 {
				err = errors.Join(err, s.Snapshot(ctx))
			}
			if err != nil {
				t.Error(err)
			}
			check("after a write", s.State(), 2+i)
		}); err != nil {
			t.Fatal(err)
		}
		if read := testca.Must(Read(dir)); len(read.Nodes) != 2+i {
			t.Errorf("Read gives the nodes %v", read.Nodes)
		}
	}
}
