package leader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/backup"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// backupRetry spares etcd a snapshot a second while, say, the directory is full.
const backupRetry = time.Minute

// WriteBackup writes the archive of a backup, and says what it lacks, if anything.
func (t *Term) WriteBackup(ctx context.Context, w io.Writer) (warning string, err error) {
	snapshot, err := os.CreateTemp(t.TempDir, ".snapshot-")
	if err != nil {
		return "", err
	}
	defer snapshot.Close()
	// Unlinked at once, so that no crash leaves a copy of etcd behind.
	if err := os.Remove(snapshot.Name()); err != nil {
		return "", err
	}

	before, keys := t.Store.State(), t.Resolver.SealingKeys()
	contents := backup.Contents{Etcd: snapshot}
	if err := t.snapshotEtcd(ctx, snapshot); err != nil {
		if t.Store.State().EtcdHasRun() {
			return "", refusal.Precondition.Errorf("no backup was made: %v", err)
		}
		contents.Etcd, warning = nil, "etcd has never run in this cluster, so the backup holds Eyewall's state alone"
	}
	// The state is read last, so it has every key that the snapshot's data needs.
	contents.State, contents.Keys = t.Store.State(), keys.With(t.Resolver.SealingKeys())
	if oldestKeyInUse(before) != oldestKeyInUse(contents.State) {
		return "", refusal.Conflict.Errorf("no backup was made: the Secrets were encrypted anew while etcd was read; try again")
	}
	return warning, backup.WriteArchive(w, contents, time.Now())
}

// oldestKeyInUse returns the oldest generation of the encryption key that a cluster restored from s would go
// on reading Secrets with. Once a rotation has rewritten them all, that is the new one.
func oldestKeyInUse(s state.State) uint32 {
	if op := s.Rotating(state.EncryptionKey); op != nil &&
		slices.ContainsFunc(op.GetPhases()[:op.GetPhase()], func(p *storage.Phase) bool { return task.Of(p) == task.RewriteSecrets }) {
		return op.GetRotation().GetGeneration()
	}
	return slices.Min(s.Trust(state.EncryptionKey).GetAccepted())
}

func (t *Term) snapshotEtcd(ctx context.Context, file *os.File) error {
	s := t.Store.State()
	var errs []error
	for _, node := range etcdVoters(s) {
		client, err := t.dialEtcd(s, node)
		if err != nil {
			return err
		}
		_, err = file.Seek(0, io.SeekStart)
		err = errors.Join(err, file.Truncate(0), client.Snapshot(ctx, file))
		client.Close()
		if err == nil {
			return nil
		}
		errs = append(errs, fmt.Errorf("on %s: %w", node.GetName(), err))
	}
	return errors.Join(errs...)
}

// NoteBackup records the time of a backup that has been delivered.
func (t *Term) NoteBackup(ctx context.Context, note *storage.NoteBackup) error {
	return t.propose(ctx, &storage.Command{Action: &storage.Command_NoteBackup{NoteBackup: note}})
}

func (t *Term) scheduleBackups(ctx context.Context) {
	var failed time.Time
	var failedWith config.Backup
	for watch.Sleep(ctx, t.untilTick()) {
		s := t.Store.State()
		cluster, err := t.Resolver.Newest(s)
		if err != nil || cluster.Backup.Directory == "" {
			t.backupFailure.Set(nil)
			continue
		}
		schedule := cluster.Backup
		waiting := schedule == failedWith && time.Since(failed) < min(backupRetry, schedule.Every.Std())
		if waiting || time.Since(s.GetScheduledBackupTime().AsTime()) < schedule.Every.Std() || bringingUp(s, t.Survey()) {
			continue
		}
		err = t.backUp(ctx, cluster)
		if t.backupFailure.Set(err); err != nil && ctx.Err() == nil {
			failed, failedWith = time.Now(), schedule
			t.Log.Error("the scheduled backup failed", "error", err)
		}
	}
}

// bringingUp keeps a new cluster's first backup, which would stand for a whole period, from being one without etcd.
func bringingUp(s state.State, survey *health.Survey) bool {
	return !s.EtcdHasRun() && !slices.ContainsFunc(survey.Nodes, func(node health.Node) bool {
		return node.Applied && node.Report.GetFilesOnly()
	})
}

func (t *Term) backUp(ctx context.Context, cluster *config.Cluster) error {
	passphrase, err := backup.ReadPassphrase(cluster.Backup.PassphraseFile)
	if err != nil {
		return err
	}
	folder := backup.Folder{Dir: cluster.Backup.Directory, Cluster: cluster.Name}
	path, err := folder.Next(time.Now())
	if err != nil {
		return err
	}
	err = backup.WriteFile(path, passphrase, func(w io.Writer) error {
		_, err := t.WriteBackup(ctx, w)
		return err
	})
	if err != nil {
		return err
	}
	t.Log.Info("made a backup", "path", path)
	return errors.Join(t.NoteBackup(ctx, &storage.NoteBackup{Scheduled: true}), folder.Prune(cluster.Backup.Keep))
}

// Warnings returns what only the leader knows to be wrong.
func (t *Term) Warnings() []*pb.Problem {
	if err := t.backupFailure.Get(); err != nil {
		return []*pb.Problem{{Node: t.Name, Component: "backup", Message: err.Error()}}
	}
	return nil
}
