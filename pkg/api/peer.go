package api

import (
	"context"

	"github.com/eyewall-k8s/eyewall/pkg/version"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type peerService struct {
	pb.UnsafePeerServiceServer
	Options
}

func (p *peerService) Probe(context.Context, *pb.ProbeRequest) (*pb.ProbeResponse, error) {
	return &pb.ProbeResponse{Serial: p.Store.State().GetSerial(), Version: version.String()}, nil
}

func (p *peerService) GetSealingKeys(context.Context, *pb.GetSealingKeysRequest) (*pb.GetSealingKeysResponse, error) {
	return &pb.GetSealingKeysResponse{Keys: p.Resolver.SealingKeys().Export()}, nil
}
