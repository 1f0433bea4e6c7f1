package client_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// reverting undoes every change, with a log that quotes what it was given.
type reverting struct {
	pb.ClusterServiceClient
	log []string
}

func (reverting) ApplyChange(context.Context, *pb.ApplyChangeRequest, ...grpc.CallOption) (*pb.ApplyChangeResponse, error) {
	return &pb.ApplyChangeResponse{Operation: &pb.Operation{Id: 2}}, nil
}

func (r reverting) GetOperation(context.Context, *pb.GetOperationRequest, ...grpc.CallOption) (*pb.GetOperationResponse, error) {
	return &pb.GetOperationResponse{Operation: &pb.Operation{
		Id: 2, State: pb.OperationState_OPERATION_STATE_REVERTED, EndTime: timestamppb.Now(),
		Failure: &pb.Failure{Message: "kube-apiserver on c1 keeps exiting", Log: r.log},
	}}, nil
}

func TestARevertedChangeQuotesItsCauseWithoutSecrets(t *testing.T) {
	cluster, err := config.Load([]byte("name: lab\nkubernetesVersion: v1.34.1\napiServer: {extraEnv: {KEY: hunter2-env}}\n"), config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	c := &client.Client{ClusterServiceClient: reverting{log: []string{"unknown flag: --bad", "KEY=hunter2-env --a-token=hunter2"}}}
	_, err = c.ApplyConfig(t.Context(), client.ConfigChange{Cluster: cluster}, nil)
	failed, ok := errors.AsType[*client.OperationError](err)
	if !ok || failed.Operation.GetId() != 2 {
		t.Fatalf("got %v, want the operation", err)
	}
	const want = "the change failed and was rolled back: kube-apiserver on c1 keeps exiting\n    | unknown flag: --bad\n"
	if !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %q", err)
	}
}
