package api_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/controlplane"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	deadline = time.Minute
	// host is not 127.0.0.1, where any outgoing connection could take the port before Run does.
	host = "127.0.74.43"
)

// cluster is one controlplane-d in this process. Its network is routed, so each join changes every bundle.
type cluster struct {
	t       *testing.T
	ctx     context.Context
	dir     string
	address string
	admin   *client.Client
	hosts   atomic.Int32
}

func start(t *testing.T) *cluster {
	t.Parallel()
	return startWith(t, "")
}

// startWith takes more YAML for the cluster file.
func startWith(t *testing.T, more string) *cluster {
	return startFrom(t, tc.Config("network: {provider: routed}\n"+more))
}

func startFrom(t *testing.T, first *config.Cluster) *cluster {
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	t.Cleanup(cancel)
	free := testca.Must(net.Listen("tcp", host+":0"))
	c := &cluster{t: t, ctx: ctx, dir: t.TempDir(), address: free.Addr().String()}
	founder := controlplane.Host{DataDir: c.dir, Name: "c1", Addresses: []string{host}, Port: free.Addr().(*net.TCPAddr).AddrPort().Port()}
	err := controlplane.Init(founder, first, nil)
	free.Close()
	if err != nil {
		t.Fatal(err)
	}
	// The log is in the data directory so that one search for secrets covers both.
	log := testca.Must(os.Create(filepath.Join(c.dir, "log")))
	done := make(chan error)
	go func() {
		done <- controlplane.Run(t.Context(), controlplane.RunOptions{DataDir: c.dir, Log: slog.New(slog.NewTextHandler(log, nil))})
	}()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Errorf("controlplane-d: %v", err)
		}
		log.Close()
	})
	c.admin = testca.Must(client.Open(filepath.Join(c.dir, layout.AdminFile)))
	t.Cleanup(func() { c.admin.Close() })
	if _, err := pb.NewClusterServiceClient(c.as(layout.AdminFile)).GetStatus(ctx, &pb.GetStatusRequest{}); err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *cluster) dial(config *tls.Config) *rpc.Conn {
	conn := rpc.NewConn([]string{c.address}, config, deadline)
	c.t.Cleanup(func() { conn.Close() })
	return conn
}

// as connects with a credentials file of the data directory.
func (c *cluster) as(file string) *rpc.Conn {
	return c.dial(testca.Must(testca.Must(identity.ReadCredentials(filepath.Join(c.dir, file))).ClientTLS()))
}

func (c *cluster) anonymous(token string) *rpc.Conn {
	return c.dial(testca.Must(identity.ParseJoinToken(token)).ClientTLS())
}

// token returns a worker token with one use.
func (c *cluster) token() string {
	return testca.Must(c.admin.CreateJoinToken(c.ctx,
		&pb.CreateJoinTokenRequest{Role: pb.NodeRole_NODE_ROLE_WORKER, Uses: new(uint32(1))})).GetToken()
}

// candidate returns a worker with an address of its own, and its key.
func (c *cluster) candidate(token, name string) (*pb.Candidate, []byte) {
	key := testca.Must(pki.NewKey())
	return &pb.Candidate{
		Token: token, Role: pb.NodeRole_NODE_ROLE_WORKER, Name: name,
		Addresses: []string{fmt.Sprint("127.0.75.", c.hosts.Add(1))}, Csr: testca.Must(pki.NewRequest(key)),
	}, key
}

func (c *cluster) enroll(candidate *pb.Candidate) (*pb.EnrollResponse, error) {
	return pb.NewNodeServiceClient(c.anonymous(candidate.GetToken())).Enroll(c.ctx, &pb.EnrollRequest{Candidate: candidate})
}

// join enrols a worker and connects as it.
func (c *cluster) join(name string) pb.NodeServiceClient {
	candidate, key := c.candidate(c.token(), name)
	response := testca.Must(c.enroll(candidate))
	credentials := &identity.Credentials{CA: string(response.GetCa()), Certificate: string(response.GetCertificate()), Key: string(key)}
	return pb.NewNodeServiceClient(c.dial(testca.Must(credentials.ClientTLS())))
}

// connect opens a node's stream and reads its first bundle.
func (c *cluster) connect(node pb.NodeServiceClient) (pb.NodeService_ConnectClient, *pb.Bundle) {
	stream := testca.Must(node.Connect(c.ctx))
	if err := stream.Send(&pb.ConnectRequest{}); err != nil {
		c.t.Fatal(err)
	}
	testca.Must(stream.Recv())
	return stream, testca.Must(stream.Recv()).GetBundle()
}

func (c *cluster) wantRefusal(err error, code codes.Code, text string) {
	c.t.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), text) {
		c.t.Errorf("got %s %v, want %s %q", status.Code(err), err, code, text)
	}
}
