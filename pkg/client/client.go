// Package client is the Go SDK of Eyewall. It finds a controller that answers, rides out an
// election, and gives each write a request ID so that its retries happen once.
//
// Errors carry gRPC status codes: read them with status.Code.
package client

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// patience covers an election or a restart of controlplane-d, and still fails in seconds without one.
const patience = 5 * time.Second

// Client calls one cluster. It is safe for concurrent use.
type Client struct {
	pb.ClusterServiceClient
	// Cluster is the cluster's name, as the credentials have it.
	Cluster string
	// Renewed, if it is set before the first call, makes the Client renew its credentials when Eyewall's
	// CA is rotated. It should store them: the old ones stop working when the rotation ends.
	// Durable credentials need neither this nor MayRenew, and are renewed in memory once the old CA has gone.
	Renewed func(*identity.Credentials)
	// MayRenew, if it is set, is asked first, once for each rotation. It should refuse if Renewed could not store
	// them, since the cluster takes credentials that were renewed for ones that still work.
	// Durable credentials are then renewed all the same, with their DurableKey as their Key.
	MayRenew func() bool

	conn   *rpc.Conn
	wallet *identity.Wallet
	// renewedFor is the fingerprint of the CAs for which a renewal was last begun.
	renewedFor atomic.Pointer[string]
	// metOtherCA says that a controller had a CA which the credentials do not trust. One call at a time acts on that.
	metOtherCA atomic.Bool
	catchingUp sync.Mutex
	// given are the servers that it started with, and learned those that a controller last named.
	given   []string
	learned watch.Value[[]string]
	// closing, if it is set, runs at Close.
	closing func()
}

// Open returns a Client for a credentials file, such as admin.yaml. servers, if any, replace those in the file.
func Open(path string, servers ...string) (*Client, error) {
	credentials, err := identity.ReadCredentials(path)
	if err != nil {
		return nil, err
	}
	return New(credentials, servers...)
}

// New is Open for credentials in memory. It connects at the first call.
func New(credentials *identity.Credentials, servers ...string) (*Client, error) {
	wallet, err := identity.NewWallet(credentials)
	if err != nil {
		return nil, err
	}
	if len(servers) == 0 {
		servers = slices.Concat(credentials.Servers, credentials.LearnedServers)
	}
	if len(servers) == 0 {
		return nil, errors.New("the credentials name no server; give one with --server")
	}
	c := &Client{Cluster: credentials.Cluster, wallet: wallet, given: servers}
	c.conn = rpc.NewConn(servers, c.noticingTLS(), patience)
	c.ClusterServiceClient = pb.NewClusterServiceClient(caller{c.conn, c})
	return c, nil
}

// Servers returns the controllers that the latest answer named, or nil before the first.
func (c *Client) Servers() []string { return c.learned.Get() }

// Holder returns whose credentials it has.
func (c *Client) Holder() identity.Identity {
	holder, _ := c.wallet.Credentials().Identity() // Credentials that name nobody have the zero identity.
	return holder
}

// Close ends every call.
func (c *Client) Close() error {
	if c.closing != nil {
		c.closing()
	}
	return c.conn.Close()
}

// caller gives a request ID to each request that takes one and has none, and learns the controllers and the CAs from each answer.
type caller struct {
	*rpc.Conn
	client *Client
}

func (c caller) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	message := request.(proto.Message).ProtoReflect()
	if field := message.Descriptor().Fields().ByName("request_id"); field != nil && message.IsValid() && !message.Has(field) {
		message = proto.Clone(message.Interface()).ProtoReflect()
		message.Set(field, protoreflect.ValueOfString(rand.Text()))
	}
	var header metadata.MD
	err := c.client.pastRotations(ctx, func() error {
		return c.Conn.Invoke(ctx, method, message.Interface(), response, append(slices.Clip(options), grpc.Header(&header))...)
	})
	if servers, parseErr := rpc.ParseServers(strings.Join(header.Get(rpc.ServersHeader), ",")); parseErr == nil {
		c.client.learned.Set(servers)
		c.SetServers(slices.Concat(c.client.given, servers))
	}
	renews := method == pb.ClusterService_Rotate_FullMethodName || method == pb.ClusterService_RenewCredentials_FullMethodName
	if offered := header.Get(rpc.AuthoritiesHeader); len(offered) > 0 && !renews {
		c.client.keepUp(ctx, offered[0])
	}
	return err
}

func (c caller) NewStream(
	ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption,
) (stream grpc.ClientStream, err error) {
	err = c.client.pastRotations(ctx, func() (err error) {
		stream, err = c.Conn.NewStream(ctx, desc, method, options...)
		return err
	})
	return stream, err
}
