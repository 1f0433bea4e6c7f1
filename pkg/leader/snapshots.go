package leader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/internal/quota"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	snapshotDir = "etcd-snapshots"
	// keptSnapshots bounds the disk that upgrades take.
	keptSnapshots = 3
	// snapshotReserve stays free beside a snapshot, since raft's log is on the same disk, and often etcd's.
	snapshotReserve = 128 << 20
)

// saveSnapshot takes the etcd snapshot that an upgrade or an adoption begins with.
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
	stop := t.extendWhileGrowing(ctx, op, draft)
	err = errors.Join(t.takeSnapshot(ctx, draft), draft.Sync())
	extended := stop()
	if err = errors.Join(err, draft.Close()); err != nil && extended {
		// Each further try would extend the phase again.
		failure := &pb.Failure{Message: "the etcd snapshot: " + err.Error()}
		return t.endEarly(ctx, op, &storage.StepOperation{Step: &storage.StepOperation_Revert{Revert: failure}})
	} else if err != nil {
		return err
	}
	// Upgrades do not push out the snapshots of an adoption.
	occasion, series := fmt.Sprint("revision-", op.GetRevision()), "revision-*"
	if op.GetKind() == kind.Adoption {
		occasion, series = kind.Adoption, kind.Adoption
	}
	path := filepath.Join(dir, time.Now().UTC().Format("20060102T150405Z")+"-before-"+occasion+".db")
	if err := errors.Join(os.Rename(draft.Name(), path), disk.SyncDir(dir)); err != nil {
		return err
	}
	t.Log.Info("saved an etcd snapshot", "path", path)
	all, _ := filepath.Glob(filepath.Join(dir, "*-before-"+series+".db"))
	for _, old := range all[:max(0, len(all)-keptSnapshots)] {
		_ = os.Remove(old) // One that stays only takes room.
	}
	return nil
}

// extendWhileGrowing starts the time of an operation's phase again for as long as a file grows. stop reports whether it has had to.
func (t *Term) extendWhileGrowing(ctx context.Context, op *storage.Operation, file *os.File) (stop func() bool) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	var extended bool
	watching.Go(func() {
		for size := int64(0); watch.Sleep(ctx, max(tick, state.CurrentPhase(op).GetTimeout().AsDuration()/3)); {
			now := t.Store.State().Operation(op.GetId())
			if info, err := file.Stat(); err == nil && info.Size() != size && samePlace(op, now) {
				step := &storage.StepOperation{
					Id: now.GetId(), Steps: now.GetSteps(), Step: &storage.StepOperation_Move_{Move: &storage.StepOperation_Move{All: true}},
				}
				// If this fails, the next turn is still in time.
				_ = t.propose(ctx, &storage.Command{Action: &storage.Command_StepOperation{StepOperation: step}})
				size, extended = info.Size(), true
			}
		}
	})
	return func() bool {
		cancel()
		watching.Wait()
		return extended
	}
}

// takeSnapshot replaces the content of a file with a snapshot from the first member that gives one in time.
func (t *Term) takeSnapshot(ctx context.Context, file *os.File) error {
	for !t.upkeep.rewriting.TryRLock() {
		if !watch.Sleep(ctx, t.untilTick()) {
			return fmt.Errorf("a member of etcd is being defragmented: %w", ctx.Err())
		}
	}
	defer t.upkeep.rewriting.RUnlock()
	s := t.Store.State()
	var errs []error
	for _, node := range etcdVoters(s) {
		err := t.snapshotFrom(ctx, s, node, file)
		if err == nil {
			return nil
		}
		if errors.Is(err, errNoRoom) {
			return err
		}
		errs = append(errs, fmt.Errorf("on %s: %w", node.GetName(), err))
	}
	if errs == nil {
		return errors.New("etcd has no member to take a snapshot from")
	}
	return errors.Join(errs...)
}

func (t *Term) snapshotFrom(ctx context.Context, s state.State, node *storage.Node, file *os.File) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := file.Truncate(0); err != nil {
		return err
	}
	client, err := t.dialEtcd(s, node)
	if err != nil {
		return err
	}
	defer client.Close()
	report, err := client.Report(ctx)
	if err != nil {
		return err
	}
	if slices.Contains(report.Alarms, etcd.Alarm{Kind: quota.Corrupt, Member: report.ID}) {
		return errors.New("the member's data is corrupt")
	}
	if slices.Contains(report.Alarms, etcd.Alarm{Kind: quota.Corrupt}) {
		// A copy of the wrong member would push the good backups out.
		return errors.New("etcd's members differ, and it cannot tell whose data is corrupt; restore a backup")
	}
	if err := checkRoom(file, uint64(report.Size)); err != nil {
		return fmt.Errorf("%s: %w", t.Name, err)
	}
	return client.Snapshot(ctx, file)
}

var errNoRoom = errors.New("too little disk space for an etcd snapshot")

// checkRoom keeps a snapshot from filling the disk that its file is on.
func checkRoom(file *os.File, size uint64) error {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(file.Fd()), &fs); err != nil {
		return fmt.Errorf("measure the free space in %s: %w", filepath.Dir(file.Name()), err)
	}
	if free := fs.Bavail * uint64(fs.Frsize); free < size+snapshotReserve {
		return fmt.Errorf("%w: it takes %s and must leave %s, but %s has %s available; free some space there", errNoRoom,
			humanize.IBytes(size), humanize.IBytes(snapshotReserve), filepath.Dir(file.Name()), humanize.IBytes(free))
	}
	return nil
}
