// Package leader is the work of one raft term: it hears the nodes' reports, drives operations, grows
// and shrinks raft and etcd, names the applier, starts the rotations that are due and makes backups.
// All that it keeps is lost with the term, and found again by the next.
package leader

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/peers"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	// tick catches what only time changes: a gate's deadline, a node's silence.
	tick = time.Second
	// settle gathers a burst of reports into one survey.
	settle = 20 * time.Millisecond
)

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
	// backupFailure is why the last scheduled backup failed, or nil.
	backupFailure watch.Value[error]
	chores        chores
	// down holds the absent controllers whose pods do not answer either.
	down watch.Value[map[string]bool]
	// clockStep is how far the clock was last set, forward or back.
	clockStep watch.Value[time.Duration]
}

// NewTerm begins a term.
func NewTerm(options Options) *Term {
	return &Term{Options: options, since: time.Now(), done: make(chan struct{})}
}

// Done closes when the term has ended.
func (t *Term) Done() <-chan struct{} { return t.done }

// Survey judges the cluster as it is now.
func (t *Term) Survey() *health.Survey {
	survey := health.Take(t.Store.State(), t.Resolver, t.sessions.observations(), t.since, time.Now())
	survey.Chores, survey.Custody, survey.Down = t.chores.results(), t.Monitor.Custodies(), t.down.Get()
	return survey
}

// Run leads until ctx ends.
func (t *Term) Run(ctx context.Context) {
	defer close(t.done)
	var loops sync.WaitGroup
	defer loops.Wait()
	// Each has a loop of its own, so raft never waits for etcd, and nothing waits for a backup.
	loops.Go(func() { t.loop(ctx, "change raft's members", t.tendRaft) })
	loops.Go(func() { t.loop(ctx, "change etcd's members", t.tendEtcd) })
	loops.Go(func() { t.runChores(ctx) })
	loops.Go(func() { t.watchAbsentControllers(ctx) })
	loops.Go(func() { t.watchClock(ctx) })
	loops.Go(func() { t.scheduleBackups(ctx) })
	loops.Go(func() {
		t.loop(ctx, "steer the cluster", func(ctx context.Context, survey *health.Survey) error {
			for _, duty := range []func(*health.Survey) *storage.Command{
				t.nameApplier, t.noteProgress, t.retireTokens, t.startDueRotation, t.stepOperations, t.forgetSilentNode, t.restartStale,
			} {
				if command := duty(survey); command != nil {
					// The survey is out of date after a write, and the write brings the next one.
					return t.propose(ctx, command)
				}
			}
			return nil
		})
	})
}

// loop calls act with a new survey whenever the state or a report changes, and at every tick.
func (t *Term) loop(ctx context.Context, purpose string, act func(context.Context, *health.Survey) error) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var lastError string
	for {
		_, stateChanged := t.Store.Watch()
		_, reported := t.sessions.changed.Watch()
		switch err := act(ctx, t.Survey()); {
		case err == nil || refusal.KindOf(err) == refusal.Conflict:
			lastError = ""
		case ctx.Err() == nil && err.Error() != lastError:
			lastError = err.Error()
			t.Log.Warn("cannot "+purpose+" yet", "error", err)
		}
		select {
		case <-stateChanged:
		case <-reported:
		case <-ticker.C:
		case <-ctx.Done():
		}
		if !watch.Sleep(ctx, settle) {
			return
		}
	}
}

func (t *Term) propose(ctx context.Context, command *storage.Command) error {
	command.Actor = "controller/" + t.Name
	_, err := t.Store.Apply(ctx, command)
	return err
}
