package health_test

import (
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// ailing gives w1 one condition.
func ailing(kind, status, message string) map[string]*pb.NodeTrouble {
	return map[string]*pb.NodeTrouble{"w1": {Conditions: []*pb.NodeCondition{{Type: kind, Status: status, Message: message}}}}
}

func TestWithNoPodNetworkOfOursOnlyWhatWaitsForOneIsExcused(t *testing.T) {
	r, s := broughtUp(t, "network: {provider: none}")
	for name, c := range map[string]struct {
		troubles map[string]*pb.NodeTrouble
		ready    bool
	}{
		"not Ready":      {ailing("Ready", "False", "no network"), true},
		"silent":         {ailing("Ready", "Unknown", "silent"), false},
		"under pressure": {ailing("MemoryPressure", "True", "short"), false},
		"missing":        {map[string]*pb.NodeTrouble{"w1": {Missing: true}}, false},
	} {
		h := allWell(r, s)
		h.applier().ReadyNodes, h.applier().TroubledNodes = []string{"c1"}, c.troubles
		survey := health.Take(s, r, h.of, tc.Start(), tc.Start())
		status, shown := testca.Must(survey.Status("c1", nil)), survey.Show(survey.Node("w1"))
		if status.GetReady() != c.ready || status.GetNodes().GetReady() != 1 || status.GetProblems()[0].GetNode() != "w1" ||
			shown.GetMessage() == "" {
			t.Errorf("%s: the status is %v, and the node %v", name, status, shown)
		}
	}
}
