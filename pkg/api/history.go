package api

import (
	"context"
	"maps"
	"slices"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (c *clusterService) GetHistory(_ context.Context, request *pb.GetHistoryRequest) (*pb.GetHistoryResponse, error) {
	s := c.Store.State()
	numbers, next := page(slices.Sorted(maps.Keys(s.GetRevisions())), request, numberKey)
	response := &pb.GetHistoryResponse{NextPageToken: next}
	for _, number := range numbers {
		stored := s.GetRevisions()[number]
		revision := &pb.Revision{
			Number: number, CreateTime: stored.GetCreateTime(), Actor: stored.GetActor(), Source: stored.GetSource(),
			ChangedPaths: stored.GetChangedPaths(), State: pb.OperationState_OPERATION_STATE_SUCCEEDED, Current: number == s.GetRevision(),
			Base: stored.GetBase(),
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
