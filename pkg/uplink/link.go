// Package uplink is a node's side of its stream to the leader. It takes bundles, gets their certificates
// signed and renewed, and carries reports. What becomes of a bundle is the Host's affair.
package uplink

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Held is a bundle together with every certificate that it describes. It is never modified.
type Held struct {
	Bundle *pb.Bundle
	Spec   *pb.Spec
	// Certificates are by path.
	Certificates map[string]*storage.IssuedCertificate
}

// Host is what a Link serves. Only Run calls it, and only ReadLog while another method runs.
type Host interface {
	// Held returns what the host has, which is empty before its first bundle.
	Held() Held
	Hold(Held)
	// Report returns the latest, and a channel that closes when there is a newer one.
	Report() (*pb.Report, <-chan struct{})
	// ReadLog returns the last lines of a component.
	ReadLog(*pb.LogRequest) ([]string, error)
	// Disconnected is called each time that a stream ends, or cannot be opened.
	Disconnected()
}

// Link is one node's connection.
type Link struct {
	// Wallet holds the node's own credentials, which the Link renews.
	Wallet *identity.Wallet
	State  watch.Value[State]
	// Misdated records the last time that certificates were replaced because they were not yet valid.
	Misdated watch.Value[[]*pb.Repair]

	host  Host
	named []string
	conn  *rpc.Conn
	log   *slog.Logger
	// trusted is what the Wallet was last brought to.
	trusted *pb.EyewallTrust
	good    span
	opener  opener
	standby standby
}

// New connects lazily. servers are tried as well as those that the credentials and the bundle name.
func New(credentials *identity.Credentials, servers []string, host Host, log *slog.Logger) (*Link, error) {
	wallet, err := identity.NewWallet(credentials)
	if err != nil {
		return nil, err
	}
	l := &Link{Wallet: wallet, host: host, named: servers, log: log}
	l.conn = rpc.NewConn(l.servers(host.Held().Spec), wallet.ClientTLS(), 0)
	l.conn.IdleTimeout = 0
	l.standby.conn = l.conn
	l.State.Set(State{Err: errors.New("not yet connected")})
	return l, nil
}

// Close releases the connection.
func (l *Link) Close() error { return l.conn.Close() }

// CheckKubelet returns nil if the leader answers, and has had an apiserver reach this host's kubelet.
// answered is true if the leader answers at all. One from before the call can say no more than that.
func (l *Link) CheckKubelet(ctx context.Context) (answered bool, err error) {
	response, err := pb.NewCheckServiceClient(l.conn).CheckKubelet(ctx, &pb.CheckKubeletRequest{})
	switch {
	case status.Code(err) == codes.Unimplemented:
		return true, nil
	case err != nil:
		return false, err
	case response.GetError() != "":
		return true, errors.New(response.GetError())
	}
	return true, nil
}

func (l *Link) servers(spec *pb.Spec) []string {
	return slices.Concat(l.named, KnownServers(l.Wallet.Credentials(), spec))
}

// KnownServers returns the controllers that a node knows of.
func KnownServers(credentials *identity.Credentials, spec *pb.Spec) []string {
	if len(spec.GetServers()) == 0 {
		return credentials.Servers
	}
	return rpc.WithFallbacks(spec.GetServers(), credentials.Servers)
}
