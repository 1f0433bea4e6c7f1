package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// raftProtocol is followed by the lineage, so a controller of another raft cluster fails the handshake.
	raftProtocol = "eyewall-raft/1/"
	// handshakeTimeout frees what a client that connects and says nothing would hold.
	handshakeTimeout = 10 * time.Second
	// acceptPause lets a shortage of file descriptors pass.
	acceptPause = 100 * time.Millisecond
)

// Port is a controller's one TLS port. It sorts connections by protocol and by the client's role.
type Port struct {
	listener  net.Listener
	lineage   string
	clients   clients
	standing  atomic.Pointer[Standing]
	awaitLead atomic.Pointer[func(context.Context) error]

	// Genuine, if it is set before Serve, says whether a controller's certificate is good enough to speak raft.
	Genuine func(identity.Identity, identity.Chain) bool

	raft, hosts, operators *queue
}

// Standing knows whose credentials have ended, which a certificate does not show.
type Standing interface {
	// Await gives it a moment to learn of credentials that have only just been issued.
	Await(context.Context, identity.Identity)
	Good(identity.Identity) bool
}

// SetStanding sends to Hosts the operators and controllers that are not in good standing. Call it before accepting from either.
func (p *Port) SetStanding(standing Standing) { p.standing.Store(&standing) }

// SetAwaitLead has the Port answer Conn.SeekLeader. await returns nil once this controller leads.
func (p *Port) SetAwaitLead(await func(context.Context) error) { p.awaitLead.Store(&await) }

// NewPort takes over a listener.
func NewPort(listener net.Listener, config *tls.Config, lineage string) *Port {
	address := listener.Addr()
	p := &Port{listener: listener, lineage: lineage, raft: newQueue(address), hosts: newQueue(address), operators: newQueue(address)}
	p.SetTLS(config)
	return p
}

// SetTLS replaces the Port's certificate and CAs, and closes the connections of clients that it no longer trusts.
func (p *Port) SetTLS(config *tls.Config) {
	config = config.Clone()
	config.NextProtos = []string{"h2", raftProtocol + p.lineage}
	p.clients.setTLS(config)
}

// Raft accepts the raft connections of controllers.
func (p *Port) Raft() net.Listener { return p.raft }

// Hosts accepts the gRPC connections of nodes, and of clients with no certificate or one that has lapsed. They are apart
// from Operators so that they can have tighter limits.
func (p *Port) Hosts() net.Listener { return p.hosts }

// Operators accepts the gRPC connections of people, automation and controllers.
func (p *Port) Operators() net.Listener { return p.operators }

// Serve accepts connections until ctx ends. member says whether a controller may speak raft.
func (p *Port) Serve(ctx context.Context, member func(identity.Identity) bool) {
	var handshakes sync.WaitGroup
	defer handshakes.Wait()
	defer context.AfterFunc(ctx, func() { _ = p.listener.Close() })()
	for {
		raw, err := p.listener.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || !watch.Sleep(ctx, acceptPause) {
				return
			}
			continue
		}
		handshakes.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
			defer cancel()
			conn, err := p.clients.shake(ctx, raw)
			if err != nil {
				answerSeeker(ctx, err, p.awaitLead.Load())
				_ = raw.Close()
				return
			}
			if to, sorted := p.sort(ctx, conn, member); to == nil || !to.offer(ctx, sorted) {
				_ = conn.NetConn().Close()
			}
		})
	}
}

func (p *Port) sort(ctx context.Context, conn *tls.Conn, member func(identity.Identity) bool) (*queue, net.Conn) {
	client, err := identity.Peer(conn.ConnectionState())
	switch {
	case err != nil:
		return nil, nil
	case strings.HasPrefix(conn.ConnectionState().NegotiatedProtocol, raftProtocol):
		chain := identity.ChainOf(conn.ConnectionState())
		belongs := func() bool { return member(client) && (p.Genuine == nil || p.Genuine(client, chain)) }
		if client.Role == identity.Controller && belongs() {
			return p.raft, memberConn{conn, belongs}
		}
		return nil, nil
	case client.Role == identity.Anonymous || client.Role == identity.Node:
		return p.hosts, conn
	}
	if known := p.standing.Load(); known != nil {
		standing := *known
		if standing.Await(ctx, client); !standing.Good(client) {
			// If this replica was only behind, the client connects again and gets its own limits.
			return p.hosts, memberConn{conn, func() bool { return !standing.Good(client) }}
		}
	}
	return p.operators, conn
}

// memberConn ends when its client stops belonging to the listener that it was sorted to. Raft, or gRPC, would keep it open.
type memberConn struct {
	*tls.Conn
	member func() bool
}

func (c memberConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if !c.member() {
		return 0, io.EOF
	}
	return n, err
}

// RaftDialer returns a function that opens a raft connection to a controller.
func RaftDialer(config *tls.Config, lineage string, dial Dialer) Dialer {
	config = config.Clone()
	config.NextProtos = []string{raftProtocol + lineage}
	return func(ctx context.Context, address string) (net.Conn, error) {
		raw, err := dial(ctx, address)
		if err != nil {
			return nil, err
		}
		conn := tls.Client(raw, config)
		if err := conn.HandshakeContext(ctx); err != nil {
			_ = raw.Close()
			return nil, err
		}
		return conn, nil
	}
}

// ServerOptions fit a gRPC server to a Port's listeners and to the clients of this package.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(shaken{credentials.NewTLS(nil)}),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
		// Buffers that each connection kept would be most of a large cluster's memory.
		grpc.ReadBufferSize(0),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: serverPing, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: clientPing / 2, PermitWithoutStream: true}),
	}
}

// Peer returns who is on the other end of a call.
func Peer(ctx context.Context) (identity.Identity, error) {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			return identity.Peer(info.State)
		}
	}
	return identity.Identity{}, refusal.Unauthenticated.Errorf("the connection does not use TLS")
}

// shaken gives gRPC the state of a handshake that Port has made already.
type shaken struct {
	credentials.TransportCredentials
}

func (shaken) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return conn, credentials.TLSInfo{
		State:          conn.(interface{ ConnectionState() tls.ConnectionState }).ConnectionState(),
		CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity},
	}, nil
}

// queue is a listener that is fed connections.
type queue struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func newQueue(address net.Addr) *queue {
	return &queue{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *queue) offer(ctx context.Context, conn net.Conn) bool {
	select {
	case q.conns <- conn:
		return true
	case <-q.closed:
	case <-ctx.Done():
	}
	return false
}

func (q *queue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (q *queue) Addr() net.Addr { return q.address }
