package api

import (
	"context"
	"maps"
	"path"
	"slices"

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

func (c *clusterService) GetAudit(_ context.Context, request *pb.GetAuditRequest) (*pb.GetAuditResponse, error) {
	entries, next := page(c.Store.State().GetAudit(), request, func(entry *pb.AuditEntry) string { return numberKey(entry.GetSequence()) })
	return &pb.GetAuditResponse{Entries: entries, NextPageToken: next}, nil
}

func (c *clusterService) GetHistory(_ context.Context, request *pb.GetHistoryRequest) (*pb.GetHistoryResponse, error) {
	s := c.Store.State()
	numbers, next := page(slices.Sorted(maps.Keys(s.GetRevisions())), request, numberKey)
	response := &pb.GetHistoryResponse{NextPageToken: next}
	for _, number := range numbers {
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
