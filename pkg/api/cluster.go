package api

import (
	"context"
	"slices"
	"sync"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/version"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type clusterService struct {
	pb.UnsafeClusterServiceServer
	Options
	// changing is held from a change's plan to its revision, so that none builds on a stale config
	// and none's half-uploaded blobs are pruned by another.
	changing sync.Mutex
	removing sync.Mutex
	rotating sync.Mutex
	// planning is apart from changing, so that viewers cannot hold up a change.
	planning turns
	witness  *witness
}

func (*clusterService) GetVersion(context.Context, *pb.GetVersionRequest) (*pb.GetVersionResponse, error) {
	return &pb.GetVersionResponse{Version: version.String()}, nil
}

func (c *clusterService) GetStatus(ctx context.Context, _ *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	term := callOf(ctx).term
	if term == nil {
		status, err := health.Stale(c.Store.State(), c.Resolver, c.Monitor.Controllers())
		return &pb.GetStatusResponse{Status: status}, err
	}
	status, err := c.statusOf(term, term.Survey())
	return &pb.GetStatusResponse{Status: status}, err
}

func (c *clusterService) statusOf(term *leader.Term, survey *health.Survey) (*pb.Status, error) {
	return survey.Status(term.Name, c.Monitor.Controllers(),
		slices.Concat(term.Warnings(), term.RebootAdvice(survey), c.upgradeNotice(survey.State))...)
}

func (*clusterService) ListNodes(ctx context.Context, request *pb.ListNodesRequest) (*pb.ListNodesResponse, error) {
	survey := callOf(ctx).term.Survey()
	nodes, next := page(survey.Nodes, request, func(node health.Node) string { return node.Record.GetName() })
	response := &pb.ListNodesResponse{NextPageToken: next}
	for _, node := range nodes {
		response.Nodes = append(response.Nodes, survey.Show(&node))
	}
	return response, nil
}

func (*clusterService) GetNode(ctx context.Context, request *pb.GetNodeRequest) (*pb.GetNodeResponse, error) {
	survey := callOf(ctx).term.Survey()
	if _, err := findNode(survey.State, request.GetName()); err != nil {
		return nil, err
	}
	return &pb.GetNodeResponse{Node: survey.Show(survey.Node(nodeName(request.GetName())))}, nil
}
