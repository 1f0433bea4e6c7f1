package api

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// note adds to the audit log. Nothing that the note describes should happen if it fails.
func (c *call) note(ctx context.Context, action, outcome string) error {
	_, err := c.write(ctx, &storage.Command{Audit: action, Action: &storage.Command_Note{Note: &storage.Note{Outcome: outcome}}})
	return err
}

// noteRefusal records only the kind of refusal. Its message may quote what the caller sent.
func (c *call) noteRefusal(ctx context.Context, err error) {
	// The client repeats these, and the write may have happened.
	if code := status.Code(rpc.Status(err)); code != codes.Unavailable && code != codes.Canceled && code != codes.DeadlineExceeded {
		_ = c.note(ctx, path.Base(c.method), "refused: "+code.String())
	}
}

func (c *clusterService) GetAudit(context.Context, *pb.GetAuditRequest) (*pb.GetAuditResponse, error) {
	return &pb.GetAuditResponse{Entries: c.Store.State().GetAudit()}, nil
}

func (c *clusterService) GetHistory(context.Context, *pb.GetHistoryRequest) (*pb.GetHistoryResponse, error) {
	s := c.Store.State()
	response := &pb.GetHistoryResponse{}
	for _, number := range slices.Sorted(maps.Keys(s.GetRevisions())) {
		stored := s.GetRevisions()[number]
		revision := &pb.Revision{
			Number: number, CreateTime: stored.GetCreateTime(), Actor: stored.GetActor(), Source: stored.GetSource(),
			ChangedPaths: stored.GetChangedPaths(), State: pb.OperationState_OPERATION_STATE_SUCCEEDED, Current: number == s.GetRevision(),
		}
		for _, op := range s.GetOperations() {
			if op.GetRevision() == number {
				revision.State, revision.Failure = op.GetState(), op.GetFailure()
			}
		}
		response.Revisions = append(response.Revisions, revision)
	}
	return response, nil
}

func (*clusterService) ListOperations(ctx context.Context, _ *pb.ListOperationsRequest) (*pb.ListOperationsResponse, error) {
	survey := callOf(ctx).term.Survey()
	response := &pb.ListOperationsResponse{}
	for _, op := range survey.State.GetOperations() {
		response.Operations = append(response.Operations, survey.Operation(op))
	}
	return response, nil
}

func (c *clusterService) ControlOperation(ctx context.Context, request *pb.ControlOperationRequest) (*pb.ControlOperationResponse, error) {
	call := callOf(ctx)
	_, err := call.write(ctx, &storage.Command{
		ReceiptKey: call.receiptKey(request.GetRequestId()),
		Audit:      fmt.Sprintf("%s operation %d", strings.ToLower(strings.TrimPrefix(request.GetControl().String(), "CONTROL_")), request.GetId()),
		Action:     &storage.Command_ControlOperation{ControlOperation: &storage.ControlOperation{Id: request.GetId(), Control: request.GetControl()}},
	})
	if err != nil {
		return nil, err
	}
	response, err := c.GetOperation(ctx, &pb.GetOperationRequest{Id: request.GetId()})
	return &pb.ControlOperationResponse{Operation: response.GetOperation()}, err
}
