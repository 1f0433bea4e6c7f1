package plan

import (
	"fmt"
	"strings"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// maxRepinned keeps the sentence readable in a large cluster.
const maxRepinned = 5

// describeRepinning warns of the drain of nodes whose kubelets will pin pods otherwise.
func describeRepinning(p *pb.Plan, nodes []string) {
	var who string
	switch count := len(nodes); {
	case count == 0:
		return
	case count == 1:
		who = nodes[0] + " is drained"
	case count <= maxRepinned:
		who = strings.Join(nodes, ", ") + " are drained in turn"
	default:
		who = fmt.Sprintf("%s and %d more nodes are drained in turn", strings.Join(nodes[:maxRepinned], ", "), count-maxRepinned)
	}
	p.Consequences = append(p.Consequences, who+", within disruption budgets, because the kubelet's CPU or memory manager "+
		"changes and its checkpoint must be cleared; a revert drains again")
}
