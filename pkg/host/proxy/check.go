package proxy

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/probe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
)

const (
	// eagerInterval applies while none is ready, when every client on the host is waiting.
	eagerInterval = 200 * time.Millisecond
	// steadyInterval is multiplied by the number of nodes at each apiserver. A failed dial is
	// noticed at once in any case.
	steadyInterval = 2 * time.Second
	// maxMisses keeps one lost packet from ending every watch on the host.
	maxMisses = 3
	// missTime is the silence that makes one miss, so a check that was given longer counts as several.
	missTime = 3 * time.Second
)

// checkAll gives each apiserver its own checker, so that a silent one delays no other.
func (p *Proxy) checkAll(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	var checked []*backend
	for {
		p.mu.Lock()
		backends := p.backends
		p.mu.Unlock()
		for _, b := range backends {
			if !slices.Contains(checked, b) {
				wg.Go(func() { p.check(ctx, b) })
			}
		}
		checked = backends
		select {
		case <-ctx.Done():
			return
		case <-p.listChanged:
		}
	}
}

func (p *Proxy) check(ctx context.Context, b *backend) {
	var watcher probe.Watcher
	defer watcher.Close()
	var eagerPace, thriftyPace patience.Pace
	for {
		p.mu.Lock()
		endpoint := b.endpoint
		p.mu.Unlock()
		turn := patience.Begin()
		err := watcher.Get(ctx, p.root, endpoint, "/readyz")
		if ctx.Err() != nil {
			return
		}
		p.record(b, err)
		eager, thrifty := eagerPace.Rest(turn.Rest(eagerInterval)), thriftyPace.Rest(turn.Thrift())

		_, lost := p.lost.Watch()
		p.mu.Lock()
		pause := map[bool]time.Duration{true: p.steadyInterval, false: min(eager, max(p.steadyInterval, eagerInterval))}[p.anyReady()]
		p.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-b.gone:
			return
		case <-lost:
		case <-time.After(max(pause, thrifty)):
		}
	}
}

func (p *Proxy) anyReady() bool {
	return slices.ContainsFunc(p.backends, func(b *backend) bool { return b.err == nil })
}

// record takes the result of a check. An apiserver that answers at all keeps its connections: it
// may be draining them, or the fault may lie in this host's credentials.
func (p *Proxy) record(b *backend, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setErr(b, err)

	var op *net.OpError
	var timeout net.Error
	unreachable := errors.As(err, &op) && op.Op == "dial"
	silent := errors.As(err, &timeout) && timeout.Timeout()
	if !unreachable && !silent {
		b.misses = 0
		return
	}
	b.misses++
	if long, ok := errors.AsType[*patience.TimeoutError](err); ok {
		b.misses += max(int(long.After/missTime)-1, 0)
	}
	// One that is merely silent may be overloaded. With nowhere else to go, its clients would only
	// add to the load by coming back.
	if b.misses >= maxMisses && len(b.links) > 0 && (unreachable || p.anyReady()) {
		p.log.Warn("closing connections to an apiserver that does not answer", "address", b.address, "connections", len(b.links))
		b.closeLinks()
	}
}

func (p *Proxy) setErr(b *backend, err error) {
	switch {
	case err == nil && b.err != nil:
		p.log.Info("an apiserver is ready", "address", b.address)
	case err != nil && b.err == nil:
		p.log.Warn("an apiserver is no longer ready", "address", b.address, "error", err)
	}
	wasReady := b.err == nil
	if b.err = err; wasReady && !p.anyReady() {
		p.lost.Set(struct{}{})
	}
}
