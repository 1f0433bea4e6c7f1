package operation

import (
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Standing is how far a phase that moves nodes through a gate has come with each, forward or back.
type Standing struct {
	// These are sorted. A node that the phase does not affect is in none of them.
	Done, Changing, Pending []string
	// Lacks holds what the gate still asks of changing nodes, by name.
	Lacks map[string]*pb.Failure
}

// StandingOf judges the nodes as the gate of the operation's present phase does.
func StandingOf(s state.State, op *storage.Operation, view View) Standing {
	e := engine{state: s, op: op, phase: state.CurrentPhase(op), view: view}
	standing := Standing{Lacks: map[string]*pb.Failure{}}
	for _, node := range view.Nodes {
		if op.GetWaveTime() != nil && e.owesProof(node) {
			if lack := e.lacks(node); lack != nil {
				standing.Lacks[node.Name] = lack
			}
		}
	}
	for _, node := range view.Nodes {
		inWave := slices.Contains(op.GetWave(), node.Name)
		switch {
		// A wave that has passed stays on record until the next, which a pause can put off for long.
		case standing.Lacks[node.Name] != nil, inWave && len(standing.Lacks) > 0:
			standing.Changing = append(standing.Changing, node.Name)
		case !inWave && !e.concerns(node):
		// Where all go at once, one that is away has its turn when it returns.
		case e.arrived(node) && (rolling(e.phase) || node.Applied):
			standing.Done = append(standing.Done, node.Name)
		default:
			standing.Pending = append(standing.Pending, node.Name)
		}
	}
	return standing
}

// concerns reports whether the phase gives a node a turn.
func (e engine) concerns(node Node) bool {
	if !rolling(e.phase) {
		return len(e.phase.GetNodes()) == 0 || slices.Contains(e.phase.GetNodes(), node.Name)
	}
	return node.Affected || e.inherited(node) || !e.reverting() && e.arrived(node)
}
