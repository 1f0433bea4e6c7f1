// Package proxy balances TCP connections over the apiservers that are ready, so that a cluster is
// highly available with no load balancer. It does not end TLS, and sees no credentials.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// acceptPause keeps a process that is out of file descriptors from spinning.
const acceptPause = 100 * time.Millisecond

// Proxy is a balancer. It is safe for concurrent use.
type Proxy struct {
	root string
	log  *slog.Logger
	// steadyInterval is the time between checks while an apiserver is ready.
	steadyInterval time.Duration
	listChanged    watch.Signal
	// lost wakes the checkers when the last ready apiserver has gone.
	lost watch.Value[struct{}]

	mu       sync.Mutex
	backends []*backend
}

// backend is one apiserver. The Proxy's mutex guards all but address and gone.
type backend struct {
	address string
	// gone closes when the apiserver leaves the list.
	gone chan struct{}

	endpoint *pb.Endpoint
	// err is nil while it is ready.
	err error
	// misses counts the checks in a row that it did not answer.
	misses int
	links  map[*link]struct{}
}

// New returns a Proxy with no apiservers. The files that endpoints name lie beneath root.
func New(root string, log *slog.Logger) *Proxy {
	return &Proxy{root: root, log: log, steadyInterval: steadyInterval, listChanged: watch.NewSignal()}
}

// Set replaces the list of apiservers, and closes the connections to those that left it.
func (p *Proxy) Set(apiservers []*pb.Endpoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var next []*backend
	for _, e := range apiservers {
		same := func(b *backend) bool { return b.endpoint.GetUrl() == e.GetUrl() }
		switch i := slices.IndexFunc(p.backends, same); {
		case slices.ContainsFunc(next, same):
		case i >= 0:
			p.backends[i].endpoint = e
			next = append(next, p.backends[i])
		default:
			next = append(next, newBackend(e))
		}
	}
	for _, b := range p.backends {
		if !slices.Contains(next, b) {
			close(b.gone)
			b.closeLinks()
		}
	}
	if p.backends = next; !p.anyReady() {
		p.lost.Set(struct{}{})
	}
	p.listChanged.Raise()
}

func newBackend(e *pb.Endpoint) *backend {
	b := &backend{
		gone:     make(chan struct{}),
		endpoint: e,
		err:      fmt.Errorf("%s has not been checked yet", e.GetUrl()),
		links:    map[*link]struct{}{},
	}
	// A URL that does not parse fails every check, which reports it.
	if u, err := url.Parse(e.GetUrl()); err == nil {
		b.address = u.Host
	}
	return b
}

// Err returns nil if an apiserver is ready, and otherwise what is wrong with each.
func (p *Proxy) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.backends) == 0 {
		return errors.New("no apiserver is known yet")
	}
	var reasons []string
	for _, b := range p.backends {
		if b.err == nil {
			return nil
		}
		reasons = append(reasons, b.err.Error())
	}
	return fmt.Errorf("no apiserver is ready: %s", strings.Join(reasons, "; "))
}

// Run serves until ctx ends, then closes the listener and every connection and returns nil. It may
// be called again once it has returned.
func (p *Proxy) Run(ctx context.Context, listener net.Listener) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wg.Go(func() { p.checkAll(ctx) })
	wg.Go(func() {
		<-ctx.Done()
		_ = listener.Close()
	})
	for {
		client, err := listener.Accept()
		switch {
		case err == nil:
			wg.Go(func() { p.serve(ctx, client) })
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("accept connections for the apiservers: %w", err)
		default:
			p.log.Warn("the local proxy could not accept a connection", "error", err)
			watch.Sleep(ctx, acceptPause)
		}
	}
}
