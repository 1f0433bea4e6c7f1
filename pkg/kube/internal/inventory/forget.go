package inventory

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/loop"
)

// linger is how long a Forget waits for the next of another addon. Each write carries the whole
// inventory, so one for each addon would make the cost of removing many grow with their square.
const linger = time.Second

// drop is one call of Forget.
type drop struct {
	addon string
	refs  map[Ref]bool
	// done is closed once the ConfigMap has it.
	done chan struct{}
}

// dropQueue holds the drops that the next write takes along.
type dropQueue struct {
	mu    sync.Mutex
	drops map[*drop]bool
	// queued counts their objects, and unclaimed all that are listed and no longer wanted.
	queued, unclaimed int
	// latest is when the last was added.
	latest time.Time
}

// Forget drops objects from an addon's list, except those that the claim has.
func (inv *Inventory) Forget(ctx context.Context, client *conn.Client, addon string, refs map[Ref]bool) error {
	d := &drop{addon: addon, refs: refs, done: make(chan struct{})}
	defer inv.drops.withdraw(d)
	inv.drops.add(d)
	for pause := inv.drops.pause(d); pause > 0; pause = inv.drops.pause(d) {
		if !loop.Wait(ctx, pause, d.done) {
			return ctx.Err()
		}
	}
	inv.mu.Lock()
	defer inv.mu.Unlock()
	select {
	case <-d.done:
		return nil
	default:
		return inv.update(ctx, client, edit{})
	}
}

func (q *dropQueue) add(d *drop) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.drops == nil {
		q.drops = map[*drop]bool{}
	}
	q.drops[d] = true
	q.queued += len(d.refs)
	q.latest = time.Now()
}

// pause returns how much longer a drop should wait for company.
func (q *dropQueue) pause(d *drop) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.drops[d] || q.queued >= q.unclaimed {
		return 0
	}
	return linger - time.Since(q.latest)
}

func (q *dropQueue) waiting() []*drop {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Keys(q.drops))
}

func (q *dropQueue) finish(written []*drop, unclaimed int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unclaimed = unclaimed
	for _, d := range written {
		q.remove(d)
		close(d.done)
	}
}

func (q *dropQueue) withdraw(d *drop) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.remove(d)
}

func (q *dropQueue) remove(d *drop) {
	if q.drops[d] {
		delete(q.drops, d)
		q.queued -= len(d.refs)
	}
}
