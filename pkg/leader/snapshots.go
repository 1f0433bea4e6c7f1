package leader

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	snapshotDir = "etcd-snapshots"
	// keptSnapshots bounds the disk that upgrades take.
	keptSnapshots = 3
)

// saveSnapshot takes the etcd snapshot that an upgrade begins with.
func (t *Term) saveSnapshot(ctx context.Context, s state.State, op *storage.Operation) error {
	// If etcd has never run, there is nothing to lose.
	if err := t.writeSnapshot(ctx, op); err != nil && s.EtcdHasRun() {
		return fmt.Errorf("the etcd snapshot: %w", err)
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
	if err := errors.Join(os.Rename(draft.Name(), path), disk.SyncDir(dir)); err != nil {
		return err
	}
	t.Log.Info("saved an etcd snapshot", "path", path)
	all, _ := filepath.Glob(filepath.Join(dir, "*-before-revision-*.db"))
	for _, old := range all[:max(0, len(all)-keptSnapshots)] {
		_ = os.Remove(old) // One that stays only takes room.
	}
	return nil
}
