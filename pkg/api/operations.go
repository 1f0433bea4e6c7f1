package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (*clusterService) GetOperation(ctx context.Context, request *pb.GetOperationRequest) (*pb.GetOperationResponse, error) {
	survey := callOf(ctx).term.Survey()
	op := survey.State.Operation(request.GetId())
	if op == nil {
		return nil, refusal.NotFound.Errorf("there is no operation %d; `ctl status` shows those under way", request.GetId())
	}
	return &pb.GetOperationResponse{Operation: survey.Operation(op)}, nil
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
