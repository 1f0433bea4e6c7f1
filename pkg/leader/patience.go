package leader

import (
	"context"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// slowCall is how many times the usual limit a call gets, if what it calls is known to be alive. It stays within ctl's own 30 seconds.
const slowCall = 6

// patientWith stretches the calls to a component if each of these nodes says that it runs. A late answer then means a slow host,
// and a dead one is found as soon as ever.
func (t *Term) patientWith(ctx context.Context, component string, nodes ...*storage.Node) context.Context {
	for _, node := range nodes {
		if seen := (health.Node{Observation: t.sessions.observation(node.GetId())}); !seen.Runs(component) || seen.Report.GetFilesOnly() {
			return patience.Stretch(ctx, 1)
		}
	}
	return patience.Stretch(ctx, slowCall)
}
