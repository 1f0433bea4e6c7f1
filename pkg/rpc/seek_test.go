package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

// sought is a controller that counts its handshakes.
type sought struct {
	address    string
	handshakes atomic.Int32
}

// serveSought takes a nil awaitLead for an earlier release.
func serveSought(t *testing.T, ca *testca.CA, awaitLead func(context.Context) error, helloTime time.Duration) *sought {
	listener := testca.Must(net.Listen("tcp", "127.0.0.1:0"))
	s, config := &sought{address: listener.Addr().String()}, testca.Must(ca.Credentials(identity.Controller, "c").ServerTLS())
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		s.handshakes.Add(1)
		time.Sleep(helloTime)
		return nil, nil
	}
	port, server := NewPort(listener, config, ""), grpc.NewServer(ServerOptions()...)
	if awaitLead != nil {
		port.SetAwaitLead(awaitLead)
	}
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	var running sync.WaitGroup
	running.Go(func() { port.Serve(t.Context(), nil) })
	running.Go(func() { _ = server.Serve(port.Operators()) })
	t.Cleanup(running.Wait)
	t.Cleanup(server.Stop)
	return s
}

func leading(context.Context) error { return nil }

func following(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// seek returns the server that answers the next call.
func seek(t *testing.T, ca *testca.CA, addresses ...string) (answered string) {
	conn := NewConn(addresses, ca.ClientTLS(identity.Admin, "a"), connectTimeout)
	defer conn.Close()
	conn.SeekLeader(t.Context())
	if err := conn.Try(t.Context(), func(conn grpc.ClientConnInterface) error {
		answered = AddressOf(conn)
		_, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return answered
}

func TestASeekerShakesHandsOnlyWithTheLeaderEvenIfThatIsBusy(t *testing.T) {
	ca := testca.New(t)
	dead, frozen := testca.Must(net.Listen("tcp", "127.0.0.1:0")), testca.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer frozen.Close()
	asked, released := make(chan struct{}), make(chan error, 1)
	follower := serveSought(t, ca, func(ctx context.Context) error {
		close(asked)
		released <- following(ctx)
		return ctx.Err()
	}, 0)
	// It is elected only after the question has come.
	leader := serveSought(t, ca, func(context.Context) error { <-asked; return nil }, headStart+50*time.Millisecond)
	_ = dead.Close()

	if got := seek(t, ca, dead.Addr().String(), frozen.Addr().String(), follower.address, leader.address); got != leader.address {
		t.Errorf("the call went to %s, want the leader at %s", got, leader.address)
	}
	if led, followed := leader.handshakes.Load(), follower.handshakes.Load(); led != 1 || followed != 0 {
		t.Errorf("%d handshakes with the leader and %d with the follower, want 1 and 0", led, followed)
	}
	if err := <-released; !errors.Is(err, context.Canceled) {
		t.Errorf("the follower held the question after the client had gone: %v", err)
	}
}

func TestASeekerDoesNotWaitForAnEarlierRelease(t *testing.T) {
	ca := testca.New(t)
	old, follower := serveSought(t, ca, nil, 0), serveSought(t, ca, following, 0)
	began := time.Now()
	if seek(t, ca, old.address, follower.address); time.Since(began) >= seekTimeout {
		t.Errorf("it took %s", time.Since(began))
	}
}

func TestAServerOfAnotherClusterGainsNothingBySayingThatItLeads(t *testing.T) {
	ca := testca.New(t)
	other, own := serveSought(t, testca.New(t), leading, 0), serveSought(t, ca, following, 0)
	if got := seek(t, ca, own.address, other.address); got != own.address || other.handshakes.Load() == 0 {
		t.Errorf("the call went to %s after %d handshakes with the other, want %s after some", got, other.handshakes.Load(), own.address)
	}
}
