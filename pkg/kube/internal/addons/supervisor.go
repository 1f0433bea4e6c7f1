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

// supervisor runs one worker for each addon, during one Manager.Run.
type supervisor struct {
	manager *Manager
	client  *conn.Client
	running sync.WaitGroup
	runs    map[string]*workerRun
}

// workerRun is the life of one worker.
type workerRun struct {
	worker *worker
	cancel context.CancelFunc
	done   chan struct{}
}

func newSupervisor(m *Manager, client *conn.Client) *supervisor {
	return &supervisor{manager: m, client: client, runs: map[string]*workerRun{}}
}

// reconcile starts a worker for each revision that has none, and has the others look at the plan and the inventory again.
func (s *supervisor) reconcile(ctx context.Context, revisions []*revision) {
	for name, run := range s.runs {
		if closed(run.done) {
			delete(s.runs, name)
		}
	}
	for _, r := range revisions {
		if r.name == bundle.CoreAddon {
			s.start(ctx, r, nil)
		}
	}
	for _, r := range revisions {
		if r.name != bundle.CoreAddon {
			s.start(ctx, r, s.runs[bundle.CoreAddon])
		}
	}
}

func (s *supervisor) start(ctx context.Context, r *revision, core *workerRun) {
	previous := s.runs[r.name]
	if previous != nil && previous.worker.revision == r {
		previous.worker.wake.Raise()
		return
	}
	ctx, cancel := context.WithCancel(conn.WithAuthor(ctx, r.name))
	run := &workerRun{worker: newWorker(s.manager, s.client, r), cancel: cancel, done: make(chan struct{})}
	s.runs[r.name] = run
	s.running.Go(func() {
		defer close(run.done)
		defer cancel()
		if previous != nil {
			loop.Wait(ctx, handover, previous.done)
			previous.cancel()
			<-previous.done
		}
		if core != nil {
			loop.Wait(ctx, headStart, core.worker.tried)
		}
		run.worker.run(ctx)
	})
}

func (s *supervisor) wait() { s.running.Wait() }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
