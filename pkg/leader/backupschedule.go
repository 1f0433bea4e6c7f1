package leader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/backupstore"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	// After a failure the pause doubles from firstBackupPause. It grows to snapshotPause only if the attempt cost etcd a snapshot.
	firstBackupPause, backupPause, snapshotPause = 10 * time.Second, time.Minute, 10 * time.Minute
	// backupTimeout ends an upload that trickles. It lets 8 GiB through at 3 Mbit/s, both ways.
	backupTimeout = 13 * time.Hour
	// backupAuditGap keeps frequent backups, and a store that comes and goes, from pushing all else out of the audit log.
	backupAuditGap = 6 * time.Hour
	// backupAuditFormat is the first format in which scheduled backups are in the audit log.
	backupAuditFormat = 6
)

// BackupFails reports whether the last attempt at a scheduled backup failed, in either place.
func (t *Term) BackupFails() bool { return t.backupFailure.Get() != nil }

// scheduleBackups gives each place a loop, so that a bucket which is down costs the directory nothing.
func (t *Term) scheduleBackups(ctx context.Context) {
	var loops sync.WaitGroup
	var mu sync.Mutex
	var failures [backupPlaces]error
	for place := range backupPlaces {
		run := backupRun{Term: t, place: place, series: place.series(t.Store.State())}
		loops.Go(func() {
			for watch.Sleep(ctx, t.untilTick()) {
				if t.Store.State().Adopting() {
					continue
				}
				run.step(ctx)
				mu.Lock()
				failures[place] = run.failure
				t.backupFailure.Set(errors.Join(failures[:]...))
				mu.Unlock()
			}
		})
	}
	loops.Wait()
}

// backupRun follows the schedule for one place.
type backupRun struct {
	*Term
	place    backupPlace
	series   backupstore.Series
	schedule config.Backup
	// next is the earliest time for an attempt.
	next    time.Time
	pause   time.Duration
	failure error
	audit   backupAudit
}

func (r *backupRun) step(ctx context.Context) {
	s := r.Store.State()
	cluster, err := r.Resolver.Newest(s)
	if err != nil || r.place.in(cluster.Backup) == "" {
		r.schedule, r.failure = config.Backup{}, nil
		return
	}
	if cluster.Backup != r.schedule {
		r.schedule, r.next, r.pause = cluster.Backup, time.Time{}, 0
	}
	every := r.schedule.Every.Std()
	// Each leader has a directory of its own, so there the state tells when a backup is due. A bucket tells itself.
	early := r.place == inDirectory && time.Since(s.GetScheduledBackupTime().AsTime()) < every
	if early || time.Now().Before(r.next) || bringingUp(s, r.Survey()) {
		return
	}
	attempt, cancel := context.WithTimeout(ctx, backupTimeout)
	defer cancel()
	longest := backupPause
	err = r.place.visit(attempt, r.schedule, func(store backupstore.Store, listed []backupstore.Entry) error {
		if due := r.series.Last(listed, s.GetBackupTime().AsTime()).Add(every); r.place == inBucket && time.Now().Before(due) {
			r.next, r.failure = due, nil
			return nil
		}
		return r.backUp(attempt, store, listed, func(w io.Writer) error {
			longest = snapshotPause
			_, err := r.WriteBackup(attempt, w)
			return err
		})
	})
	if err == nil || ctx.Err() != nil {
		r.pause = 0
		return
	}
	r.pause = min(max(2*r.pause, firstBackupPause), longest, every)
	r.next, r.failure = time.Now().Add(r.pause), fmt.Errorf("%w; the next attempt is within %s", err, config.Duration(r.pause))
	r.Log.Error("the scheduled backup failed", "to", r.place.in(r.schedule), "error", err)
	if s.GetFormat() >= backupAuditFormat && r.audit.wantsFailure(time.Now()) {
		// The status tells of it in any case.
		_ = r.propose(ctx, &storage.Command{
			Audit: "back up to " + r.place.in(r.schedule), Action: &storage.Command_Note{Note: &storage.Note{Outcome: "failed: " + err.Error()}},
		})
	}
}

func (r *backupRun) backUp(ctx context.Context, store backupstore.Store, listed []backupstore.Entry, write func(io.Writer) error) error {
	recipients, err := recipientsOf(r.schedule)
	if err != nil {
		return err
	}
	made, err := r.series.Add(ctx, store, listed, time.Now(), recipients, write)
	if err != nil {
		return err
	}
	r.Log.Info("made a backup", "path", store.Locate(made.Name))
	note := &storage.Command{Action: &storage.Command_NoteBackup{NoteBackup: &storage.NoteBackup{Scheduled: r.place == inDirectory}}}
	if r.Store.State().GetFormat() >= backupAuditFormat && r.audit.wantsSuccess(time.Now()) {
		note.Audit = "back up to " + store.Locate(made.Name)
	}
	// A leader that was deposed unawares finds out here, before it deletes anything.
	if err := r.propose(ctx, note); err != nil {
		return err
	}
	r.next, r.failure = time.Now().Add(r.schedule.Every.Std()), nil
	if err := r.series.Prune(ctx, store, listed, made, r.schedule.Keep); err != nil {
		r.failure = fmt.Errorf("the backup was made, but old ones are left: %w", err)
		r.Log.Error("cannot delete old backups", "error", err)
	}
	return nil
}

// bringingUp keeps a new cluster's first backup, which would stand for a whole period, from being one without etcd.
func bringingUp(s state.State, survey *health.Survey) bool {
	return !s.EtcdHasRun() && !slices.ContainsFunc(survey.Nodes, func(node health.Node) bool {
		return node.Applied && node.Report.GetFilesOnly()
	})
}

// backupAudit picks the attempts that go in the audit log: a success and a failure in each gap, and the success that ends that failure.
type backupAudit struct {
	success, failure time.Time
}

func (a *backupAudit) wantsSuccess(now time.Time) bool {
	wanted := a.failure.After(a.success) || now.Sub(a.success) >= backupAuditGap
	if wanted {
		a.success = now
	}
	return wanted
}

func (a *backupAudit) wantsFailure(now time.Time) bool {
	wanted := now.Sub(a.failure) >= backupAuditGap
	if wanted {
		a.failure = now
	}
	return wanted
}
