package client_test

import (
	"context"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// recovering is a cluster that does not answer the first call, is busy at the second, and is done at the third.
type recovering struct {
	pb.ClusterServiceClient
	calls int
}

func (r *recovering) next() (done bool, err error) {
	if r.calls++; r.calls == 1 {
		return false, status.Error(codes.Unavailable, "no leader")
	}
	return r.calls > 2, nil
}

func (r *recovering) GetStatus(context.Context, *pb.GetStatusRequest, ...grpc.CallOption) (*pb.GetStatusResponse, error) {
	done, err := r.next()
	answer := &pb.Status{Leader: "c1"}
	if !done {
		answer.Problems = []*pb.Problem{{Component: "etcd", Blocks: pb.Condition_CONDITION_API}}
	}
	return &pb.GetStatusResponse{Status: answer}, err
}

func (r *recovering) GetOperation(context.Context, *pb.GetOperationRequest, ...grpc.CallOption) (*pb.GetOperationResponse, error) {
	done, err := r.next()
	answer := &pb.Operation{}
	if done {
		answer.EndTime = timestamppb.Now()
	}
	return &pb.GetOperationResponse{Operation: answer}, err
}

func TestWaitNeedsNoCallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &client.Client{ClusterServiceClient: &recovering{}}
		got, err := c.Wait(t.Context(), client.Goal{Condition: pb.Condition_CONDITION_API}, nil)
		if err != nil || got.GetLeader() != "c1" || len(got.GetProblems()) > 0 {
			t.Errorf("got %v, %v; want a status with no problem", got, err)
		}
	})
}

func TestWaitOperationNeedsNoCallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &client.Client{ClusterServiceClient: &recovering{}}
		got, err := c.WaitOperation(t.Context(), 1, nil)
		if err != nil || got.GetEndTime() == nil {
			t.Errorf("got %v, %v; want an operation that has ended", got, err)
		}
	})
}
