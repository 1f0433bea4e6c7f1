package leader

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	snapshotDir = "etcd-snapshots"
	// keptSnapshots bounds the disk that upgrades take.
	keptSnapshots = 3
)

// saveSnapshot takes the etcd snapshot that an upgrade begins with.
func (t *Term) saveSnapshot(ctx context.Context, survey *health.Survey) error {
	for _, op := range survey.State.Unfinished() {
		err, tried := survey.Snapshots[op.GetId()]
		reverting := op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING
		if state.CurrentPhase(op).GetGate() != storage.Gate_GATE_SNAPSHOT || !op.GetAllMoved() || reverting || tried && err == nil {
			continue
		}
		if err = t.writeSnapshot(ctx, op); !survey.State.EtcdHasRun() {
			err = nil // There is nothing to lose.
		}
		t.snapshots.Set(map[uint32]error{op.GetId(): err})
		return err
	}
	return nil
}

func (t *Term) writeSnapshot(ctx context.Context, op *storage.Operation) error {
	dir := filepath.Join(t.TempDir, snapshotDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.OpenFile(filepath.Join(dir, ".draft"), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(t.snapshotEtcd(ctx, draft), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	path := filepath.Join(dir, fmt.Sprintf("%s-before-revision-%d.db", time.Now().UTC().Format("20060102T150405Z"), op.GetRevision()))
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	t.Log.Info("saved an etcd snapshot", "path", path)
	all, _ := filepath.Glob(filepath.Join(dir, "*-before-revision-*.db"))
	for _, old := range all[:max(0, len(all)-keptSnapshots)] {
		_ = os.Remove(old) // One that stays only takes room.
	}
	return nil
}
