package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// maxSuccessionAnswer is several times what a cluster keeps, and bounds the work that an unverified server can cause.
const maxSuccessionAnswer = 256 << 10

// noticingTLS is the wallet's, and notes a controller whose CA it does not trust.
func (c *Client) noticingTLS() *tls.Config {
	config := c.wallet.ClientTLS()
	verify := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		err := verify(state)
		if errors.Is(err, identity.ErrOtherCA) {
			c.metOtherCA.Store(true)
		}
		return err
	}
	return config
}

// pastRotations makes a call. If that fails because the credentials have missed a rotation of the CA, it catches up and calls again.
func (c *Client) pastRotations(ctx context.Context, call func() error) error {
	used := c.wallet.Credentials()
	err := call()
	if code := status.Code(err); code != codes.Unauthenticated && code != codes.Unavailable || ctx.Err() != nil {
		return err
	}
	if err := c.catchUp(ctx, used, err); err != nil {
		return err
	}
	return call()
}

// catchUp returns nil once the Client has newer credentials than those that were used. If no rotation explains a failure, it returns that.
func (c *Client) catchUp(ctx context.Context, used *identity.Credentials, failure error) error {
	c.catchingUp.Lock()
	defer c.catchingUp.Unlock()
	if c.wallet.Credentials() != used {
		c.conn.Redial()
		return nil
	}
	if !c.metOtherCA.Load() {
		return failure
	}
	successors := c.findSuccessors(ctx, used.CA)
	if successors == "" {
		return failure
	}
	if used.DurableKey == "" {
		return rpc.Readable(status.Error(codes.Unauthenticated, "these credentials missed a rotation of the eyewall CA, so the cluster has "+
			"another CA than they trust; get new ones with `ctl access create`, whose --durable ones outlive rotations, "+
			"or as root on a controller with `controlplane-d admin-config`"))
	}
	if err := c.reissue(ctx, successors); err != nil {
		return rpc.Readable(status.Errorf(status.Code(err), "the eyewall CA was rotated, and these credentials could not be renewed: %v", err))
	}
	c.metOtherCA.Store(false)
	c.conn.Redial()
	return nil
}

// findSuccessors returns the CAs that have replaced all of the trusted ones, or "". It asks every server, since some may be
// down, and some addresses may have passed to another cluster.
func (c *Client) findSuccessors(ctx context.Context, trusted string) string {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	servers := c.allServers()
	answers := make(chan string, len(servers))
	for _, server := range servers {
		asking.Go(func() {
			// The question tells nothing, and only signatures make the answer count.
			conn := rpc.NewConn([]string{server}, &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true}, patience)
			defer conn.Close()
			limit := grpc.MaxCallRecvMsgSize(maxSuccessionAnswer)
			answer, _ := pb.NewDurableServiceClient(conn).GetSuccession(ctx, &pb.GetSuccessionRequest{}, limit)
			answers <- successors(trusted, answer)
		})
	}
	for range servers {
		if found := <-answers; found != "" {
			return found
		}
	}
	return ""
}

// successors returns the CAs of an answer if none is trusted yet and a trusted one vouches for each, and otherwise "".
//
// Dates are ignored: a cross-certificate ends with its signer, and what matters is that this key named that successor.
func successors(trusted string, answer *pb.GetSuccessionResponse) string {
	held, _ := pki.ParseCertificates([]byte(trusted))
	crosses, _ := pki.ParseCertificates(answer.GetCrossCertificates())
	offered, _ := pki.ParseCertificates(answer.GetCa())
	vouched := slices.Clone(held)
	for _, cross := range slices.Backward(crosses) {
		signed := func(ca *x509.Certificate) bool {
			return bytes.Equal(cross.RawIssuer, ca.RawSubject) && cross.CheckSignatureFrom(ca) == nil
		}
		// Anybody with credentials has a key that the CA has signed, but not as a CA.
		if cross.IsCA && slices.ContainsFunc(vouched, signed) {
			vouched = append(vouched, cross)
		}
	}
	var found []byte
	for _, ca := range offered {
		sameKey := func(other *x509.Certificate) bool {
			return bytes.Equal(other.RawSubjectPublicKeyInfo, ca.RawSubjectPublicKeyInfo)
		}
		if slices.ContainsFunc(held, sameKey) || !slices.ContainsFunc(vouched, sameKey) {
			return ""
		}
		found = append(found, pki.EncodeCertificate(ca)...)
	}
	return string(found)
}

// reissue has the newest CA sign the durable key. It talks only to a controller that one of these CAs has signed.
func (c *Client) reissue(ctx context.Context, authorities string) error {
	held := c.wallet.Credentials()
	who, err := held.Identity()
	if err != nil {
		return err
	}
	csr, err := pki.NewRequest([]byte(held.DurableKey))
	if err != nil {
		return fmt.Errorf("their durableKey is damaged: %w", err)
	}
	config, err := held.Renewed(authorities, held.Certificate, held.Key).ClientTLS()
	if err != nil {
		return err
	}
	config.GetClientCertificate = nil
	conn := rpc.NewConn(c.allServers(), config, patience)
	defer conn.Close()
	issued, err := pb.NewDurableServiceClient(conn).Reissue(ctx, &pb.ReissueRequest{Name: who.Name, Csr: csr})
	if err != nil {
		return err
	}
	return c.adopt(&pb.RenewCredentialsResponse{Certificate: issued.GetCertificate(), Ca: issued.GetCa()}, []byte(held.DurableKey))
}

func (c *Client) allServers() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.given, c.Servers()))))
}
