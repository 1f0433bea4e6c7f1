package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// watchInterval catches what changes with no write, such as what an operation waits for.
const watchInterval = 250 * time.Millisecond

func (*clusterService) GetOperation(ctx context.Context, request *pb.GetOperationRequest) (*pb.GetOperationResponse, error) {
	survey := callOf(ctx).term.Survey()
	op := survey.State.Operation(request.GetId())
	if op == nil {
		return nil, refusal.NotFound.Errorf("there is no operation %d; `ctl status` shows those under way", request.GetId())
	}
	return &pb.GetOperationResponse{Operation: survey.Operation(op)}, nil
}

func (c *clusterService) WatchOperation(request *pb.WatchOperationRequest, stream pb.ClusterService_WatchOperationServer) error {
	ctx := stream.Context()
	call := callOf(ctx)
	var sent *pb.Operation
	for {
		s, written := c.Store.Watch()
		if err := checkRecord(s, call.caller); err != nil {
			return err
		}
		response, err := c.GetOperation(ctx, &pb.GetOperationRequest{Id: request.GetId()})
		if err == nil && !proto.Equal(response.GetOperation(), sent) {
			sent = response.GetOperation()
			err = stream.Send(&pb.WatchOperationResponse{Operation: sent})
		}
		if err != nil || sent.GetEndTime() != nil {
			return err
		}
		select {
		case <-written:
		case <-time.After(watchInterval):
		case <-call.term.Done():
			return refusal.Unavailable.Errorf("this controller no longer leads")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (*clusterService) ListOperations(ctx context.Context, request *pb.ListOperationsRequest) (*pb.ListOperationsResponse, error) {
	survey := callOf(ctx).term.Survey()
	byID := slices.SortedFunc(slices.Values(survey.State.GetOperations()),
		func(a, b *storage.Operation) int { return cmp.Compare(a.GetId(), b.GetId()) })
	operations, next := page(byID, request, func(op *storage.Operation) string { return numberKey(op.GetId()) })
	response := &pb.ListOperationsResponse{NextPageToken: next}
	for _, op := range operations {
		response.Operations = append(response.Operations, survey.Operation(op))
	}
	return response, nil
}

func (c *clusterService) ControlOperation(ctx context.Context, request *pb.ControlOperationRequest) (*pb.ControlOperationResponse, error) {
	call := callOf(ctx)
	_, err := call.write(ctx, &storage.Command{
		ReceiptKey: call.receiptKey(request.GetRequestId()),
		Audit: fmt.Sprintf("%s operation %d", strings.ToLower(strings.TrimPrefix(request.GetControl().String(), "CONTROL_")),
			request.GetId()),
		Action: &storage.Command_ControlOperation{
			ControlOperation: &storage.ControlOperation{Id: request.GetId(), Control: request.GetControl()},
		},
	})
	if err != nil {
		return nil, err
	}
	response, err := c.GetOperation(ctx, &pb.GetOperationRequest{Id: request.GetId()})
	return &pb.ControlOperationResponse{Operation: response.GetOperation()}, err
}
