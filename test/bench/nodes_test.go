//go:build lab

package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/enroll"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/uplink"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// joinsAtOnce is how many hosts are in the middle of a join, or of their first start, at any time.
const joinsAtOnce = 64

// What a node notes as having arrived.
const (
	newToken  = "new token"
	newLeader = "new leader"
	refusal   = "refusal"
)

// node enrols and streams as nodelet does. Only its host is faked: it applies a bundle in no time.
type node struct {
	crowd *Crowd
	link  *uplink.Link
	stop  context.CancelFunc
	held  uplink.Held
	// started closes with its first bundle.
	started chan struct{}
	report  watch.Value[*pb.Report]
}

func (n *node) Held() uplink.Held { return n.held }

func (n *node) Report() (*pb.Report, <-chan struct{}) { return n.report.Watch() }

func (*node) Disconnected() {}

func (*node) ReadLog(*pb.LogRequest) ([]string, error) { return nil, errors.ErrUnsupported }

func (n *node) Hold(held uplink.Held) {
	before := n.held
	n.held = held
	report := &pb.Report{
		// As a nodelet of this release, whose bundles the leader need not inspect.
		BundleFormat: math.MaxUint32,

		AppliedHash: bundle.Hash(held.Bundle.GetParts()), TokenId: held.Spec.GetKubelet().GetTokenId(), NodeletVersion: "simulated",
		Components: []*pb.ComponentStatus{{Name: bundle.Kubelet, Healthy: true}},
	}
	for _, c := range held.Spec.GetCertificates() {
		report.Certificates = append(report.Certificates, &pb.CertificateStatus{
			Component: c.GetComponent(), Path: c.GetPath(), Socket: c.GetSocket(), Serial: report.GetAppliedHash()[:40],
			Issuer: "kubernetes-ca-simulated",
		})
	}
	n.report.Set(report)
	n.crowd.mu.Lock()
	n.crowd.bundles++
	n.crowd.mu.Unlock()
	if before.Bundle == nil {
		close(n.started)
	} else if before.Spec.GetKubelet().GetTokenId() != report.GetTokenId() {
		n.crowd.arrive(newToken, proto.Size(&pb.Bundle{Parts: bundle.Thin(held.Bundle.GetParts(), bundle.PartHashes(before.Bundle))}))
	}
}

// Enrolment asks for more nodes.
type Enrolment struct {
	Servers    []string
	Token, Dir string
	Count      int
}

// Enrol returns once they have joined.
func (c *Crowd) Enrol(e Enrolment, _ *bool) error {
	token, err := identity.ParseJoinToken(e.Token)
	if err != nil {
		return err
	}
	var joins errgroup.Group
	joins.SetLimit(joinsAtOnce)
	for range e.Count {
		c.mu.Lock()
		c.joined++
		i := c.joined
		c.mu.Unlock()
		joins.Go(func() error {
			return c.enrol(enroll.Request{
				Servers: e.Servers, Token: token, Name: fmt.Sprint("node-", i), Addresses: []string{fmt.Sprintf("127.255.%d.%d", i/250, 1+i%250)},
				CredentialsPath: filepath.Join(e.Dir, fmt.Sprint(i, ".yaml")), Waiting: func(error) {},
			})
		})
	}
	return joins.Wait()
}

func (c *Crowd) enrol(request enroll.Request) error {
	join, err := enroll.Begin(context.Background(), request)
	if err != nil {
		return err
	}
	_, err = join.Finish(context.Background())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enrolled = append(c.enrolled, request.CredentialsPath)
	return errors.Join(err, join.Close())
}

// Start opens the streams of the nodes that have none, and returns once each has its bundle and certificates.
func (c *Crowd) Start(_ bool, _ *bool) error {
	var starts errgroup.Group
	starts.SetLimit(joinsAtOnce)
	for _, path := range c.enrolled {
		starts.Go(func() error { return c.start(path) })
	}
	c.enrolled = nil
	return starts.Wait()
}

func (c *Crowd) start(path string) error {
	credentials, err := identity.ReadCredentials(path)
	if err := errors.Join(err, os.Remove(path)); err != nil {
		return err
	}
	n := &node{crowd: c, started: make(chan struct{})}
	if n.link, err = uplink.New(credentials, nil, n, slog.New(slog.DiscardHandler)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	n.stop = stop
	go func() { _, _ = n.link.Run(ctx), n.link.Close() }()
	select {
	case <-n.started:
	case <-time.After(loopback.Patience):
		return fmt.Errorf("the node of %s got no bundle", path)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = append(c.nodes, n)
	return nil
}

// Leave has the oldest nodes leave the cluster.
func (c *Crowd) Leave(count int, _ *bool) error {
	c.mu.Lock()
	leaving := c.nodes[:count]
	c.nodes = c.nodes[count:]
	clear(c.arrivals)
	c.mu.Unlock()
	for _, n := range leaving {
		conn := rpc.NewConn(n.link.Wallet.Credentials().Servers, n.link.Wallet.ClientTLS(), loopback.Patience)
		_, err := pb.NewNodeServiceClient(conn).Leave(context.Background(), &pb.LeaveRequest{})
		if n.stop(); errors.Join(err, conn.Close()) != nil && !rpc.IsRemoved(err) {
			return err
		}
	}
	return nil
}

// ExpectNewLeader has each node note when it next opens a stream.
func (c *Crowd) ExpectNewLeader(_ bool, _ *bool) error {
	for _, n := range c.nodes {
		before := n.link.State.Get().Heard()
		go func() {
			_, _ = n.link.State.Until(context.Background(), func(s uplink.State) bool { return s.Err == nil && s.Heard().After(before) })
			c.arrive(newLeader, 0)
		}()
	}
	return nil
}

// Bundles counts those that all nodes have taken.
func (c *Crowd) Bundles(_ bool, count *int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	*count = c.bundles
	return nil
}

// Flood sends joins with a wrong token, each on a new connection, from Count goroutines, for as long as the Crowd lives.
func (c *Crowd) Flood(e Enrolment, _ *bool) error {
	token, err := identity.ParseJoinToken(e.Token)
	token.Secret[0]++
	for range e.Count {
		go func() {
			for {
				conn := rpc.NewConn(e.Servers, token.ClientTLS(), time.Second)
				_, _ = pb.NewNodeServiceClient(conn).Inspect(context.Background(), &pb.InspectRequest{Candidate: &pb.Candidate{Token: token.Reveal()}})
				_ = conn.Close()
				c.arrive(refusal, 0)
			}
		}()
	}
	return err
}
