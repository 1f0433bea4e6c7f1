package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/version"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type peerService struct {
	pb.UnsafePeerServiceServer
	Options
}

func (p *peerService) Probe(_ context.Context, request *pb.ProbeRequest) (*pb.ProbeResponse, error) {
	s := p.Store.State()
	response := &pb.ProbeResponse{
		Serial: s.GetSerial(), Lineage: s.GetLineage(), Custody: p.Monitor.Custody.Get(),
		Version: version.String(), Format: format.Newest, Renderer: release.Newest,
	}
	response.DiskFault, _ = p.Store.DiskFault()
	response.DiskStalled = p.Store.DiskStalled()
	if p.Terms.Get() != nil {
		response.LeadingTerm = p.Store.Term()
	}
	if request.GetHash() {
		data, err := s.Marshal()
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256(data)
		response.Hash = sum[:]
	}
	return response, nil
}

// SignAdmin gives a controller nothing new: it holds the CA's key itself.
func (p *peerService) SignAdmin(ctx context.Context, request *pb.SignAdminRequest) (*pb.SignAdminResponse, error) {
	if err := p.refuseLeaving(ctx); err != nil {
		return nil, err
	}
	csr, err := parseCSR("csr", request.GetCsr())
	if err != nil {
		return nil, err
	}
	s := p.Store.State()
	if err := cmp.Or(checkCaller(ctx, s, callOf(ctx).caller), checkSoundCA(s)); err != nil {
		return nil, err
	}
	p.Log.Info("issuing admin credentials", "caller", callOf(ctx).caller)
	certificate, err := p.Resolver.SignIdentity(s, desired.Admin(s), csr, time.Now())
	return &pb.SignAdminResponse{Certificate: certificate, Servers: s.Servers(), Ca: desired.Trusted(s, state.EyewallCA)}, err
}

func (p *peerService) GetSealingKeys(ctx context.Context, _ *pb.GetSealingKeysRequest) (*pb.GetSealingKeysResponse, error) {
	if err := p.refuseLeaving(ctx); err != nil {
		return nil, err
	}
	return &pb.GetSealingKeysResponse{Keys: p.Resolver.SealingKeys().Export(), Lineage: p.Store.State().GetLineage()}, nil
}

func (p *peerService) ShareSealingKeys(ctx context.Context, _ *pb.ShareSealingKeysRequest) (*pb.ShareSealingKeysResponse, error) {
	if err := p.refuseLeaving(ctx); err != nil {
		return nil, err
	}
	return &pb.ShareSealingKeysResponse{Keys: p.Resolver.SealingKeys().Export()}, nil
}

// refuseLeaving keeps what replaces a controller's keys from that controller, once its removal has begun.
func (p *peerService) refuseLeaving(ctx context.Context) error {
	if caller := callOf(ctx).caller; state.Leaving(p.Store.State().Node(caller.Name)) {
		return refusal.Denied.Errorf("%s is being removed", caller.Name)
	}
	return nil
}
