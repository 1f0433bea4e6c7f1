package api

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const defaultLogLines = 200

func (c *clusterService) GetLogs(ctx context.Context, request *pb.GetLogsRequest) (*pb.GetLogsResponse, error) {
	node, err := findNode(c.Store.State(), request.GetNode())
	if err != nil {
		return nil, err
	}
	if len(request.GetComponent()) > validation.DNS1123SubdomainMaxLength {
		return nil, refusal.InvalidField("component", "no component has so long a name; `ctl node describe` lists them")
	}
	lines, err := callOf(ctx).term.FetchLog(ctx, node, &pb.LogRequest{
		Component: request.GetComponent(), Lines: cmp.Or(request.GetLines(), defaultLogLines), Previous: request.GetPrevious(),
	})
	return &pb.GetLogsResponse{Lines: lines}, err
}

func (*nodeService) SendLogs(ctx context.Context, request *pb.SendLogsRequest) (*pb.SendLogsResponse, error) {
	call := callOf(ctx)
	call.term.AnswerLog(call.caller.ID, request)
	return &pb.SendLogsResponse{}, nil
}
