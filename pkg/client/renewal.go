package client

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Rotate starts a rotation. For Eyewall's CA it renews the Client's own credentials in the same call, if Renewed is set.
func (c *Client) Rotate(ctx context.Context, request *pb.RotateRequest, options ...grpc.CallOption) (*pb.RotateResponse, error) {
	if request.GetSecret() != pb.Secret_SECRET_EYEWALL_CA || request.GetValidateOnly() || len(request.GetCsr()) > 0 || c.Renewed == nil {
		return c.ClusterServiceClient.Rotate(ctx, request, options...)
	}
	key, csr, err := pki.NewKeyAndCSR()
	if err != nil {
		return nil, err
	}
	request = proto.CloneOf(request)
	request.Csr = csr
	response, err := c.ClusterServiceClient.Rotate(ctx, request, options...)
	if err != nil {
		return nil, err
	}
	// If the old CA has leaked, the connections that were made with its certificate are refused from now on.
	defer c.conn.Redial()
	return response, c.adopt(response.GetCredentials(), key)
}

// keepUp renews the credentials if a controller names other CAs than they have. After a failure, the next call tries again.
func (c *Client) keepUp(ctx context.Context, offered string) {
	if c.Renewed == nil || offered == identity.Fingerprint([]byte(c.wallet.Credentials().CA)) {
		return
	}
	// A follower that lags may go on naming the same ones.
	if last := c.renewedFor.Swap(&offered); last != nil && *last == offered {
		return
	}
	var err error
	if held := c.wallet.Credentials(); c.MayRenew == nil || c.MayRenew() {
		err = c.renew(ctx)
	} else if held.DurableKey != "" {
		// This makes no key that would have to be stored, and the cluster does not count it as a renewal.
		err = c.reissue(ctx, held.CA)
	}
	if err != nil {
		c.renewedFor.Store(nil)
	}
}

// renew has the newest CA sign a new key.
func (c *Client) renew(ctx context.Context) error {
	key, csr, err := pki.NewKeyAndCSR()
	if err != nil {
		return err
	}
	response, err := c.RenewCredentials(ctx, &pb.RenewCredentialsRequest{Csr: csr})
	if err != nil {
		return err
	}
	return c.adopt(response, key)
}

func (c *Client) adopt(response *pb.RenewCredentialsResponse, key []byte) error {
	renewed := c.wallet.Credentials().Renewed(string(response.GetCa()), string(response.GetCertificate()), string(key))
	if err := c.wallet.Set(renewed); err != nil {
		return err
	}
	if c.Renewed != nil {
		c.Renewed(renewed)
	}
	return nil
}
