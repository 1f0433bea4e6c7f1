// Package leader is the work of one raft term: it hears the nodes' reports, drives operations, grows
// and shrinks raft and etcd, names the applier, starts the rotations that are due and makes backups.
// All that it keeps is lost with the term, and found again by the next.
package leader

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/peers"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	// settle gathers a burst of reports into one survey.
	settle = 20 * time.Millisecond
	// surveyTime is about what a survey and the decisions on it take for each node.
	surveyTime = 2 * time.Microsecond
)

// restAfter keeps a loop whose work grows with the cluster to a small share of a core, however fast things change.
func restAfter(work time.Duration) time.Duration { return min(8*work, tick/4) }

// Options are what a term works with.
type Options struct {
	// Name is this controller's.
	Name     string
	Store    *store.Store
	Resolver *desired.Resolver
	Monitor  *peers.Monitor
	// TempDir holds etcd snapshots: during a backup, and from before upgrades. Only root may read it.
	TempDir string
	// MakeSealingKey adds a new generation to this controller's file.
	MakeSealingKey func(generation uint32) error
	// Now is the clock that dates the hosts' certificates.
	Now func() time.Time
	Log *slog.Logger
}

// Term is one spell of leadership.
type Term struct {
	Options
	since    time.Time
	done     chan struct{}
	sessions sessions
	logs     logRequests
	blanker  blanker
	urge     watch.Value[struct{}]
	// crowd is how many nodes the last write woke.
	crowd atomic.Int64
	// surveyMu guards the latest survey, and the count of reports that it was made at.
	surveyMu sync.Mutex
	survey   *health.Survey
	surveyed uint64
	// backupFailure is why the last scheduled backup failed, or nil.
	backupFailure watch.Value[error]
	tasks         taskResults
	upkeep        etcdUpkeep
	// down holds the absent controllers whose pods do not answer either.
	down watch.Value[map[string]bool]
	// etcdSilent is when etcd last failed to list its members.
	etcdSilent watch.Value[time.Time]
	// clockStep is how far the clock was last set, forward or back.
	clockStep watch.Value[time.Duration]
}

// NewTerm begins a term.
func NewTerm(options Options) *Term {
	return &Term{Options: options, since: time.Now(), done: make(chan struct{})}
}

// Done closes when the term has ended.
func (t *Term) Done() <-chan struct{} { return t.done }

// Urge has the leader look at once, because an operation has begun or can go on.
func (t *Term) Urge() { t.urge.Set(struct{}{}) }

// Survey judges the cluster as it is now.
func (t *Term) Survey() *health.Survey {
	t.surveyMu.Lock()
	defer t.surveyMu.Unlock()
	s, reports, now := t.Store.State(), t.sessions.changed.Get(), time.Now()
	if t.survey == nil || t.survey.State != s || t.surveyed != reports || t.survey.At(now) == nil {
		t.survey, t.surveyed = health.Take(s, t.Resolver, t.sessions.observation, t.since, now), reports
	}
	survey := t.survey.At(now)
	survey.Tasks, survey.Custody, survey.Down = t.tasks.results(), t.Monitor.Custodies(), t.down.Get()
	survey.Etcd = t.upkeep.status()
	survey.DiskFaults = t.Monitor.DiskFaults()
	return survey
}

// Run leads until ctx ends.
func (t *Term) Run(ctx context.Context) {
	// Not when the loops end, since one may be waiting for the disk.
	context.AfterFunc(ctx, func() { close(t.done) })
	var loops sync.WaitGroup
	defer loops.Wait()
	// Each has a loop of its own, so raft never waits for etcd, and nothing waits for a backup.
	loops.Go(func() { t.loop(ctx, "change raft's members", t.whileUnsettled(t.tendRaft)) })
	loops.Go(func() { t.loop(ctx, "change etcd's members", t.whileUnsettled(t.tendEtcd)) })
	loops.Go(func() { t.checkPeerURL(ctx) })
	loops.Go(func() { t.publish(ctx) })
	loops.Go(func() { t.runTasks(ctx) })
	loops.Go(func() { t.watchAbsentControllers(ctx) })
	loops.Go(func() { t.watchClock(ctx) })
	loops.Go(func() { t.maintainNodes(ctx) })
	loops.Go(func() { t.watchEtcd(ctx) })
	loops.Go(func() { t.scheduleBackups(ctx) })
	loops.Go(func() { t.loop(ctx, "steer the cluster", t.steer) })
}

// whileUnsettled spares the survey of a whole fleet while every controller is a full member of raft and etcd.
func (t *Term) whileUnsettled(tend func(context.Context, *health.Survey) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if !slices.ContainsFunc(t.Store.State().Controllers(), func(node *storage.Node) bool {
			member, _ := t.Monitor.Member(node)
			return !member.Voter || !state.VotesInEtcd(node) || state.Leaving(node) || node.GetController().GetEtcd().GetSoleSurvivor()
		}) {
			return nil
		}
		return tend(ctx, t.Survey())
	}
}

// loop calls act whenever the state or a report changes, and at every tick. Only Urge cuts its rest short.
func (t *Term) loop(ctx context.Context, purpose string, act func(context.Context) error) {
	var lastError string
	for {
		_, stateChanged := t.Store.Watch()
		_, reported := t.sessions.changed.Watch()
		_, urged := t.urge.Watch()
		switch err := act(ctx); {
		case err == nil || refusal.KindOf(err) == refusal.Conflict:
			lastError = ""
		case ctx.Err() == nil && err.Error() != lastError:
			lastError = err.Error()
			t.Log.Warn("cannot "+purpose+" yet", "error", err)
		}
		select {
		case <-stateChanged:
		case <-reported:
		case <-urged:
		case <-time.After(t.untilTick()):
			continue
		case <-ctx.Done():
		}
		select {
		case <-urged:
		case <-time.After(settle + restAfter(time.Duration(t.Store.State().NodeCount())*surveyTime)):
		case <-ctx.Done():
			return
		}
	}
}

func (t *Term) propose(ctx context.Context, command *storage.Command) error {
	command.Actor = "controller/" + t.Name
	_, err := t.Store.Apply(ctx, command)
	return err
}
