package addons

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/loop"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// parallelism hides the latency of etcd's commits without crowding out other clients.
	parallelism = 6
	// fullPassInterval spaces the passes that apply everything, in case drift left no trace in the
	// metadata. Such an apply writes nothing to etcd, but it does reach webhooks and audit logs.
	fullPassInterval = 10 * time.Minute
	// debounce lets a burst of events share one pass.
	debounce = 20 * time.Millisecond
)

// worker makes one revision of one addon true.
type worker struct {
	manager  *Manager
	client   *conn.Client
	revision *revision
	manifest *manifest
	wake     watch.Signal
	// tried is closed after the first attempt at every object.
	tried chan struct{}

	items     [stages][]*item
	resources map[schema.GroupVersionKind]conn.Resource
	watcher   *watcher
	pruning   retry
	// jobs and the hooks of passage are not among items. passage is nil unless the addon is a chart.
	jobs    []*job
	passage *passage
	// note is what the inventory records of them, and noting is how the writing of that fares.
	note   inventory.Note
	noting retry
	// content is a digest of the objects, and cleared says that they wait for no dependency.
	content string
	cleared bool
	// plan and discovery are those of the current pass.
	plan      *plan
	discovery *conn.Discovery
}

// item is an object and how it is faring.
type item struct {
	*object
	resource conn.Resource
	// record is zero unless this very content has been applied.
	record record
	// shadowed says that an earlier definition of the same object is applied instead.
	shadowed bool
	// suspect says that the live object may differ from record.
	suspect bool
	// due says that the object is to be applied even if it looks right.
	due bool
	// drift describes a difference that was confirmed and is not yet repaired.
	drift   string
	fields  fieldState
	repairs *rate.Limiter
	retry   retry
	// waitsFor says what must happen before the object is applied.
	waitsFor string
	verdict  verdict
	cause    cause
}

// live names the object as it is in the cluster, once its resource is known.
func (it *item) live() inventory.Ref {
	ref := it.ref
	if !it.resource.Empty() {
		ref.Namespace = it.resource.Namespace(ref.Namespace)
	}
	return ref
}

func newWorker(m *Manager, client *conn.Client, r *revision) *worker {
	w := &worker{
		manager: m, client: client, revision: r, wake: watch.NewSignal(), tried: make(chan struct{}),
		resources: map[schema.GroupVersionKind]conn.Resource{},
	}
	w.watcher = newWatcher(client, r.name, w.wake)
	return w
}

func (w *worker) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer w.watcher.wait()
	defer cancel()
	w.recall()
	defer w.remember()
	markTried := sync.OnceFunc(func() { close(w.tried) })
	defer markTried()

	nextFullPass := time.Now().Add(fullPassInterval)
	for !w.stopped(ctx) {
		if time.Now().After(nextFullPass) {
			nextFullPass = time.Now().Add(fullPassInterval)
			for it := range w.all {
				it.due = true
			}
		}
		w.pass(ctx)
		markTried()
		if w.stopped(ctx) {
			return
		}
		status := w.status()
		w.manager.publish(w.revision, judgement{status: status, rolling: w.rolling(), nodes: w.judgedNodes()})
		if w.revision.spec == nil && status.GetState() == pb.AddonState_ADDON_STATE_APPLIED {
			return
		}
		watch.Sleep(ctx, debounce)
		select {
		case <-ctx.Done():
		case <-w.revision.replaced:
		case <-w.wake:
		case <-time.After(w.pause()):
		}
	}
}

// recall takes over what earlier workers applied, so that unchanged objects are checked and not written.
func (w *worker) recall() {
	w.manifest = w.revision.manifest()
	var hooks []*hook
	for _, o := range w.manifest.objects {
		it := newItem(o)
		if h := hookOf(w.revision.spec, o); h != nil {
			hooks = append(hooks, h)
			continue
		}
		if o.is(kindJob) {
			w.jobs = append(w.jobs, newJob(it))
			continue
		}
		if known := w.revision.applied[o.ref]; known.digest == o.digest {
			it.record = known
		}
		s := stageOf(o.kind.GroupKind())
		if !builtIn(o.kind.Group) && len(w.items[stageWebhooks]) > 0 {
			s = stageGuarded
		}
		w.items[s] = append(w.items[s], it)
	}
	content := sha256.New()
	for _, data := range w.revision.spec.GetObjects() {
		content.Write(data)
	}
	w.content = hex.EncodeToString(content.Sum(nil)[:16])
	w.note = w.manager.config.Inventory.Note(w.revision.name)
	w.recallJobs(w.note)
	if w.revision.spec.GetChartRevision() > 0 {
		w.passage = w.newPassage(hooks)
	}
}

