//go:build lab

package adopt

import (
	"testing"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// TestAdoptOneController is CI's scenario. The cluster has no controlPlaneEndpoint, and its API is away while it moves.
func TestAdoptOneController(t *testing.T) {
	s := newScenario(t, cluster.Options{Name: "adopt-one"}, 1, 1)
	defer hold(t, s.Cluster)
	s.prepare(t)
	s.underLoad(t, "the adoption", loadLimits{restarts: controlPlanePrograms(), apiAway: true}, func() { s.change(t, "adopt") })
	s.expectAdopted(t)
}
