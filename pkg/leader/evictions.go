package leader

import (
	"context"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// evictionsTimeout is enough for some tens of thousands of pods, and leaves time for the rest of a plan.
const evictionsTimeout = 30 * time.Second

// Evictions lists what draining some nodes would cost. No names stand for all nodes. It does not wait for an apiserver
// that is known to be down.
func (t *Term) Evictions(ctx context.Context, s state.State, nodes []string) *pb.Evictions {
	applier := s.Node(s.GetApplier())
	if report := t.sessions.observation(applier.GetId()).Report.GetApplier(); report == nil || report.GetApiError() != "" {
		return &pb.Evictions{Skipped: "no apiserver is known to answer on " + applier.GetName()}
	}
	client, err := t.dialKubernetes(s)
	if err != nil {
		return &pb.Evictions{Skipped: err.Error()}
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, evictionsTimeout)
	defer cancel()
	return client.Evictions(ctx, nodes)
}
