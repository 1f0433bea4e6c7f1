// Package standin passes a controller's new connections to the other controllers while it has no apiserver.
//
// The apiservers of kubeadm and Typhoon close their port as soon as they are told to stop. kube-proxy and load balancers
// learn of that a second or more later, and each connection that they send meanwhile would be refused.
package standin

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// peerCheck is the pace of asking the others, and ownCheck that of asking the host's new apiserver.
	peerCheck = time.Second
	ownCheck  = 250 * time.Millisecond
	// limit is long for an apiserver's start. After it, load balancers are left to see that this one is down.
	limit = 2 * time.Minute
	// dialTimeout allows for one lost SYN.
	dialTimeout = 2 * time.Second
	// maxRelays ends a loop between hosts that stand in at once.
	maxRelays = 8192
)

// ErrAlone says that no other apiserver is ready.
var ErrAlone = errors.New("no other controller's apiserver is ready")

// StandIn is one absence of a host's apiserver.
type StandIn struct {
	own     netip.AddrPort
	ready   func(context.Context, netip.AddrPort) bool
	peers   watch.Value[[]netip.AddrPort]
	running sync.WaitGroup

	mu sync.Mutex
	// replaced is zero while the apiserver that answers at own may be the one that is leaving.
	replaced time.Time
	ended    bool
}

// Begin takes the new connections to own's port that come from other hosts and from pods. Those that it has taken last until
// they close or ctx ends. Call Replaced, and Wait once ctx has ended.
func Begin(ctx context.Context, own netip.AddrPort, peers []netip.AddrPort, ready func(context.Context, netip.AddrPort) bool,
) (*StandIn, error) {
	s := &StandIn{own: own, ready: ready}
	if s.check(ctx, peers); len(s.peers.Get()) == 0 {
		return nil, ErrAlone
	}
	listener, err := listen(ctx, own.Addr())
	if err != nil {
		return nil, err
	}
	if err := divert(own.Port(), listener.Addr().(*net.TCPAddr).AddrPort()); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	diverting, stop := context.WithCancel(ctx)
	s.running.Go(func() { s.accept(ctx, listener) })
	s.running.Go(func() {
		for watch.Sleep(diverting, peerCheck) {
			s.check(diverting, peers)
		}
	})
	s.running.Go(func() {
		for !s.end(ctx) {
			watch.Sleep(ctx, ownCheck)
		}
		// Handshakes that have begun need the listener.
		watch.Sleep(ctx, dialTimeout)
		stop()
		_ = listener.Close()
	})
	return s, nil
}

// Replaced says that the apiserver that was leaving has gone, or stays. The stand-in ends once the host's is ready.
func (s *StandIn) Replaced() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replaced = time.Now()
}

// Prolong undoes Replaced. It reports false if the stand-in has ended, and only then may a host begin another.
func (s *StandIn) Prolong() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replaced = time.Time{}
	return !s.ended
}

// Wait returns once every connection has closed.
func (s *StandIn) Wait() { s.running.Wait() }

func (s *StandIn) check(ctx context.Context, peers []netip.AddrPort) {
	found := make([]netip.AddrPort, len(peers))
	var checks sync.WaitGroup
	for i, peer := range peers {
		checks.Go(func() {
			if s.ready(ctx, peer) {
				found[i] = peer
			}
		})
	}
	checks.Wait()
	if ctx.Err() == nil {
		s.peers.Set(slices.DeleteFunc(found, func(peer netip.AddrPort) bool { return !peer.IsValid() }))
	}
}

// end gives the port back if that is due, and reports whether it has.
func (s *StandIn) end(ctx context.Context) bool {
	s.mu.Lock()
	replaced := s.replaced
	s.mu.Unlock()
	due := !replaced.IsZero() && (time.Since(replaced) > limit || s.ready(ctx, s.own))

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended = due && s.replaced.Equal(replaced) || ctx.Err() != nil; s.ended {
		_ = undivert() // With no listener, the rule matches nothing.
	}
	return s.ended
}

func (s *StandIn) accept(ctx context.Context, listener net.Listener) {
	slots := make(chan struct{}, maxRelays)
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			watch.Sleep(ctx, ownCheck)
			continue
		}
		select {
		case slots <- struct{}{}:
			s.running.Go(func() {
				s.relay(ctx, client.(*net.TCPConn))
				<-slots
			})
		default:
			_ = client.Close()
		}
	}
}

// candidates ends with the client's own host, which may be standing in too, and then this one.
func (s *StandIn) candidates(client netip.Addr) []netip.AddrPort {
	order := slices.Clone(s.peers.Get())
	rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	if i := slices.IndexFunc(order, func(peer netip.AddrPort) bool { return peer.Addr() == client }); i >= 0 {
		order[i], order[len(order)-1] = order[len(order)-1], order[i]
	}
	return append(order, s.own)
}

func (s *StandIn) relay(ctx context.Context, client *net.TCPConn) {
	defer client.Close()
	for _, peer := range s.candidates(client.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()) {
		conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", peer.String())
		if err == nil {
			join(ctx, client, conn.(*net.TCPConn))
			return
		}
	}
}

// join copies both ways until both have ended, one fails, or ctx ends.
func join(ctx context.Context, client, server *net.TCPConn) {
	end := func() { _, _ = client.Close(), server.Close() }
	defer end()
	defer context.AfterFunc(ctx, end)()
	var directions sync.WaitGroup
	for to, from := range map[*net.TCPConn]*net.TCPConn{client: server, server: client} {
		directions.Go(func() {
			if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
				end()
			}
		})
	}
	directions.Wait()
}
