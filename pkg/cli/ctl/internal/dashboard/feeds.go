package dashboard

import (
	"context"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

// linger keeps a feed from one page to the next. After that, a cluster that nobody looks at costs its leader nothing.
const linger = time.Minute

// feeds runs one feed for each cluster that is on show, however many pages show it.
type feeds struct {
	ctx     context.Context
	warn    func(error)
	running sync.WaitGroup
	// changed is set whenever any feed has a new snapshot.
	changed watch.Value[struct{}]

	mu     sync.Mutex
	byName map[string]*usedFeed
}

type usedFeed struct {
	*feed
	users int
	// unused stops the feed. It is nil while there are users.
	unused *time.Timer
	stop   context.CancelFunc
}

func newFeeds(ctx context.Context, warn func(error)) *feeds {
	return &feeds{ctx: ctx, warn: warn, byName: map[string]*usedFeed{}}
}

// use returns a cluster's feed, which runs until a while after the last release.
func (all *feeds) use(cluster Cluster) (_ *feed, release func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	f := all.byName[cluster.Name]
	if f == nil {
		ctx, stop := context.WithCancel(all.ctx)
		f = &usedFeed{feed: newFeed(cluster, all.warn, func() { all.changed.Set(struct{}{}) }), stop: stop}
		if all.byName[cluster.Name] = f; ctx.Err() == nil {
			all.running.Go(func() { f.run(ctx) })
		}
	}
	if f.users++; f.unused != nil {
		f.unused.Stop()
	}
	return f.feed, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if f.users--; f.users == 0 {
			f.unused = time.AfterFunc(linger, func() { all.drop(f) })
		}
	}
}

func (all *feeds) drop(f *usedFeed) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if f.users == 0 && all.byName[f.cluster.Name] == f {
		f.stop()
		delete(all.byName, f.cluster.Name)
	}
}

// wait returns once every feed has closed its client. Their context must have ended.
func (all *feeds) wait() {
	// No feed starts once this lock has been had.
	all.mu.Lock()
	clear(all.byName)
	all.mu.Unlock()
	all.running.Wait()
}
