package provider

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// silenceTimeout is how long a host must seem dead. A new leader has heard from no host, and from no Node.
	silenceTimeout = 15 * time.Second
	// quorumTimeout lets the controllers settle after a removal, and lets a dead one be removed first.
	quorumTimeout = time.Minute
	// removalTimeout is what `ctl node remove` allows.
	removalTimeout = 5 * time.Minute
)

var (
	errGone           = errors.New("the host is not in the cluster")
	errLastController = errors.New("it is the last controller, and the cluster would be lost with its machine. " +
		"Join another controller first; replacements of other controllers may already have done so. Then apply again")
)

// departure drains and removes one enrolment.
type departure struct {
	client   *client.Client
	roster   *roster
	name, id string
	// forGood is false when the resource is being replaced.
	forGood, force bool
	// deadline ends the waiting and the drain. A removal that has begun gets time of its own.
	deadline time.Time
	warn     func(summary, detail string)

	// silent is since when the host has seemed dead.
	silent spell
}

// spell is since when something has held without a break.
type spell struct{ since time.Time }

// lasted notes whether it holds now, and reports whether it has for as long as limit.
func (s *spell) lasted(holds bool, limit time.Duration) bool {
	if !holds {
		s.since = time.Time{}
	} else if s.since.IsZero() {
		s.since = time.Now()
	}
	return holds && time.Since(s.since) >= limit
}

func (d *departure) run(ctx context.Context) (err error) {
	if !d.roster.leave(d.id) {
		return errors.New("this run has just given the same host to another eyewall_node, and the next would remove it. " +
			"With create_before_destroy, a new machine cannot join under the old one's name, so give it another. " +
			"If the resource was only renamed, drop the old one with `tofu state rm`, and use a `moved` block next time")
	}
	defer func() { d.roster.finish(d.id, err == nil) }()
	node, err := d.look(ctx)
	if err == nil && node.GetRole() == pb.NodeRole_NODE_ROLE_CONTROLLER {
		err = d.retireController(ctx)
	} else if err == nil {
		err = d.retire(ctx)
	}
	switch {
	case errors.Is(err, errGone):
	case errors.Is(err, errLastController) && (d.forGood || d.force):
		if err := d.outstayOthers(ctx); err != nil {
			return err
		}
		d.warn("Forgot "+d.name+", the last controller", "A cluster cannot remove its last controller. It runs for as long as that machine "+
			"does, and the disk holds every key of the cluster.")
	case unanswered(err) && d.force:
		d.warn("Forgot "+d.name+" without removing it", "If the cluster comes back, run `ctl node remove "+d.name+"`.\n\n"+err.Error())
	case unanswered(err):
		return fmt.Errorf("%w.\n\nIf the cluster is gone for good, drop this resource with `tofu state rm`. So that controllers "+
			"outlast it next time, let it depend on their machines, as through eyewall_cluster", err)
	default:
		return err
	}
	return nil
}

// look returns errGone once the name is free or another host's.
func (d *departure) look(ctx context.Context) (*pb.Node, error) {
	node, err := findNode(ctx, d.client, d.name)
	if err == nil && node.GetId() != d.id {
		return nil, errGone
	}
	return node, err
}

// dead reports whether both Eyewall and Kubernetes have lost the host. A kubelet outlives its nodelet.
func (d *departure) dead(node *pb.Node) bool {
	return d.silent.lasted(!node.GetConnected() && !node.GetReady(), silenceTimeout)
}

func (d *departure) retire(ctx context.Context) error {
	if err := d.awaitCalm(ctx); err != nil {
		return err
	}
	if err := d.drain(ctx); err != nil {
		return err
	}
	return d.remove(ctx)
}

// retireController gives up its turn while quorum needs it, since the controller that is down may be waiting for a turn too.
func (d *departure) retireController(ctx context.Context) error {
	var refused spell
	for before := 0; ; {
		controllers, err := d.takeTurn(ctx)
		if status.Code(err) != codes.FailedPrecondition {
			return err
		}
		if refused.lasted(controllers == before, quorumTimeout) || time.Now().After(d.deadline) || !watch.Sleep(ctx, 2*nodePause) {
			return err
		}
		before = controllers
	}
}

