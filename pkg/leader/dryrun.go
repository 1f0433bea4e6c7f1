package leader

import (
	"context"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// dryRunTimeout is enough for some hundreds of objects, and is the most that a webhook which hangs can delay a change.
const dryRunTimeout = 20 * time.Second

// DryRun tries the objects that are new or changed in after on the applier's apiserver. It does not wait for one that is known to be down.
func (t *Term) DryRun(ctx context.Context, s state.State, before, after []*pb.Addon) *pb.DryRun {
	applier := s.Node(s.GetApplier())
	if report := t.sessions.observation(applier.GetId()).Report.GetApplier(); report == nil || report.GetApiError() != "" {
		return &pb.DryRun{Skipped: "no apiserver is known to answer on " + applier.GetName()}
	}
	client, err := t.dialKubernetes(s)
	if err != nil {
		return &pb.DryRun{Skipped: err.Error()}
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, dryRunTimeout)
	defer cancel()
	return client.DryRun(ctx, before, after)
}
