package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// legacyTokensWait keeps a plan from waiting long for an apiserver that is down.
	legacyTokensWait = 5 * time.Second
	// maxNamed bounds a list of names in an answer.
	maxNamed = 100
)

func (c *clusterService) Rotate(ctx context.Context, request *pb.RotateRequest) (*pb.RotateResponse, error) {
	call, key := callOf(ctx), keys.For(request.GetSecret())
	if key.Name == "" {
		return nil, refusal.InvalidField("secret", "say which secret to rotate")
	}
	if key.AdminOnly && call.caller.Role != identity.Admin {
		return nil, refusal.Denied.Errorf("only an admin may rotate %s", key.Title)
	}
	var csr pki.Request
	renew := len(request.GetCsr()) > 0
	if renew {
		var err error
		if csr, err = parseCSR("csr", request.GetCsr()); err != nil {
			return nil, err
		}
	}

	response, err := c.startRotation(ctx, key.Name, request)
	if err == nil && request.GetValidateOnly() && key.SignsPods {
		response.Plan.Consequences = append(response.Plan.Consequences, legacyTokens(ctx)...)
	}
	if err == nil && request.GetValidateOnly() && (key.SignsKubelets || key.Material == keys.Token) {
		response.Plan.Consequences = append(response.Plan.Consequences, c.foreignTokens(ctx)...)
	}
	if err == nil && renew && !request.GetValidateOnly() {
		response.Credentials, err = c.renew(ctx, call.caller, csr)
	}
	return response, err
}

func (c *clusterService) startRotation(ctx context.Context, name string, request *pb.RotateRequest) (*pb.RotateResponse, error) {
	c.rotating.Lock()
	defer c.rotating.Unlock()
	call := callOf(ctx)
	options := plan.RotationOptions{Overlap: request.GetOverlap(), Force: request.GetForce(), Urgent: request.GetUrgent()}
	for {
		s := c.Store.State()
		rotation, err := plan.Rotate(s, c.Resolver, name, options, time.Now())
		if err == nil {
			err = c.distrustIfLeaked(ctx, s, rotation, request)
		}
		if err != nil {
			return nil, err
		}
		if request.GetValidateOnly() {
			return &pb.RotateResponse{Plan: rotation.Plan}, nil
		}
		rotation.Command.ReceiptKey = call.receiptKey(request.GetRequestId())
		id, err := call.write(ctx, rotation.Command)
		if refusal.KindOf(err) == refusal.Conflict {
			continue // The schedule came between.
		}
		if err != nil {
			return nil, err
		}
		c.Log.Info("accepted a rotation", "operation", id, "key", name, "caller", call.caller)
		return &pb.RotateResponse{Plan: rotation.Plan, Operation: applied(call, id).GetOperation()}, nil
	}
}

func legacyTokens(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, legacyTokensWait)
	defer cancel()
	names, err := callOf(ctx).term.LegacyTokens(ctx)
	switch {
	case err != nil:
		return []string{"Secrets of the type kubernetes.io/service-account-token break too, and cannot be listed now: " + err.Error()}
	case len(names) == 0:
		return nil
	}
	return []string{fmt.Sprintf("the tokens in these legacy Secrets break too, since Kubernetes never signs them again; "+
		"recreate them during the overlap (%d in all): %s",
		len(names), strings.Join(names[:min(len(names), maxNamed)], ", "))}
}

// foreignTokens names what the tool from which a cluster was adopted may have left: a token that buys any node's certificate.
func (c *clusterService) foreignTokens(ctx context.Context) []string {
	if c.Store.State().GetAdoption() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, legacyTokensWait)
	defer cancel()
	ids, err := callOf(ctx).term.ForeignTokens(ctx)
	switch {
	case err != nil:
		return []string{"bootstrap tokens that Eyewall did not make stay valid, and cannot be listed now: " + err.Error()}
	case len(ids) == 0:
		return nil
	}
	return []string{"these bootstrap tokens are not Eyewall's, so they stay valid, and may buy a node's certificate: " +
		strings.Join(ids[:min(len(ids), maxNamed)], ", ") + "; end each with `kubectl -n kube-system delete secret bootstrap-token-ID`"}
}

// currentToken returns the generation of the bootstrap token that nodes are being given.
func currentToken(s state.State) uint32 {
	return s.TargetOf(s.GetApplier()).GetKeys()[state.BootstrapToken].GetSigner()
}

func (c *clusterService) ListBootstrapTokens(
	ctx context.Context, _ *pb.ListBootstrapTokensRequest,
) (*pb.ListBootstrapTokensResponse, error) {
	survey := callOf(ctx).term.Survey()
	s := survey.State
	cluster, err := c.Resolver.Newest(s)
	if err != nil {
		return nil, err
	}
	response := &pb.ListBootstrapTokensResponse{NextRotationTime: timestamppb.New(leader.NextTokenRotation(s, cluster))}
	for _, generation := range slices.Backward(s.Generations(state.BootstrapToken)) {
		key := s.Key(state.BootstrapToken, generation)
		response.Tokens = append(response.Tokens, &pb.BootstrapToken{
			Id: string(key.GetPublic()), CreateTime: key.GetCreateTime(), Current: generation == currentToken(s), RetireTime: key.GetRetireTime(),
		})
	}
	current := string(s.Key(state.BootstrapToken, currentToken(s)).GetPublic())
	for _, node := range survey.Nodes {
		if node.Report.GetTokenId() == current || cluster.Kubelet.HostBound() {
			continue
		}
		if response.LaggingCount++; len(response.GetLaggingNodes()) < maxNamed {
			response.LaggingNodes = append(response.LaggingNodes, node.Record.GetName())
		}
	}
	return response, nil
}

func (*clusterService) ListCertificates(ctx context.Context, request *pb.ListCertificatesRequest) (*pb.ListCertificatesResponse, error) {
	survey := callOf(ctx).term.Survey()
	nodes, next := page(survey.Nodes, request, func(node health.Node) string { return node.Record.GetName() })
	response := &pb.ListCertificatesResponse{NextPageToken: next}
	for _, node := range nodes {
		if node.Connected {
			response.Certificates = append(response.Certificates, node.Report.GetCertificates()...)
		}
	}
	if request.GetPageToken() != "" {
		return response, nil
	}
	for _, name := range desired.Authorities() {
		for _, generation := range survey.State.Trust(name).GetAccepted() {
			certs, err := pki.ParseCertificates(desired.Certificates(survey.State, name, generation))
			if err != nil {
				return nil, err
			}
			response.Authorities = append(response.Authorities, &pb.Authority{
				Name: name, Generation: generation, Subject: certs[0].Subject.CommonName,
				ExpireTime: timestamppb.New(certs[0].NotAfter), Signer: generation == desired.Signer(survey.State, name),
			})
		}
	}
	return response, nil
}
