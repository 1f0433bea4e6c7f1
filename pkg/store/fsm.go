package store

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// fsm applies raft's log to the state.
type fsm struct {
	// applied is the state at raft's position in the log. Only raft's calls touch it.
	applied state.State
	// state is what readers see. After a restart it is ahead of applied, until raft has learned again
	// what was committed, which takes a leader.
	state watch.Value[state.State]
	// mark is nil when a log is only being read.
	mark *commitMark
	lean bool
	// halted is set by an entry that this release cannot read. Skipping it would fork the replica,
	// so nothing more is applied or snapshotted.
	halted watch.Value[error]
}

func newFSM(mark *commitMark, lean bool) *fsm {
	f := &fsm{mark: mark, lean: lean}
	f.applied = f.shaped(state.Empty())
	f.state.Set(f.applied)
	return f
}

// shaped returns s in the form that the store's owner has asked for. Apply keeps a state's form.
func (f *fsm) shaped(s state.State) state.State {
	if f.lean {
		return s.Lean()
	}
	return s.Filled()
}

func (f *fsm) advance(to state.State) {
	f.applied = to
	if seen := f.state.Get(); to != seen && to.GetSerial() >= seen.GetSerial() {
		f.state.Set(to)
	}
}

type outcome struct {
	result string
	err    error
}

func (f *fsm) Apply(entry *raft.Log) any {
	if err := f.halted.Get(); err != nil {
		return outcome{err: err}
	}
	command := &storage.Command{}
	err := errors.Join(proto.Unmarshal(entry.Data, command), state.CheckFormat(command.GetFormat()))
	if err == nil && format.HasUnknown(command) {
		err = errors.New("this release does not know the command; run the newer release that wrote it")
	}
	if err != nil {
		f.halted.Set(fmt.Errorf("cannot apply raft entry %d: %w", entry.Index, err))
		return outcome{err: f.halted.Get()}
	}
	command.Index = entry.Index
	after, result, err := state.Apply(f.applied, command)
	if f.mark != nil {
		f.mark.raise(entry.Index)
	}
	f.advance(after)
	return outcome{result, err}
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) { return snapshot{f.applied}, f.halted.Get() }

func (f *fsm) Restore(source io.ReadCloser) error {
	data, err := io.ReadAll(source)
	if err != nil {
		return fmt.Errorf("read a snapshot: %w", err)
	}
	restored, err := state.Unmarshal(data)
	if err != nil {
		f.halted.Set(fmt.Errorf("cannot read the raft snapshot: %w", err))
		return err
	}
	f.advance(f.shaped(restored))
	return nil
}

// snapshot needs no copy and no lock, because a state is never modified.
type snapshot struct{ state state.State }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	data, err := s.state.Marshal()
	if err == nil {
		_, err = sink.Write(data)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("write a snapshot: %w", err), sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
