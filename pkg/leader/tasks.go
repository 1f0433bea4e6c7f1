package leader

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// The pause between two tries of a task grows from the first of these to the second.
const (
	firstTaskRetry = 100 * time.Millisecond
	lastTaskRetry  = 2 * time.Second
)

// A taskFunc is the leader's own work in a phase. It returns what remains, in words that follow "waiting
// for". It is tried until nothing does, and again by each new leader, so it must be safe to repeat.
type taskFunc func(t *Term, ctx context.Context, s state.State, op *storage.Operation) error

// taskFuncs are by the name that a phase gives.
var taskFuncs = map[string]taskFunc{
	task.SnapshotEtcd:      (*Term).saveSnapshot,
	task.CheckTokens:       (*Term).checkTokens,
	task.RewriteSecrets:    (*Term).rewriteSecrets,
	task.ForgetAuthorities: (*Term).forgetAuthorities,
	task.DeliverSealingKey: (*Term).deliverSealingKey,
	task.Reseal:            (*Term).reseal,
	task.RebuildMember:     (*Term).rebuildMember,
	task.PurgeKeys:         (*Term).checkPurged,

	operation.TaskDefragmentMember: (*Term).defragmentMember,
	operation.TaskClearEtcdAlarms:  (*Term).clearEtcdAlarms,
	operation.TaskAddressPeers:     (*Term).addressPeers,
	operation.TaskAwaitToken:       (*Term).awaitToken,
}

// taskResults holds the latest result of each task under way.
type taskResults struct {
	mu     sync.Mutex
	latest map[health.Task]error
}

func (c *taskResults) results() map[health.Task]error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.latest)
}

func (c *taskResults) update(change func(map[health.Task]error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == nil {
		c.latest = map[health.Task]error{}
	}
	change(c.latest)
}

// runTasks gives each task a goroutine for as long as its phase lasts, so that a long one holds up no other.
func (t *Term) runTasks(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	stops := map[health.Task]context.CancelFunc{}
	for ctx.Err() == nil {
		s, changed := t.Store.Watch()
		due := map[health.Task]bool{}
		for _, op := range s.Unfinished() {
			key, do := health.TaskOf(op), taskFuncs[task.Of(state.CurrentPhase(op))]
			due[key] = do != nil && op.GetAllMoved() && op.GetState() != pb.OperationState_OPERATION_STATE_REVERTING && s.Blocker(op) == nil
			if due[key] && stops[key] == nil {
				phase, stop := context.WithCancel(ctx)
				stops[key] = stop
				running.Go(func() { t.runTask(phase, key, do) })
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

func (t *Term) runTask(ctx context.Context, key health.Task, do taskFunc) {
	defer t.tasks.update(func(all map[health.Task]error) { delete(all, key) })
	for pause := firstTaskRetry; ; pause = min(pause*3/2, lastTaskRetry) {
		s := t.Store.State()
		op := s.Operation(key.Operation)
		if op == nil || health.TaskOf(op) != key {
			return
		}
		began := time.Now()
		err := do(t, t.patientWith(ctx, bundle.Etcd, etcdVoters(s)...), s, op)
		t.tasks.update(func(all map[health.Task]error) { all[key] = err })
		if err == nil {
			t.Urge()
			<-ctx.Done()
		}
		if !watch.Sleep(ctx, min(patience.Rest(pause, time.Since(began)), lastTaskRetry)) {
			return
		}
	}
}
