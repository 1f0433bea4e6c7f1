package leader

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// The pause between two tries of a chore grows from the first of these to the second.
const (
	firstChoreRetry = 100 * time.Millisecond
	lastChoreRetry  = 2 * time.Second
)

// A chore is the leader's own work in a phase. It returns what remains, in words that follow "waiting
// for". It is tried until nothing does, and again by each new leader, so it must be safe to repeat.
type chore func(ctx context.Context, s state.State, op *storage.Operation) error

func (t *Term) choreFor(gate storage.Gate) chore {
	return map[storage.Gate]chore{
		storage.Gate_GATE_SNAPSHOT:    t.saveSnapshot,
		storage.Gate_GATE_TOKENS:      t.checkTokens,
		storage.Gate_GATE_REWRITTEN:   t.rewriteSecrets,
		storage.Gate_GATE_FORGOTTEN:   t.forgetAuthorities,
		storage.Gate_GATE_SEALING_KEY: t.deliverSealingKey,
		storage.Gate_GATE_RESEALED:    t.reseal,
		storage.Gate_GATE_PURGED:      t.checkPurged,
	}[gate]
}

// chores holds the latest result of each chore under way.
type chores struct {
	mu     sync.Mutex
	latest map[health.Chore]error
}

func (c *chores) results() map[health.Chore]error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.latest)
}

func (c *chores) update(change func(map[health.Chore]error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == nil {
		c.latest = map[health.Chore]error{}
	}
	change(c.latest)
}

// runChores gives each chore a goroutine for as long as its phase lasts, so that a long one holds up no other.
func (t *Term) runChores(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	stops := map[health.Chore]context.CancelFunc{}
	for ctx.Err() == nil {
		s, changed := t.Store.Watch()
		due := map[health.Chore]bool{}
		for _, op := range s.Unfinished() {
			key, do := health.ChoreOf(op), t.choreFor(state.CurrentPhase(op).GetGate())
			if due[key] = do != nil && op.GetAllMoved() && op.GetState() != pb.OperationState_OPERATION_STATE_REVERTING; due[key] && stops[key] == nil {
				phase, stop := context.WithCancel(ctx)
				stops[key] = stop
				running.Go(func() { t.runChore(phase, key, do) })
			}
		}
		for key, stop := range stops {
			if !due[key] {
				stop()
				delete(stops, key)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (t *Term) runChore(ctx context.Context, key health.Chore, do chore) {
	defer t.chores.update(func(all map[health.Chore]error) { delete(all, key) })
	for pause := firstChoreRetry; ; pause = min(pause*3/2, lastChoreRetry) {
		s := t.Store.State()
		op := s.Operation(key.Operation)
		if op == nil || health.ChoreOf(op) != key {
			return
		}
		err := do(ctx, s, op)
		t.chores.update(func(all map[health.Chore]error) { all[key] = err })
		if err == nil {
			t.Urge()
			<-ctx.Done()
		}
		if !watch.Sleep(ctx, pause) {
			return
		}
	}
}
