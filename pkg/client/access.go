package client

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// NewCredentials issues credentials that New accepts. It makes the private key here, and fills in the request's csr.
func (c *Client) NewCredentials(ctx context.Context, request *pb.CreateAccessRequest) (*identity.Credentials, *pb.Access, error) {
	key, csr, err := pki.NewKeyAndCSR()
	if err != nil {
		return nil, nil, err
	}
	request = proto.CloneOf(request)
	request.Csr = csr
	return c.NewCredentialsFor(ctx, request, key)
}

// NewCredentialsFor is NewCredentials for a request that has its csr, whose private key is key, in PEM. A caller that
// repeats a request ID needs it, since durable credentials are bound to the key of the first attempt.
func (c *Client) NewCredentialsFor(
	ctx context.Context, request *pb.CreateAccessRequest, key []byte,
) (*identity.Credentials, *pb.Access, error) {
	issued, err := c.CreateAccess(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	credentials := &identity.Credentials{
		Cluster: issued.GetCluster(), Servers: issued.GetServers(),
		CA: string(issued.GetCa()), Certificate: string(issued.GetCertificate()), Key: string(key),
	}
	if issued.GetAccess().GetDurable() {
		credentials.DurableKey = credentials.Key
	}
	return credentials, issued.GetAccess(), nil
}
