package addons

import (
	"context"
	"encoding/hex"
	"maps"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
)

// job is a Job of an addon, which runs once for each version of itself. The inventory records the
// version that succeeded, since the Job may then be deleted.
type job struct {
	run
	tidied bool
}

func newJob(it *item) *job {
	return &job{run: run{item: it, id: hex.EncodeToString(it.digest[:16])}}
}

func (j *job) key() string { return j.ref.String() }

// recallJobs finds those that have succeeded before.
func (w *worker) recallJobs(note inventory.Note) {
	for _, j := range w.jobs {
		if note.Jobs[j.key()] == j.id {
			j.phase = runSucceeded
		}
	}
}

func (w *worker) runJobs(ctx context.Context) {
	succeeded := map[string]string{}
	for _, j := range w.jobs {
		if j.phase != runSucceeded && !time.Now().Before(j.retry.retryAt) && w.locate(ctx, j.item) && w.owns(j.item) {
			w.advance(ctx, &j.run)
		}
		if j.phase == runSucceeded {
			succeeded[j.key()] = j.id
		}
	}
	// This also forgets earlier versions, and the Jobs that have left the addon.
	if !maps.Equal(w.note.Jobs, succeeded) && len(w.manifest.objects) > 0 &&
		!w.editNote(ctx, func(note *inventory.Note) { note.Jobs = succeeded }) {
		return
	}
	for _, j := range w.jobs {
		if j.phase == runSucceeded && !j.tidied {
			j.tidied = w.tidy(ctx, &j.run, false)
		}
	}
}

// editNote records what has run, and reports whether it could.
func (w *worker) editNote(ctx context.Context, edit func(*inventory.Note)) bool {
	if w.stopped(ctx) || time.Now().Before(w.noting.retryAt) {
		return false
	}
	note := w.manager.config.Inventory.Note(w.revision.name)
	edit(&note)
	if err := w.manager.config.Inventory.SetNote(ctx, w.client, w.revision.name, note); err != nil {
		w.manager.wake.Raise()
		w.noting.note(time.Now(), err, retryForever)
		return false
	}
	w.note, w.noting = note, retry{}
	return true
}

// report follows kstatus, to which a Job is ready once it has started.
func (j *job) report(p *problems, judged bool) {
	p.add(j.item, "")
	switch {
	case j.shadowed || j.retry.err != nil || j.waitsFor != "":
	case j.phase == runAbsent:
		p.pending = append(p.pending, j.live().String()+": not yet applied")
	case judged && j.phase == runCreated:
		p.unavailable = append(p.unavailable, j.live().String()+": has not started; "+unobserved)
	case judged && j.phase == runFailed:
		p.failed = append(p.failed, j.failed())
	}
}
