package api

import (
	"context"
	"slices"
	"sync"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/version"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const maxPage = 500

type clusterService struct {
	pb.UnsafeClusterServiceServer
	Options
	// changing is held from a change's plan to its revision, so that none builds on a stale config
	// and none's half-uploaded blobs are pruned by another.
	changing sync.Mutex
	removing sync.Mutex
	rotating sync.Mutex
}

func (*clusterService) GetVersion(context.Context, *pb.GetVersionRequest) (*pb.GetVersionResponse, error) {
	return &pb.GetVersionResponse{Version: version.String()}, nil
}

func (c *clusterService) GetStatus(ctx context.Context, _ *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	term, controllers := callOf(ctx).term, c.Monitor.Controllers()
	if term == nil {
		status, err := health.Stale(c.Store.State(), c.Resolver, controllers)
		return &pb.GetStatusResponse{Status: status}, err
	}
	status, err := term.Survey().Status(term.Name, controllers, term.Warnings()...)
	return &pb.GetStatusResponse{Status: status}, err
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
	return &pb.GetNodeResponse{Node: survey.Show(survey.Node(request.GetName()))}, nil
}

func (*clusterService) GetOperation(ctx context.Context, request *pb.GetOperationRequest) (*pb.GetOperationResponse, error) {
	survey := callOf(ctx).term.Survey()
	op := survey.State.Operation(request.GetId())
	if op == nil {
		return nil, refusal.NotFound.Errorf("there is no operation %d; `ctl status` shows those under way", request.GetId())
	}
	return &pb.GetOperationResponse{Operation: survey.Operation(op)}, nil
}

type pageRequest interface {
	GetPageSize() uint32
	GetPageToken() string
}

// page cuts one page from items, which are sorted by key. The token is the last key given out, so
// an item that stays is listed once, whatever else comes and goes.
func page[T any](items []T, request pageRequest, key func(T) string) (rest []T, next string) {
	start := slices.IndexFunc(items, func(item T) bool { return key(item) > request.GetPageToken() })
	if start < 0 {
		return nil, ""
	}
	size := int(request.GetPageSize())
	if size == 0 || size > maxPage {
		size = maxPage
	}
	if items = items[start:]; len(items) <= size {
		return items, ""
	}
	return items[:size], key(items[size-1])
}
