package nodelet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/kube"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/uplink"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// leaveStep bounds each call after the drain. It covers an election.
const leaveStep = 5 * time.Second

// LeaveOptions are the settings of Leave.
type LeaveOptions struct {
	Host
	DrainTimeout time.Duration
	// Force leaves even if the drain does not finish.
	Force    bool
	Progress func(step string)
}

// Leave drains a worker, deletes its Node, removes it from the cluster and stops its kubelet. It is safe to repeat.
func Leave(ctx context.Context, options LeaveOptions) error {
	if err := leave(ctx, options); err != nil {
		return err
	}
	// A running nodelet learns of the removal, and stops the kubelet itself.
	if _, err := StopKubelet(ctx, options.Host); !errors.Is(err, errRunning) {
		return err
	}
	return nil
}

func leave(ctx context.Context, options LeaveOptions) error {
	credentials, self, err := options.credentials()
	if err != nil || options.removed() != "" {
		return err
	}
	held, err := options.readCache(self.ID)
	if err != nil && !errors.Is(err, errDamagedCache) {
		return err
	}
	if _, err := os.Stat(options.enrolmentPath()); err == nil || held.spec.GetRequirements().GetController() {
		return fmt.Errorf("%s is a controller; only a worker can leave. Use `ctl node remove`", self.Name)
	}

	if options.canGoBack(self.ID) {
		if !options.runsOldKubelet() {
			return fmt.Errorf("%s is half adopted, and would be left with no kubelet; let `ctl adopt` end, or run `ctl operation abort` first",
				self.Name)
		}
		options.Progress("the host is still " + options.markedTool() + "'s, so its Node and its pods stay")
	} else if _, err := options.askAgent(ctx); err != nil {
		options.Progress("nodelet is not running, so the kubelet may not be able to stop the pods; leaving without a drain")
	} else if err := options.retireNode(ctx, self.Name, held.spec); err != nil {
		if !options.Force {
			return fmt.Errorf("%w; the node stays in the cluster and may be cordoned. Try again, or add --force", err)
		}
		options.Progress("leaving anyway: " + err.Error())
	}

	config, err := credentials.ClientTLS()
	if err != nil {
		return err
	}
	conn := rpc.NewConn(uplink.KnownServers(credentials, held.spec), config, leaveStep)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*leaveStep)
	defer cancel()
	if _, err := pb.NewNodeServiceClient(conn).Leave(ctx, &pb.LeaveRequest{}); err != nil && !rpc.IsRemoved(err) {
		return fmt.Errorf("remove %s from the cluster: %w", self.Name, err)
	}
	return options.markRemoved("the node " + self.Name + " left the cluster")
}

// retireNode uses the kubelet's own credentials, so it works while no controlplane-d does.
func (o LeaveOptions) retireNode(ctx context.Context, name string, spec *pb.Spec) error {
	draining, cancel := context.WithTimeout(ctx, o.DrainTimeout)
	defer cancel()
	err := kube.Drain(draining, o.Root, name, o.Progress)
	if errors.Is(err, kube.ErrNoKubelet) {
		return nil
	}
	// A kubelet that is bound to its host may not delete its Node. The applier does, once the node has been removed.
	if err != nil && !o.Force || spec.GetKubelet().GetBootstrapCertificate() != "" {
		return err
	}
	deleting, cancel := context.WithTimeout(ctx, leaveStep)
	defer cancel()
	return errors.Join(err, kube.DeleteNode(deleting, o.Root, name))
}
