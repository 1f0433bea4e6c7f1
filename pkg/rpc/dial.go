package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

const (
	// MaxMessage fits a cluster file with 16 MiB of addons, and the bundle made of it.
	MaxMessage = 64 << 20
	// MaxReport is the most that a worker may say of itself.
	MaxReport = 64 << 10
	// window lets a large bundle cross a slow link. Being fixed, it spares each message the pings by which gRPC would size it.
	window = 1 << 20
	// headStart is how long one server may take to connect before the next is tried beside it.
	headStart = 250 * time.Millisecond
	// connectTimeout is how long the client tries, and is as long as the server waits for its handshake.
	connectTimeout = handshakeTimeout
	// clientPing is how long a client lets a connection be silent before it asks. The server waits
	// longer, so that a healthy connection carries one side's pings only, and it is cheaper to answer than to ask.
	clientPing = 10 * time.Second
	serverPing = 12 * time.Second
	// pingTimeout is how long an answer may take.
	pingTimeout = 5 * time.Second
)

// server is the connection to one controller.
type server struct {
	address string
	conn    *grpc.ClientConn
	// failure is why the last dial or handshake failed. gRPC would only give its text.
	failure atomic.Pointer[error]
	// borrowers is guarded by the Conn's mutex.
	borrowers int
}

// Dialer opens a TCP connection to HOST:PORT.
type Dialer func(ctx context.Context, address string) (net.Conn, error)

// Direct is the Dialer that goes straight there, whatever HTTPS_PROXY says.
func Direct(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{}).DialContext(ctx, "tcp", address)
}

func newServer(address string, config *tls.Config, dial Dialer, idle time.Duration) (*server, error) {
	s := &server{address: address}
	var err error
	s.conn, err = grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(recorder{credentials.NewTLS(config), s}),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := dial(ctx, address)
			s.failure.Store(&err)
			return conn, err
		}),
		grpc.WithConnectParams(grpc.ConnectParams{
			// gRPC's default reaches two minutes, which a node would spend without its leader.
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.4, Jitter: 0.3, MaxDelay: 2 * time.Second},
			MinConnectTimeout: connectTimeout,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: clientPing, Timeout: pingTimeout, PermitWithoutStream: true}),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
		// TLS has a read buffer of its own.
		grpc.WithReadBufferSize(0),
		grpc.WithIdleTimeout(idle),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage)),
	)
	if err != nil {
		return nil, fmt.Errorf("the server address %q: %w", address, err)
	}
	return s, nil
}

// ready waits for the connection. It goes on being made after ready has given up.
func (s *server) ready(ctx context.Context, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	s.conn.Connect()
	for {
		state := s.conn.GetState()
		switch {
		case state == connectivity.Ready:
			return nil
		case state == connectivity.Shutdown:
			return status.Error(codes.Canceled, "the connection was closed")
		case state != connectivity.TransientFailure && s.conn.WaitForStateChange(ctx, state):
			continue
		}
		failure := errors.New("no answer")
		if last := s.failure.Load(); last != nil && *last != nil {
			failure = *last
		}
		if op, ok := errors.AsType[*net.OpError](failure); ok {
			failure = op.Err
		}
		return unreachable{failure}
	}
}

// unreachable is a server that could not be asked, as opposed to one that answered no.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

type recorder struct {
	credentials.TransportCredentials
	server *server
}

func (r recorder) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := r.TransportCredentials.ClientHandshake(ctx, authority, raw)
	r.server.failure.Store(new(nameStranger(r.server.address, err)))
	return conn, info, err
}

func (r recorder) Clone() credentials.TransportCredentials {
	return recorder{r.TransportCredentials.Clone(), r.server}
}
