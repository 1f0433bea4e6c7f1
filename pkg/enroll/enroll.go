// Package enroll is a host's side of a join, for workers and controllers alike.
//
// Nothing is written until the server and the host have both passed their checks. The keys are
// then kept before they are sent, so a join whose answer was lost can be repeated, and finds its own
// record instead of a rival.
package enroll

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// retryPause is short, since hosts that boot together wait here for the first controller.
	retryPause = 200 * time.Millisecond
	// maxRetryPause is for a wait of hours. The pause grows to it by a hundredth of the time waited.
	maxRetryPause = 5 * time.Second
)

// Request is a host that asks to join.
type Request struct {
	Servers   []string
	Token     identity.JoinToken
	Name      string
	Addresses []string
	// CredentialsPath is where nodelet's credentials go.
	CredentialsPath string
	// ControllerPath and Port are set for a controller: where its own credentials go, and where it listens.
	ControllerPath string
	Port           uint16
	// Adopt is true for a host of a running cluster that is being taken over.
	Adopt bool
	// Waiting is told why no server has answered yet.
	Waiting func(error)
}

// Join is a join under way.
type Join struct {
	request   Request
	conn      *rpc.Conn
	candidate *pb.Candidate
	slots     []*slot
	// Verdict is the server's answer to Begin.
	Verdict *pb.InspectResponse
	// ClockSkew is how far this host's clock is ahead of the server's.
	ClockSkew time.Duration
	// Returning is true if the host has credentials of this cluster already.
	Returning bool
}

// slot is one credentials file and its key.
type slot struct {
	path  string
	key   []byte
	fresh bool
}

func (s *slot) pendingPath() string { return s.path + ".pending-key" }

// Begin asks the cluster whether the host may join, and changes nothing on either side. It keeps
// trying until ctx ends while no server answers.
func Begin(ctx context.Context, request Request) (*Join, error) {
	j := &Join{request: request, candidate: &pb.Candidate{
		Token: request.Token.Reveal(), Role: pb.NodeRole_NODE_ROLE_WORKER, Name: request.Name, Addresses: request.Addresses,
		Adopt: request.Adopt,
	}}
	var err error
	if j.candidate.Csr, err = j.addSlot(request.CredentialsPath); err != nil {
		return nil, err
	}
	if request.ControllerPath != "" {
		j.candidate.Role, j.candidate.Port = pb.NodeRole_NODE_ROLE_CONTROLLER, uint32(request.Port)
		j.candidate.Format, j.candidate.Renderer = format.Newest, release.Newest
		if j.candidate.ControllerCsr, err = j.addSlot(request.ControllerPath); err != nil {
			return nil, err
		}
	}
	j.conn = rpc.NewConn(request.Servers, request.Token.ClientTLS(), 0)
	err = j.persist(ctx, func(client pb.NodeServiceClient) (err error) {
		j.Verdict, err = client.Inspect(ctx, &pb.InspectRequest{Candidate: j.candidate})
		j.ClockSkew = time.Since(j.Verdict.GetTime().AsTime())
		return err
	})
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

// addSlot finds or makes the key of a credentials file, and returns its certificate request.
func (j *Join) addSlot(path string) ([]byte, error) {
	s := &slot{path: path}
	j.slots = append(j.slots, s)
	switch held, err := identity.ReadCredentials(path); {
	case err == nil && !held.Trusts(j.request.Token.Pin):
		return nil, fmt.Errorf("this host belongs to the cluster %q, and the token is for a cluster with another CA; "+
			"check the token, or reset the host first", held.Cluster)
	case err == nil:
		s.key, j.Returning = []byte(held.Key), true
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	default:
		if s.key, err = os.ReadFile(s.pendingPath()); errors.Is(err, fs.ErrNotExist) {
			s.fresh = true
			s.key, err = pki.NewKey()
		}
		if err != nil {
			return nil, err
		}
	}
	return pki.NewRequest(s.key)
}

// Finish enrols the host and writes its credentials.
func (j *Join) Finish(ctx context.Context) (*pb.EnrollResponse, error) {
	for _, s := range j.slots {
		if s.fresh {
			if err := disk.WritePrivate(s.pendingPath(), s.key); err != nil {
				return nil, err
			}
		}
	}
	var response *pb.EnrollResponse
	err := j.persist(ctx, func(client pb.NodeServiceClient) (err error) {
		response, err = client.Enroll(ctx, &pb.EnrollRequest{Candidate: j.candidate})
		return err
	})
	if err != nil {
		if refused(err) {
			j.dropPendingKeys()
		}
		return nil, err
	}

	for i, s := range j.slots {
		credentials := &identity.Credentials{
			Cluster: response.GetCluster(), Servers: rpc.WithFallbacks(response.GetServers(), j.request.Servers), Addresses: j.request.Addresses,
			CA: string(response.GetCa()), Certificate: string(response.GetCertificate()), Key: string(s.key),
		}
		if i == 1 {
			credentials.Certificate, credentials.Port = string(response.GetControllerCertificate()), int(j.request.Port)
		}
		if held, err := identity.ReadCredentials(s.path); err == nil && sameIdentity(held, credentials) {
			continue
		}
		if err := disk.WritePrivate(s.path, credentials.Marshal()); err != nil {
			return nil, err
		}
	}
	j.dropPendingKeys()
	return response, nil
}

func sameIdentity(a, b *identity.Credentials) bool {
	first, _ := a.Identity()
	second, _ := b.Identity()
	return first == second
}

func (j *Join) dropPendingKeys() {
	for _, s := range j.slots {
		_ = os.Remove(s.pendingPath()) // One that stays is only used again.
	}
}

// refused reports whether the server has certainly enrolled nothing.
func refused(err error) bool {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.AlreadyExists, codes.FailedPrecondition, codes.Unauthenticated,
		codes.PermissionDenied, codes.ResourceExhausted:
		return true
	default:
		return false
	}
}

// Close releases the connection.
func (j *Join) Close() error { return j.conn.Close() }

// persist repeats a call for as long as no server can answer it.
func (j *Join) persist(ctx context.Context, call func(pb.NodeServiceClient) error) error {
	for began := time.Now(); ; {
		err := call(pb.NewNodeServiceClient(j.conn))
		if status.Code(err) != codes.Unavailable {
			return err
		}
		j.request.Waiting(err)
		if !watch.Sleep(ctx, min(retryPause+time.Since(began)/100, maxRetryPause)) {
			return fmt.Errorf("gave up waiting: %w", err)
		}
	}
}
