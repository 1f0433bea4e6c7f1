package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// strandedTimeout is what pods that have nowhere to go get to stop in. It is Kubernetes' default grace period.
	strandedTimeout = 30 * time.Second
	// censusPause spares a large cluster a list of its nodes from each drain at each look.
	censusPause = 3 * time.Second
)

// The reasons not to wait for a drain.
const (
	forced          = "`force` is set"
	hostIsDead      = "The host is neither connected nor Ready"
	podsAreStranded = "No host stays that could take its pods"
)

// drain returns nil once the host may be removed. Its removal ends a drain that is unfinished.
func (d *departure) drain(ctx context.Context) error {
	op, own, err := d.beginDrain(ctx)
	if status.Code(err) == codes.FailedPrecondition {
		return d.withoutDrain(ctx, err)
	} else if err != nil {
		return fmt.Errorf("drain it: %w", err)
	}
	obstacle, err := d.followDrain(ctx, op.GetId())
	switch {
	case ctx.Err() != nil:
		obstacle = "the run was interrupted"
	case err != nil || obstacle == "":
		return err
	case d.force:
		d.skipDrain(forced, obstacle)
		return nil
	}
	fate := fmt.Sprintf("operation %d has been left as it is", op.GetId())
	if own && d.abortDrain(context.WithoutCancel(ctx), op.GetId()) == nil {
		fate = "its cordon is being undone"
	}
	return fmt.Errorf("its drain did not finish: %s.\n\n%s stays in the cluster, and %s. Give the pods room elsewhere or relax their "+
		"disruption budget, and apply again. To remove it undrained, run `ctl node remove %[2]s`, or apply `force = true` first",
		obstacle, d.name, fate)
}

// withoutDrain follows a refusal to drain, as of a host that never returned from its reboot. Only a dead host goes on, or force.
func (d *departure) withoutDrain(ctx context.Context, refusal error) error {
	for {
		node, err := d.look(ctx)
		switch {
		case err != nil:
			return err
		case d.force:
			d.skipDrain(forced, refusal.Error())
			return nil
		case d.dead(node):
			d.skipDrain(hostIsDead, refusal.Error())
			return nil
		case d.silent.since.IsZero(), !watch.Sleep(ctx, nodePause):
			return fmt.Errorf("drain it: %w", refusal)
		}
	}
}

// beginDrain takes up a drain that is under way, such as that of a run that was killed.
func (d *departure) beginDrain(ctx context.Context) (op *pb.Operation, own bool, err error) {
	s, err := readStatus(ctx, d.client, electionTimeout)
	if err != nil {
		return nil, false, err
	}
	if i := slices.IndexFunc(s.GetOperations(), func(op *pb.Operation) bool { return op.GetSummary() == "drain "+d.name }); i >= 0 {
		if op := s.GetOperations()[i]; op.GetState() != pb.OperationState_OPERATION_STATE_REVERTING {
			return op, false, nil
		}
		waiting, cancel := context.WithDeadline(ctx, d.deadline)
		defer cancel()
		if _, err := d.client.WaitOperation(waiting, s.GetOperations()[i].GetId(), nil); err != nil {
			return nil, false, fmt.Errorf("wait for an earlier drain to be undone: %w", err)
		}
	}
	request := &pb.DrainNodeRequest{RequestId: rand.Text(), Name: d.name}
	response, err := persist(ctx, electionTimeout, func(ctx context.Context) (*pb.DrainNodeResponse, error) {
		if _, err := d.look(ctx); err != nil {
			return nil, err
		}
		return d.client.Maintenance().DrainNode(ctx, request)
	})
	return response.GetOperation(), true, err
}

// followDrain returns what blocks the drain, or "" if it is done or not worth waiting for.
func (d *departure) followDrain(ctx context.Context, id uint32) (obstacle string, err error) {
	var stranded spell
	var counted time.Time
	for nowhere := false; ; {
		response, err := persist(ctx, electionTimeout, func(ctx context.Context) (*pb.GetOperationResponse, error) {
			return d.client.GetOperation(ctx, &pb.GetOperationRequest{Id: id})
		})
		op := response.GetOperation()
		if err != nil || op.GetState() == pb.OperationState_OPERATION_STATE_SUCCEEDED {
			return "", err
		}
		node, err := d.look(ctx)
		if err == nil && d.forGood && time.Since(counted) > censusPause {
			var nodes []*pb.Node
			nodes, err = persist(ctx, electionTimeout, d.client.Nodes)
			nowhere, counted = d.nowhereToGo(node, nodes), time.Now()
		}
		if err != nil {
			return "", err
		}
		obstacle = cmp.Or(op.GetFailure().GetMessage(), "it is "+enumWord(op.GetState()))
		if op.GetWaitingFor() != "" {
			obstacle = "it waits for " + op.GetWaitingFor()
		}
		late, paused := time.Now().After(d.deadline), op.GetState() == pb.OperationState_OPERATION_STATE_PAUSED
		switch {
		case op.GetEndTime() != nil:
			return obstacle, nil
		case d.dead(node):
			d.skipDrain(hostIsDead, obstacle)
			return "", nil
		case stranded.lasted(nowhere, strandedTimeout), nowhere && (late || paused):
			d.skipDrain(podsAreStranded, obstacle)
			return "", nil
		case late, paused && d.silent.since.IsZero():
			return obstacle, nil
		}
		if !watch.Sleep(ctx, nodePause) {
			return "", ctx.Err()
		}
	}
}

// nowhereToGo reports whether no worker outlasts this run. A controller's pods may yet go to other controllers, unless only
// the last stays. A host that is away counts, since it may be back in a moment.
func (d *departure) nowhereToGo(node *pb.Node, nodes []*pb.Node) bool {
	staying := map[pb.NodeRole]int{}
	for _, other := range nodes {
		if !d.roster.move(other.GetId()).goes() {
			staying[other.GetRole()]++
		}
	}
	return staying[pb.NodeRole_NODE_ROLE_WORKER] == 0 &&
		(node.GetRole() == pb.NodeRole_NODE_ROLE_WORKER || staying[pb.NodeRole_NODE_ROLE_CONTROLLER] <= 1)
}

func (d *departure) skipDrain(why, obstacle string) {
	d.warn("Did not wait for the drain of "+d.name, why+". The drain is unfinished: "+obstacle+".")
}

func (d *departure) abortDrain(ctx context.Context, id uint32) error {
	request := &pb.ControlOperationRequest{RequestId: rand.Text(), Id: id, Control: pb.Control_CONTROL_ABORT}
	_, err := persist(ctx, electionTimeout, func(ctx context.Context) (*pb.ControlOperationResponse, error) {
		return d.client.ControlOperation(ctx, request)
	})
	return err
}
