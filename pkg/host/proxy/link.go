package proxy

import (
	"cmp"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// dialTimeout allows for one lost SYN and leaves a client's ten-second handshake time to try others.
	dialTimeout = 2 * time.Second
	// keepAliveInterval finds a vanished peer within a minute, and keeps idle watches alive through NAT.
	keepAliveInterval = 15 * time.Second
)

// link joins a client to an apiserver.
type link struct{ client, server net.Conn }

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

func (b *backend) closeLinks() {
	for l := range b.links {
		l.close()
	}
	clear(b.links)
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: keepAliveInterval, Interval: keepAliveInterval, Count: 3}
	if tcp, ok := client.(*net.TCPConn); ok {
		// This fails only if the client has gone, which the first read finds too.
		_ = tcp.SetKeepAliveConfig(keepAlive)
	}
	dialer := net.Dialer{Timeout: dialTimeout, KeepAliveConfig: keepAlive}
	for _, b := range p.candidates() {
		server, err := dialer.DialContext(ctx, "tcp", b.address)
		if err != nil {
			if ctx.Err() != nil {
				return
			}
			p.mu.Lock()
			p.setErr(b, err)
			p.mu.Unlock()
			continue
		}
		l := &link{client: client, server: server}
		if !p.attach(b, l) {
			_ = server.Close()
			continue
		}
		l.run(ctx)
		p.mu.Lock()
		delete(b.links, l)
		p.mu.Unlock()
		return
	}
	refuse(client)
}

// refuse fails a client's TLS handshake, the nearest thing to a refused connection after accepting
// one. client-go takes a plain close for a passing fault and tries ten more times, a second apart,
// and a kubelet that starts does that twice before it runs the static pods, the apiserver among them.
func refuse(client net.Conn) {
	_ = client.SetDeadline(time.Now().Add(dialTimeout))
	// A TLS record with the fatal alert internal_error.
	if _, err := client.Write([]byte{21, 3, 3, 0, 2, 2, 80}); err == nil {
		// Closing with the client's hello unread would send a reset, which can overtake the alert.
		_, _ = io.Copy(io.Discard, client)
	}
}

// candidates orders the apiservers: the ready, then those that answer, then the rest, and within
// each the least used. Ties fall at random, or every node's kubelet would choose the same one.
func (p *Proxy) candidates() []*backend {
	p.mu.Lock()
	defer p.mu.Unlock()
	order := slices.Clone(p.backends)
	rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	rank := func(b *backend) int {
		if b.err == nil {
			return 0
		}
		return 1 + min(b.misses, 1)
	}
	slices.SortStableFunc(order, func(a, b *backend) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(len(a.links), len(b.links)))
	})
	return order
}

// attach fails if the apiserver left the list during the dial.
func (p *Proxy) attach(b *backend, l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.backends, b) {
		return false
	}
	b.links[l] = struct{}{}
	return true
}

// run copies both ways until both have ended, one fails, or ctx ends.
func (l *link) run(ctx context.Context) {
	defer l.close()
	defer context.AfterFunc(ctx, l.close)()
	var wg sync.WaitGroup
	wg.Go(func() { l.forward(l.server, l.client) })
	l.forward(l.client, l.server)
	wg.Wait()
}

// forward passes an end of input on as a half-close, so that the reply can still come back.
func (l *link) forward(to, from net.Conn) {
	_, err := io.Copy(to, from)
	if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
		l.close()
	}
}
