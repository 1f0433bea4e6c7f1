package client

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Goal is what Wait waits for.
type Goal struct {
	Condition pb.Condition
	// Nodes is how many nodes, controllers included, must at least meet it. CONDITION_API ignores it.
	Nodes int
}

// Blockers returns what keeps a status from the goal, causes first. It returns none if the goal is met.
func (g Goal) Blockers(s *pb.Status) []*pb.Problem {
	short := g.Condition >= pb.Condition_CONDITION_CONVERGED && int(s.GetNodes().GetConverged()) < g.Nodes
	var blockers []*pb.Problem
	for _, problem := range s.GetProblems() {
		// An absent worker is a warning, until there are too few nodes without it.
		absent := problem.GetBlocks() == pb.Condition_CONDITION_UNSPECIFIED && problem.GetComponent() == "nodelet"
		if short && absent || problem.GetBlocks() != pb.Condition_CONDITION_UNSPECIFIED && problem.GetBlocks() <= g.Condition {
			blockers = append(blockers, problem)
		}
	}
	if short {
		blockers = append(blockers, &pb.Problem{Component: "nodes", Message: fmt.Sprintf("%d of %d are healthy, and %d have joined",
			s.GetNodes().GetConverged(), g.Nodes, s.GetNodes().GetEnrolled())})
	}
	return blockers
}

// Wait returns once the cluster meets a goal. It calls progress, unless that is nil, with what is in the
// way, at each change and every second. It waits out controllers that do not answer.
func (c *Client) Wait(ctx context.Context, goal Goal, progress func(blockers []*pb.Problem)) (*pb.Status, error) {
	return c.WaitWithStatus(ctx, goal, func(_ *pb.Status, blockers []*pb.Problem) {
		if progress != nil {
			progress(blockers)
		}
	})
}

// WaitWithStatus is Wait for a caller that shows more than what is in the way. The status is nil while no controller
// answers, and the one blocker then says why.
func (c *Client) WaitWithStatus(ctx context.Context, goal Goal, progress func(*pb.Status, []*pb.Problem)) (*pb.Status, error) {
	var latest, current *pb.Status
	var blockers []*pb.Problem
	err := follow(ctx, c.watchStatus, func() (bool, error) {
		response, err := c.GetStatus(ctx, &pb.GetStatusRequest{})
		if status.Code(err) == codes.Unavailable {
			current, blockers = nil, []*pb.Problem{{Component: "controlplane-d", Message: err.Error()}}
		}
		if err != nil {
			return false, err
		}
		latest = response.GetStatus()
		current, blockers = latest, goal.Blockers(latest)
		return len(blockers) == 0, nil
	}, func() {
		if progress != nil && len(blockers) > 0 {
			progress(current, blockers)
		}
	})
	return latest, err
}

// WaitOperation returns an operation once it has ended or paused, or has more than a minute of an
// overlap or a wait before it. It calls progress, unless that is nil, at each change and every second.
func (c *Client) WaitOperation(ctx context.Context, id uint32, progress func(*pb.Operation)) (*pb.Operation, error) {
	var latest *pb.Operation
	err := follow(ctx, func(ctx context.Context) (grpc.ServerStreamingClient[pb.WatchOperationResponse], error) {
		if c.conn == nil {
			return nil, errNoStreams
		}
		return c.WatchOperation(ctx, &pb.WatchOperationRequest{Id: id})
	}, func() (bool, error) {
		response, err := c.GetOperation(ctx, &pb.GetOperationRequest{Id: id})
		if err != nil {
			return false, err
		}
		latest = response.GetOperation()
		end := cmp.Or(latest.GetResumeTime(), latest.GetWaitEndTime())
		long := end != nil && time.Until(end.AsTime()) > time.Minute
		return long || latest.GetEndTime() != nil || latest.GetState() == pb.OperationState_OPERATION_STATE_PAUSED, nil
	}, func() {
		if progress != nil && latest != nil {
			progress(latest)
		}
	})
	return latest, err
}
