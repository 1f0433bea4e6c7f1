package api

import (
	"bytes"
	"context"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type durableService struct {
	pb.UnsafeDurableServiceServer
	Options
}

func (d *durableService) GetSuccession(context.Context, *pb.GetSuccessionRequest) (*pb.GetSuccessionResponse, error) {
	s := d.Store.State()
	if !s.Exists() {
		return nil, refusal.Unavailable.Errorf("this controller has not yet received the cluster's state")
	}
	newest := s.Key(state.EyewallCA, desired.Newest(s, state.EyewallCA))
	return &pb.GetSuccessionResponse{Ca: desired.Trusted(s, state.EyewallCA), CrossCertificates: desired.Succession(newest)}, nil
}

func (d *durableService) Reissue(_ context.Context, request *pb.ReissueRequest) (*pb.ReissueResponse, error) {
	// One state serves the check and the signature, so a CA that is made after a leak signs no key from before it.
	s := d.Store.State()
	who, csr, err := durableHolder(s, request)
	if err != nil {
		return nil, err
	}
	certificate, err := d.Resolver.SignIdentity(s, who, csr, time.Now())
	return &pb.ReissueResponse{Certificate: certificate, Ca: desired.Trusted(s, state.EyewallCA)}, err
}

// durableHolder returns whose live durable key has signed a request. A stranger does not learn which names exist.
func durableHolder(s state.State, request *pb.ReissueRequest) (identity.Identity, pki.Request, error) {
	csr, err := pki.ParseRequest(request.GetCsr())
	if err != nil {
		return identity.Identity{}, csr, refusal.Unauthenticated.Errorf("csr: %v", err)
	}
	record := s.GetAccess()[request.GetName()]
	if !bytes.Equal(record.GetDurableKeyHash(), csr.KeyHash) {
		return identity.Identity{}, csr, refusal.Unauthenticated.Errorf("the cluster has no durable credentials with that name and key, "+
			"so they were revoked, ended after a compromise, or issued after the backup that it was restored from; %s", newAccess)
	}
	who := identity.Identity{Role: identity.Role(record.GetRole()), Name: record.GetName(), ID: record.GetId()}
	return who, csr, checkRecord(s, who)
}
