package rpc

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

func serveHealth(t *testing.T, config *tls.Config) (address string, stop func()) {
	listener := testca.Must(net.Listen("tcp", "127.0.0.1:0"))
	port, server := NewPort(listener, config, ""), grpc.NewServer(ServerOptions()...)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	var running sync.WaitGroup
	running.Go(func() { port.Serve(t.Context(), nil) })
	running.Go(func() { _ = server.Serve(port.Operators()) })
	t.Cleanup(running.Wait)
	t.Cleanup(server.Stop)
	return listener.Addr().String(), func() { _ = listener.Close(); server.Stop() }
}

func TestAWarmConnectionMovesWithNoHandshakeAndForgetsWhatIsDown(t *testing.T) {
	ca := testca.New(t)
	config := testca.Must(ca.Credentials(identity.Controller, "c").ServerTLS())
	first, stopFirst := serveHealth(t, config)
	second, _ := serveHealth(t, config)
	conn := NewConn([]string{first, second}, ca.ClientTLS(identity.Admin, "a"), connectTimeout)
	defer conn.Close()
	var refuseDials atomic.Bool
	conn.dial = func(ctx context.Context, address string) (net.Conn, error) {
		if refuseDials.Load() {
			return nil, syscall.ECONNREFUSED
		}
		return Direct(ctx, address)
	}

	conn.Warm(t.Context())
	refuseDials.Store(true)
	stopFirst()
	if _, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}); err != nil {
		t.Fatalf("the second server needed a new connection: %v", err)
	}
	conn.Warm(t.Context())
	if conn.servers[first] != nil || conn.servers[second] == nil {
		t.Errorf("connections are kept to %v, want only %s", conn.servers, second)
	}
}