func newItem(o *object) *item {
	return &item{object: o, suspect: true, repairs: loop.NewRepairLimiter()}
}

// runs yields the Jobs, and the hook whose turn it is.
func (w *worker) runs(yield func(*run) bool) {
	for _, j := range w.jobs {
		if !yield(&j.run) {
			return
		}
	}
	if step, ok := w.passage.current(); ok {
		yield(step.run)
	}
}

func (w *worker) remember() {
	clear(w.revision.applied)
	for it := range w.all {
		if it.record != (record{}) {
			w.revision.applied[it.ref] = it.record
		}
	}
	maps.DeleteFunc(w.revision.rollouts, func(ref inventory.Ref, _ rollout) bool { return !w.manifest.refs[ref] })
}

func (w *worker) all(yield func(*item) bool) {
	for _, items := range w.items {
		for _, it := range items {
			if !yield(it) {
				return
			}
		}
	}
}

// stopped reports whether the worker must start no more requests.
func (w *worker) stopped(ctx context.Context) bool {
	return ctx.Err() != nil || closed(w.revision.replaced)
}

// pass does whatever is outstanding. When nothing is, it sends no request.
func (w *worker) pass(ctx context.Context) {
	plan := w.manager.plan.Load()
	events := w.watcher.take()
	for it := range w.all {
		seen, ok := events.about(it.kind, it.live())
		if ok {
			it.suspect = it.suspect || seen != it.record.mark
			it.verdict.expires = time.Time{}
		}
		// A delete clears the way for a changed immutable field, and a new plan may bring a missing CRD.
		if ok && seen == (mark{}) || plan != w.plan {
			it.retry.retryAt = time.Time{}
		}
	}
	for r := range w.runs {
		if _, ok := events.about(r.kind, r.live()); ok {
			r.lookAt = time.Time{}
		}
		if plan != w.plan {
			r.retry.retryAt = time.Time{}
		}
	}
	w.plan, w.discovery = plan, w.client.Discover()

	// A failure does not stop the later stages: they may hold what the failed object waits for.
	for s, items := range w.items {
		w.converge(ctx, w.admitted(items, stage(s)))
		switch {
		case stage(s) == stageFoundations:
			w.runHooks(ctx, false)
		case stage(s) == stageWorkloads && !w.holdsObjects():
			w.runJobs(ctx)
		}
	}
	if w.complete() {
		w.prune(ctx)
		w.runHooks(ctx, true)
	}
	w.watcher.follow(ctx, w.resources)
	w.judgeAll(ctx)
}

// heldByHooks is what an item waits for until the chart's first hooks have run.
const heldByHooks = "the chart's hooks"

// admitted leaves out the new and changed items for as long as a hook holds them. The others are still kept true.
func (w *worker) admitted(items []*item, s stage) []*item {
	held := s != stageFoundations && w.holdsObjects()
	var admitted []*item
	for _, it := range items {
		if held && it.record == (record{}) {
			it.waitsFor = heldByHooks
			continue
		}
		if it.waitsFor == heldByHooks {
			it.waitsFor = ""
		}
		admitted = append(admitted, it)
	}
	return admitted
}

// complete reports whether every object of the addon is applied.
func (w *worker) complete() bool {
	for it := range w.all {
		if it.retry.err != nil || !it.shadowed && it.record == (record{}) {
			return false
		}
	}
	for _, j := range w.jobs {
		if !j.shadowed && j.phase == runAbsent {
			return false
		}
	}
	return w.manifest.err == nil && !w.holdsObjects()
}

// pause returns the time until the next retry or check. Its limit covers the slower timers.
func (w *worker) pause() time.Duration {
	pause := syncInterval
	if w.pruning.err != nil && w.complete() {
		pause = min(pause, time.Until(w.pruning.retryAt))
	}
	for it := range w.all {
		if it.retry.err != nil {
			pause = min(pause, time.Until(it.retry.retryAt))
		} else if !it.shadowed && it.verdict.missing != "" {
			pause = min(pause, time.Until(it.verdict.expires))
		}
	}
	return pause
}

// inParallel calls do for each element, a few at a time, until the worker is stopped.
func inParallel[T any](ctx context.Context, w *worker, elements []T, do func(T)) {
	var group errgroup.Group
	group.SetLimit(parallelism)
	for _, element := range elements {
		group.Go(func() error {
			if !w.stopped(ctx) {
				do(element)
			}
			return nil
		})
	}
	_ = group.Wait() // No call returns an error.
}
