package api

import (
	"context"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// healthService is gRPC's standard one. A controller serves while it knows of a leader.
type healthService struct {
	grpc_health_v1.UnimplementedHealthServer
	Options
}

func (h *healthService) Check(_ context.Context, request *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	if name, known := request.GetService(), pb.ClusterService_ServiceDesc.ServiceName; name != "" && name != known {
		return nil, refusal.NotFound.Errorf("name no service, or %s", known)
	}
	if !h.HasLeader() {
		return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}, nil
	}
	return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_SERVING}, nil
}
