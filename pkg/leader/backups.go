package leader

import (
	"context"
	"io"
	"os"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/backup"
	"github.com/eyewall-k8s/eyewall/pkg/internal/etcdfile"
	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// WriteBackup writes the archive of a backup, and says what it lacks, if anything.
func (t *Term) WriteBackup(ctx context.Context, w io.Writer) (warning string, err error) {
	// No host that is restored could be given back to the old tool.
	if err := t.Store.State().CheckAdopted("a backup"); err != nil {
		return "", err
	}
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
	if err := t.takeSnapshot(ctx, snapshot); err != nil {
		if t.Store.State().EtcdHasRun() {
			return "", refusal.Precondition.Errorf("no backup was made: %v", err)
		}
		contents.Etcd, warning = nil, "etcd has never run in this cluster, so the backup holds Eyewall's state alone"
	} else if err := etcdfile.CheckHash(snapshot); err != nil {
		return "", refusal.Precondition.Errorf("no backup was made: %v; check the disk of %s", err, t.Name)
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

// NoteBackup records the time of a backup that has been delivered.
func (t *Term) NoteBackup(ctx context.Context, note *storage.NoteBackup) error {
	return t.propose(ctx, &storage.Command{Action: &storage.Command_NoteBackup{NoteBackup: note}})
}

// Warnings returns what only the leader knows to be wrong.
func (t *Term) Warnings() []*pb.Problem {
	var problems []*pb.Problem
	if joined, ok := t.backupFailure.Get().(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			problems = append(problems, &pb.Problem{Node: t.Name, Component: "backup", Message: err.Error()})
		}
	}
	return problems
}
