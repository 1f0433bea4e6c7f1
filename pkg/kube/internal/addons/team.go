package addons

import (
	"context"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/loop"
)

const (
	// headStart is the longest that the other addons leave the apiserver to the core addon, which
	// needs a fraction of it unless it is stuck.
	headStart = 2 * time.Second
	// handover is how long a replaced worker may wait for its requests. A request that is cut off
	// can still take effect, after the successor has looked. Only a stuck webhook takes this long.
	handover = 2 * time.Second
)

// team runs one worker for each addon, during one Manager.Run.
type team struct {
	manager *Manager
	client  *conn.Client
	running sync.WaitGroup
	shifts  map[string]*shift
}

// shift is the life of one worker.
type shift struct {
	worker *worker
	cancel context.CancelFunc
	done   chan struct{}
}

func newTeam(m *Manager, client *conn.Client) *team {
	return &team{manager: m, client: client, shifts: map[string]*shift{}}
}

// staff starts a worker for each revision that has none, and has the others look at the plan and the inventory again.
func (t *team) staff(ctx context.Context, revisions []*revision) {
	for name, s := range t.shifts {
		if closed(s.done) {
			delete(t.shifts, name)
		}
	}
	for _, r := range revisions {
		if r.name == bundle.CoreAddon {
			t.start(ctx, r, nil)
		}
	}
	for _, r := range revisions {
		if r.name != bundle.CoreAddon {
			t.start(ctx, r, t.shifts[bundle.CoreAddon])
		}
	}
}

func (t *team) start(ctx context.Context, r *revision, core *shift) {
	previous := t.shifts[r.name]
	if previous != nil && previous.worker.revision == r {
		previous.worker.wake.Raise()
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	s := &shift{worker: newWorker(t.manager, t.client, r), cancel: cancel, done: make(chan struct{})}
	t.shifts[r.name] = s
	t.running.Go(func() {
		defer close(s.done)
		defer cancel()
		if previous != nil {
			loop.Wait(ctx, handover, previous.done)
			previous.cancel()
			<-previous.done
		}
		if core != nil {
			loop.Wait(ctx, headStart, core.worker.tried)
		}
		s.worker.run(ctx)
	})
}

func (t *team) wait() { t.running.Wait() }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
