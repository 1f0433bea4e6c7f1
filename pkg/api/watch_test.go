package api_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestWatchStatusSendsOnlyWhatHasChanged(t *testing.T) {
	c := start(t)
	// The leader's first steps of the bring-up are changes too.
	steps := testca.Must(c.admin.WatchOperation(c.ctx, &pb.WatchOperationRequest{Id: 1}))
	for waiting := ""; waiting == ""; {
		waiting = testca.Must(steps.Recv()).GetOperation().GetWaitingFor()
	}
	stream := testca.Must(pb.NewWatchServiceClient(c.as(layout.AdminFile)).WatchStatus(c.ctx, &pb.WatchStatusRequest{}))
	for want := uint32(1); want <= 2; want++ {
		if got := testca.Must(stream.Recv()).GetStatus(); got.GetNodes().GetEnrolled() != want {
			t.Fatalf("message %d is %v", want, got)
		}
		// A write that the status does not show comes first.
		c.token()
		c.join([]string{"w1", "w2"}[want-1])
	}
}

// counting counts the calls that a wait makes.
type counting struct {
	pb.ClusterServiceClient
	calls atomic.Int32
}

func (c *counting) GetStatus(ctx context.Context, in *pb.GetStatusRequest, options ...grpc.CallOption) (*pb.GetStatusResponse, error) {
	c.calls.Add(1)
	return c.ClusterServiceClient.GetStatus(ctx, in, options...)
}

func (c *counting) GetOperation(ctx context.Context, in *pb.GetOperationRequest, o ...grpc.CallOption) (*pb.GetOperationResponse, error) {
	c.calls.Add(1)
	return c.ClusterServiceClient.GetOperation(ctx, in, o...)
}

// With no nodelet, the cluster never turns ready and its first operation never ends.
func TestAWaitMakesNoCallsWhileNothingChanges(t *testing.T) {
	c := start(t)
	counter := &counting{ClusterServiceClient: c.admin.ClusterServiceClient}
	c.admin.ClusterServiceClient = counter
	for name, wait := range map[string]func(context.Context) error{
		"Wait": func(ctx context.Context) error {
			_, err := c.admin.Wait(ctx, client.Goal{Condition: pb.Condition_CONDITION_READY}, nil)
			return err
		},
		"WaitOperation": func(ctx context.Context) error {
			_, err := c.admin.WaitOperation(ctx, 1, nil)
			return err
		},
	} {
		ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
		err := wait(ctx)
		cancel()
		// One comes before the stream, one with its first message, and one may come as the deadline ends it.
		if calls := counter.calls.Swap(0); !errors.Is(err, context.DeadlineExceeded) || calls > 3 {
			t.Errorf("%s made %d calls and ended with %v", name, calls, err)
		}
	}
}

func TestAWaitHearsOfAChangeAtOnce(t *testing.T) {
	c := start(t)
	// Far less than the time after which a silent stream is replaced.
	ctx, cancel := context.WithTimeout(c.ctx, 8*time.Second)
	defer cancel()
	shown := 0
	latest, _ := c.admin.Wait(ctx, client.Goal{Condition: pb.Condition_CONDITION_READY, Nodes: 2}, func(blockers []*pb.Problem) {
		if shown++; shown == 3 {
			c.join("w1")
		}
		if blockers[len(blockers)-1].GetMessage() == "0 of 2 are healthy, and 2 have joined" {
			cancel()
		}
	})
	if latest.GetNodes().GetEnrolled() != 2 {
		t.Errorf("the wait last saw %v", latest)
	}
}
