package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// credentialTTL is short because Kubernetes cannot revoke a certificate.
const credentialTTL = 30 * 24 * time.Hour

func (c *clusterService) IssueKubernetesCredential(
	ctx context.Context, request *pb.IssueKubernetesCredentialRequest,
) (*pb.IssueKubernetesCredentialResponse, error) {
	s := c.Store.State()
	endpoint, err := c.kubernetesEndpoint(s)
	if err != nil {
		return nil, err
	}
	response := &pb.IssueKubernetesCredentialResponse{Cluster: endpoint.GetCluster(), Server: endpoint.GetServer(), Ca: endpoint.GetCa()}
	leaf := pki.Leaf{Client: true, Lifetime: credentialTTL}
	switch request.GetKind() {
	case pb.CredentialKind_CREDENTIAL_KIND_KUBELET:
		token, err := c.Resolver.Key(s, state.BootstrapToken, currentToken(s))
		if err != nil {
			return nil, err
		}
		response.User, response.Token = render.BootstrapUser, string(token.Secret)
		return response, callOf(ctx).noteKubeconfig(ctx, s, "reveal the bootstrap token, in a kubelet kubeconfig",
			&pb.IssuedKubeconfig{User: response.GetUser(), BootstrapToken: true}, currentToken(s))
	case pb.CredentialKind_CREDENTIAL_KIND_ADMIN:
		leaf.CommonName, leaf.Organizations = render.AdminUser, []string{render.AdminGroup}
	case pb.CredentialKind_CREDENTIAL_KIND_USER:
		if request.GetUser() == "" || slices.Contains(request.GetGroups(), "") {
			return nil, refusal.InvalidField("user", "the user and each group need a name")
		}
		if strings.HasPrefix(request.GetUser(), personalPrefix) {
			return nil, refusal.InvalidField("user", "a name that begins with %s is a person's, who gets a kubeconfig with "+
				"`ctl kubeconfig --exec`; choose another", personalPrefix)
		}
		leaf.CommonName, leaf.Organizations = request.GetUser(), request.GetGroups()
	default:
		return nil, refusal.InvalidField("kind", "say which credential: admin, kubelet or user")
	}

	if request.GetTtl() != nil {
		if leaf.Lifetime = request.GetTtl().AsDuration(); leaf.Lifetime <= 0 {
			return nil, refusal.InvalidField("ttl", "the ttl must be more than zero")
		}
	}
	csr, err := parseCSR("csr", request.GetCsr())
	if err != nil {
		return nil, err
	}
	generation, now := desired.Newest(s, state.KubernetesCA), time.Now()
	ca, err := c.Resolver.Authority(s, state.KubernetesCA, generation)
	if err != nil {
		return nil, err
	}
	response.User = leaf.CommonName
	if response.Certificate, err = ca.Sign(csr, leaf, now); err != nil {
		return nil, err
	}
	issued := &pb.IssuedKubeconfig{User: cutName(leaf.CommonName), ExpireTime: timestamppb.New(now.Add(leaf.Lifetime))}
	for _, group := range leaf.Organizations[:min(len(leaf.Organizations), maxGroups)] {
		issued.Groups = append(issued.Groups, cutName(group))
	}
	if len(leaf.Organizations) > maxGroups {
		issued.Groups = append(issued.Groups, "...")
	}
	action := fmt.Sprintf("issue a kubeconfig for %q in %q, for %s", issued.GetUser(), issued.GetGroups(), leaf.Lifetime)
	return response, callOf(ctx).noteKubeconfig(ctx, s, action, issued, generation)
}

func cutName(name string) string { return fmt.Sprintf("%.*s", maxGroupLength, name) }

// kubernetesEndpoint returns the cluster's part of a kubeconfig.
func (o Options) kubernetesEndpoint(s state.State) (*pb.GetKubernetesAccessResponse, error) {
	cluster, err := o.Resolver.Newest(s)
	if err != nil {
		return nil, err
	}
	everywhere, err := o.Resolver.Config(s, s.GetTarget().GetRevisions().GetApiserver())
	if err != nil {
		return nil, err
	}
	if cluster.APIServer.VirtualIP != everywhere.APIServer.VirtualIP {
		// The change may yet be reverted, and until it is done nobody need hold the address.
		cluster = cluster.Clone()
		cluster.APIServer.VirtualIP = ""
	}
	return &pb.GetKubernetesAccessResponse{
		Cluster: cluster.Name,
		// The applier is a controller whose apiserver works, if any does.
		Server: render.ExternalURL(cluster, desired.RenderNode(s.Node(s.GetApplier()))),
		Ca:     desired.Trusted(s, state.KubernetesCA),
	}, nil
}

// noteKubeconfig records and audits a kubeconfig, which must not leave if that fails.
func (c *call) noteKubeconfig(ctx context.Context, s state.State, action string, issued *pb.IssuedKubeconfig, generation uint32) error {
	if !s.RecordsCalls() {
		return c.note(ctx, action, "")
	}
	issued.Issuer, issued.Count, issued.IssueTime = c.caller.Name, 1, timestamppb.Now()
	_, err := c.write(ctx, &storage.Command{Action: &storage.Command_RecordKubeconfig{RecordKubeconfig: &storage.RecordKubeconfig{
		Kubeconfig: &storage.Kubeconfig{Issued: issued, Generation: generation}, Entry: c.entry(pb.AuditKind_AUDIT_KIND_READ, action, "done"),
	}}})
	return err
}

// survivors says what of a person's access to Kubernetes outlives a revocation. revoked is nil on a retry, when the record is gone.
func survivors(s state.State, name string, revoked *storage.Access, now time.Time) *pb.RevokeAccessResponse {
	response := &pb.RevokeAccessResponse{}
	if s.RecordsCalls() {
		response.KubernetesEndTime = timestamppb.New(now.Add(personalTTL))
	}
	couldIssue := revoked == nil || revoked.GetRole() == string(identity.Admin)
	for _, issued := range s.WorkingKubeconfigs(now) {
		theirs := issued.GetIssuer() == name || issued.GetUser() == name && name != render.AdminUser
		if theirs || issued.GetIssuer() == "" && couldIssue && !issued.GetIssueTime().AsTime().Before(revoked.GetCreateTime().AsTime()) {
			response.Kubeconfigs = append(response.Kubeconfigs, issued)
		}
	}
	return response
}
