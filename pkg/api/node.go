package api

import (
	"bytes"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type nodeService struct {
	pb.UnsafeNodeServiceServer
	Options
}

// self returns the record of the node that calls.
func self(s state.State, c *call) (*storage.Node, error) {
	return s.Node(c.caller.Name), checkRecord(s, c.caller)
}

// SignCertificates signs only what the node's own bundle, as rendered here, describes.
func (n *nodeService) SignCertificates(ctx context.Context, request *pb.SignCertificatesRequest) (*pb.SignCertificatesResponse, error) {
	s := n.Store.State()
	node, err := self(s, callOf(ctx))
	if err != nil {
		return nil, err
	}
	wanted, err := n.Resolver.Bundle(s, node)
	if err != nil {
		return nil, err
	}
	spec, err := bundle.Open(wanted.Parts)
	if err != nil {
		return nil, err
	}
	response := &pb.SignCertificatesResponse{Certificates: map[string][]byte{}}
	for _, asked := range request.GetRequests() {
		path := asked.GetDescription().GetPath()
		i := slices.IndexFunc(spec.GetCertificates(), func(c *pb.Certificate) bool { return proto.Equal(c, asked.GetDescription()) })
		if i < 0 || response.Certificates[path] != nil {
			return nil, refusal.Denied.Errorf("the bundle of %s has no such certificate at %.200q", node.GetName(), path)
		}
		if response.Certificates[path], err = n.sign(s, spec.GetCertificates()[i], asked.GetCsr()); err != nil {
			return nil, err
		}
	}
	return response, nil
}

func (n *nodeService) sign(s state.State, description *pb.Certificate, csr []byte) ([]byte, error) {
	request, err := pki.ParseRequest(csr)
	if err != nil {
		return nil, refusal.Invalid.Errorf("%s: %v", description.GetPath(), err)
	}
	leaf, err := bundle.Leaf(description)
	if err != nil {
		return nil, err
	}
	ca, err := n.Resolver.Authority(s, description.GetAuthority(), description.GetGeneration())
	if err != nil {
		return nil, err
	}
	return ca.Sign(request, leaf, n.Now())
}

// RenewIdentity signs only the key that enrolled, so a certificate forged with a leaked CA cannot be traded for a real one.
func (n *nodeService) RenewIdentity(ctx context.Context, request *pb.RenewIdentityRequest) (*pb.RenewIdentityResponse, error) {
	call, s := callOf(ctx), n.Store.State()
	node, err := self(s, call)
	if err != nil {
		return nil, err
	}
	csr, err := parseCSR("csr", request.GetCsr())
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(csr.KeyHash, node.GetKeyHash()) {
		return nil, refusal.Denied.Errorf("that is not the key with which %s enrolled", node.GetName())
	}
	ca, err := n.Resolver.Authority(s, state.EyewallCA, s.TargetOf(node.GetName()).GetKeys()[state.EyewallCA].GetSigner())
	if err != nil {
		return nil, err
	}
	certificate, err := ca.Sign(csr, call.caller.Leaf(), time.Now())
	return &pb.RenewIdentityResponse{Certificate: certificate}, err
}

func (n *nodeService) Leave(ctx context.Context, _ *pb.LeaveRequest) (*pb.LeaveResponse, error) {
	call := callOf(ctx)
	_, err := call.write(ctx, &storage.Command{Action: &storage.Command_RemoveNode{RemoveNode: &storage.RemoveNode{
		Name: call.caller.Name, Id: call.caller.ID, Reason: "it left",
	}}})
	if err == nil {
		n.Log.Info("a node left", "node", call.caller.Name)
	}
	return &pb.LeaveResponse{}, err
}