// takeTurn also returns how many controllers it found.
func (d *departure) takeTurn(ctx context.Context) (int, error) {
	release, err := d.roster.takeTurn(ctx, d.client.Cluster)
	if err != nil {
		return 0, err
	}
	defer release()
	if _, err := d.look(ctx); err != nil {
		return 0, err
	}
	s, err := readStatus(ctx, d.client, electionTimeout)
	if err != nil {
		return 0, err
	}
	controllers := len(s.GetControllers())
	if controllers == 1 {
		return controllers, errLastController
	}
	if err := d.awaitCalm(ctx); err != nil {
		return controllers, err
	}
	// A controller that may not go is not drained either.
	if _, err := persist(ctx, electionTimeout, func(ctx context.Context) (*pb.RemoveNodeResponse, error) {
		return d.client.RemoveNode(ctx, &pb.RemoveNodeRequest{Name: d.name, ValidateOnly: true})
	}); err != nil {
		return controllers, err
	}
	return controllers, d.retire(ctx)
}

// awaitCalm waits out operations that restart things. A dead host does not, since it may be what holds them up.
func (d *departure) awaitCalm(ctx context.Context) error {
	for {
		node, err := d.look(ctx)
		if err != nil {
			return err
		}
		s, err := readStatus(ctx, d.client, electionTimeout)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(s.GetOperations(), disturbs)
		if d.dead(node) || i < 0 {
			return nil
		}
		if op := s.GetOperations()[i]; time.Now().After(d.deadline) || !watch.Sleep(ctx, nodePause) {
			return fmt.Errorf("operation %d (%s) is still running, so nothing was changed; wait with `ctl operation watch %[1]d`, and apply again",
				op.GetId(), op.GetSummary())
		}
	}
}

// disturbs leaves out a bring-up, so that a cluster that never came up can be destroyed.
func disturbs(op *pb.Operation) bool {
	moving := op.GetState() == pb.OperationState_OPERATION_STATE_RUNNING || op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING
	return moving && !slices.Contains([]string{"bring-up", "drain", "uncordon"}, op.GetKind())
}

// remove checks before each try that the name is still this host's.
func (d *departure) remove(ctx context.Context) error {
	request := &pb.RemoveNodeRequest{RequestId: rand.Text(), Name: d.name}
	for deadline := time.Now().Add(removalTimeout); ; {
		if _, err := d.look(ctx); err != nil {
			return err
		}
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		_, err := d.client.RemoveNode(attempt, request)
		cancel()
		if status.Code(err) == codes.NotFound {
			return errGone
		} else if !unanswered(err) {
			return err
		}
		if time.Now().After(deadline) || !watch.Sleep(ctx, nodePause) {
			return errors.New("stopped waiting for the removal. If it has begun it goes on, and `ctl status` shows it; apply again afterwards")
		}
	}
}

// outstayOthers keeps the last controller's machine until the hosts that are leaving have no more need of it. One that stays shows
// that the cluster is not being destroyed: its controllers were only renamed, say.
func (d *departure) outstayOthers(ctx context.Context) error {
	var stayed spell
	for {
		nodes, _ := persist(ctx, electionTimeout, d.client.Nodes)
		nodes = slices.DeleteFunc(nodes, func(node *pb.Node) bool { return node.GetId() == d.id })
		going := slices.ContainsFunc(nodes, func(node *pb.Node) bool { return d.roster.move(node.GetId()) == leaving })
		stays := slices.IndexFunc(nodes, (*pb.Node).GetConnected)
		switch {
		case !going && (stays < 0 || d.force):
			return nil
		case stayed.lasted(!going, silenceTimeout):
			return fmt.Errorf("it is the last controller, and %s still needs it: the cluster would be lost with its machine. Keep it until "+
				"another controller has joined. To destroy the cluster, destroy its other hosts first, or apply `force = true`",
				nodes[stays].GetName())
		case !watch.Sleep(ctx, nodePause):
			return ctx.Err()
		}
	}
}
