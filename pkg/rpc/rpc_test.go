package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const deadline = time.Minute

// server answers Probe with its own address, or with an error.
type server struct {
	pb.UnimplementedPeerServiceServer
	address string
	answer  error
	calls   atomic.Int32
	stop    func()
}

func (s *server) Probe(context.Context, *pb.ProbeRequest) (*pb.ProbeResponse, error) {
	s.calls.Add(1)
	return &pb.ProbeResponse{Version: s.address}, rpc.Status(s.answer)
}

func serve(t *testing.T, ca *testca.CA, answer error) *server {
	listener := testca.Must(net.Listen("tcp", "127.0.0.1:0"))
	port := rpc.NewPort(listener, testca.Must(ca.Credentials(identity.Controller, "c").ServerTLS()), "lineage")
	g := grpc.NewServer(rpc.ServerOptions()...)
	s := &server{address: listener.Addr().String(), answer: answer, stop: g.Stop}
	pb.RegisterPeerServiceServer(g, s)
	var running sync.WaitGroup
	running.Go(func() { port.Serve(t.Context(), func(peer identity.Identity) bool { return peer.Name != "removed" }) })
	running.Go(func() { _ = g.Serve(port.Operators()) })
	running.Go(func() {
		for conn, err := port.Raft().Accept(); err == nil; conn, err = port.Raft().Accept() {
			fmt.Fprint(conn, "raft")
			conn.Close()
		}
	})
	t.Cleanup(func() {
		g.Stop()
		port.Raft().Close()
		running.Wait()
	})
	return s
}

func dial(t *testing.T, ca *testca.CA, servers ...*server) (probe func() (string, error)) {
	var addresses []string
	for _, s := range servers {
		addresses = append(addresses, s.address)
	}
	conn := rpc.NewConn(addresses, ca.ClientTLS(identity.Admin, "a"), deadline)
	t.Cleanup(func() { conn.Close() })
	return func() (string, error) {
		response, err := pb.NewPeerServiceClient(conn).Probe(t.Context(), &pb.ProbeRequest{})
		return response.GetVersion(), err
	}
}

func TestACallFindsTheServerThatAnswers(t *testing.T) {
	ca := testca.New(t)
	good, stopped := serve(t, ca, nil), serve(t, ca, nil)
	stopped.stop()
	for name, servers := range map[string][]*server{
		"past one that is stopped":       {stopped, good},
		"past one that is unavailable":   {serve(t, ca, refusal.Unavailable.Errorf("no leader")), good},
		"past one of another cluster":    {serve(t, testca.New(t), nil), good},
		"by a redirect to one not known": {serve(t, ca, rpc.Redirect(good.address))},
	} {
		t.Run(name, func(t *testing.T) {
			probe := dial(t, ca, servers...)
			if got, err := probe(); got != good.address {
				t.Fatalf("got %q, %v", got, err)
			}
			before := servers[0].calls.Load()
			if got, err := probe(); got != good.address || servers[0].calls.Load() != before {
				t.Errorf("the next call did not go straight to the server that answered: %q, %v", got, err)
			}
		})
	}
}

func TestARefusalIsNotRepeatedAndKeepsItsCode(t *testing.T) {
	ca := testca.New(t)
	for answer, want := range map[error]codes.Code{
		refusal.Denied.Errorf("no"):   codes.PermissionDenied,
		refusal.Conflict.Errorf("no"): codes.Aborted,
		rpc.Removed("no"):             codes.Unauthenticated,
		errors.New("no"):              codes.Internal,
	} {
		s := serve(t, ca, answer)
		_, err := dial(t, ca, s)()
		if status.Code(err) != want || err.Error() != "no" || s.calls.Load() != 1 || rpc.IsRemoved(err) != rpc.IsRemoved(answer) {
			t.Errorf("got %s %q after %d calls, want %s", status.Code(err), err, s.calls.Load(), want)
		}
	}
}

func TestAnotherClusterEndsTheCallWithoutWaiting(t *testing.T) {
	start := time.Now()
	_, err := dial(t, testca.New(t), serve(t, testca.New(t), nil))()
	if status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), "another CA") || time.Since(start) >= deadline {
		t.Errorf("got %v after %s", err, time.Since(start))
	}
}

func TestOnlyControllersReachRaft(t *testing.T) {
	ca := testca.New(t)
	s := serve(t, ca, nil)
	for who, want := range map[identity.Identity]string{
		{Role: identity.Controller, Name: "c2"}:      "raft",
		{Role: identity.Controller, Name: "removed"}: "",
		{Role: identity.Node, Name: "c2"}:            "",
		{Role: identity.Admin, Name: "a"}:            "",
		{Role: identity.Anonymous}:                   "",
	} {
		conn := testca.Must(rpc.RaftDialer(ca.ClientTLS(who.Role, who.Name), "lineage", rpc.Direct)(t.Context(), s.address))
		if got, _ := io.ReadAll(conn); string(got) != want {
			t.Errorf("%s read %q, want %q", who, got, want)
		}
		conn.Close()
	}
}

func TestParseServersAddsThePortAndRefusesTheRest(t *testing.T) {
	for list, want := range map[string]string{
		"a.example": "a.example:7443", " a:1 , https://b:2/": "a:1 b:2", "2001:db8::1": "[2001:db8::1]:7443",
		"[::1]": "[::1]:7443", "[::1]:9": "[::1]:9",
		"": "", "a,": "", "a:0": "", "a:65536": "", "a:http": "", ":1": "", "http://a": "", "a/b": "", "a b": "", "a:b:c": "",
	} {
		if got, err := rpc.ParseServers(list); strings.Join(got, " ") != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", list, got, err, want)
		}
	}
}

func FuzzParseServers(f *testing.F) {
	for _, seed := range []string{"a,b:1", "[::1]:2", "https://a/", "[", "::"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		servers, err := rpc.ParseServers(list)
		if err == nil && len(servers) != strings.Count(list, ",")+1 {
			t.Errorf("%q gave %q", list, servers)
		}
		for _, server := range servers {
			host, port, err := net.SplitHostPort(server)
			if number, _ := strconv.Atoi(port); err != nil || host == "" || number < 1 || number > 65535 {
				t.Errorf("%q gave %q, which cannot be dialled", list, server)
			}
		}
	})
}

func TestOnlyNamesAreKeptAsFallbacks(t *testing.T) {
	got := rpc.WithFallbacks([]string{"192.0.2.1:1"}, []string{"192.0.2.2:1", "a.example:1", "[2001:db8::1]:1", "a.example:1"})
	if !slices.Equal(got, []string{"192.0.2.1:1", "a.example:1"}) {
		t.Errorf("got %q", got)
	}
}

func TestAServerThatTimedOutIsTriedLast(t *testing.T) {
	ca := testca.New(t)
	slow, good := serve(t, ca, context.DeadlineExceeded), serve(t, ca, nil)
	probe := dial(t, ca, slow, good)
	// On a busy machine the first call may already pass over a server that is slow to connect.
	_, _ = probe()
	if got, err := probe(); got != good.address {
		t.Errorf("the call after a timeout got %q, %v", got, err)
	}
}
