package client

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Kubeconfig returns a kubeconfig file. It makes the private key here, and fills in the request's csr.
func (c *Client) Kubeconfig(ctx context.Context, request *pb.IssueKubernetesCredentialRequest) ([]byte, error) {
	var key []byte
	if request.GetKind() != pb.CredentialKind_CREDENTIAL_KIND_KUBELET {
		var err error
		request = proto.CloneOf(request)
		if key, request.Csr, err = pki.NewKeyAndCSR(); err != nil {
			return nil, err
		}
	}
	issued, err := c.IssueKubernetesCredential(ctx, request)
	if err != nil {
		return nil, err
	}
	return kubeconfig.Config{
		Cluster: issued.GetCluster(), User: issued.GetUser(), Server: issued.GetServer(), CA: issued.GetCa(),
		Certificate: issued.GetCertificate(), Key: key, Token: issued.GetToken(), Mergeable: true,
	}.YAML()
}
