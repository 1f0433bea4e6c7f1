package api

import (
	"context"
	"strings"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type checkService struct {
	pb.UnsafeCheckServiceServer
	Options
}

func (c *checkService) CheckKubelet(ctx context.Context, _ *pb.CheckKubeletRequest) (*pb.CheckKubeletResponse, error) {
	call := callOf(ctx)
	node, err := self(c.Store.State(), call)
	if err != nil {
		return nil, err
	}
	response := &pb.CheckKubeletResponse{}
	if err := call.term.CheckKubelet(ctx, node); err != nil {
		response.Error = strings.ToValidUTF8(err.Error(), "?")
	}
	return response, nil
}
