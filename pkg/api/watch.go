package api

import (
	"context"

	"google.golang.org/protobuf/proto"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type watchService struct {
	pb.UnsafeWatchServiceServer
	cluster *clusterService
}

func (w *watchService) WatchStatus(_ *pb.WatchStatusRequest, stream pb.WatchService_WatchStatusServer) error {
	ctx := stream.Context()
	return sendChanges(ctx, stream.Send, func() (*pb.WatchStatusResponse, bool, error) {
		response, err := w.cluster.GetStatus(ctx, &pb.GetStatusRequest{})
		return &pb.WatchStatusResponse{Status: response.GetStatus()}, false, err
	})
}

func (c *clusterService) WatchOperation(request *pb.WatchOperationRequest, stream pb.ClusterService_WatchOperationServer) error {
	ctx := stream.Context()
	return sendChanges(ctx, stream.Send, func() (*pb.WatchOperationResponse, bool, error) {
		response, err := c.GetOperation(ctx, &pb.GetOperationRequest{Id: request.GetId()})
		return &pb.WatchOperationResponse{Operation: response.GetOperation()}, response.GetOperation().GetEndTime() != nil, err
	})
}

// sendChanges sends what read returns whenever it differs from the message before.
func sendChanges[M proto.Message](ctx context.Context, send func(M) error, read func() (message M, last bool, err error)) error {
	call := callOf(ctx)
	var sent M
	return call.term.Follow(ctx, func() (bool, error) {
		// A caller that was revoked is cut off even while nothing changes.
		if err := checkRecord(call.term.Store.State(), call.caller); err != nil {
			return false, err
		}
		message, last, err := read()
		if err != nil || proto.Equal(message, sent) {
			return false, err
		}
		sent = message
		return last, send(message)
	})
}
