package operation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// namedNodes is as many as fit in a line.
const namedNodes = 5

// OverlapEnd returns when the overlap that an operation is in ends. ok is false in any other phase.
func OverlapEnd(op *storage.Operation) (end time.Time, ok bool) {
	if op.GetEndTime() != nil || state.CurrentPhase(op).GetGate() != storage.Gate_GATE_OVERLAP || op.GetWaveTime() == nil {
		return time.Time{}, false
	}
	return op.GetWaveTime().AsTime().Add(op.GetRotation().GetOverlap().AsDuration()), true
}

// overlap decides in the phase before an old key is dropped. It counts a node as moved once it has been
// seen to need that key no more, so a fleet need never be connected all at once.
func (e engine) overlap() Decision {
	key := e.op.GetRotation().GetKey()
	var seen, absent []string
	var behind string
	for _, node := range e.view.Nodes {
		switch {
		case state.HasMoved(e.op, node.Name):
		case key != state.KubernetesCA && key != state.EyewallCA && e.state.GetNodes()[node.Name].GetController() == nil:
		case node.Presence != Connected:
			absent = append(absent, node.Name)
		case !node.Applied || node.Controller && !node.Healthy && key != state.EyewallCA:
			behind = cmp.Or(behind, node.Problem.GetMessage())
		case node.Uncertified && key == state.KubernetesCA:
			behind = cmp.Or(behind, uncertified(node))
		case node.Behind != "":
			behind = cmp.Or(behind, node.Behind)
		default:
			seen = append(seen, node.Name)
		}
	}
	end, begun := OverlapEnd(e.op)
	forced := e.op.GetRotation().GetForce()
	switch {
	case len(seen) > 0 || !begun:
		return move(&storage.StepOperation_Move{Nodes: seen})
	case e.view.Now.Before(end):
		return Decision{Waiting: "the end of the overlap, at " + end.UTC().Format(time.RFC3339), Idle: true}
	case behind != "" && (!forced || e.view.Now.Sub(end) < deliveryWait):
		return Decision{Waiting: behind}
	case len(absent) > 0 && (!forced || slices.ContainsFunc(e.view.Nodes, func(node Node) bool { return node.Presence == Unknown })):
		return Decision{Waiting: Absentees(absent), Idle: true}
	case e.op.GetHeld():
		return Decision{Waiting: Held}
	}
	return endPhase(nil)
}

// Absentees names the nodes for which a rotation waits, and says how to go on.
func Absentees(names []string) string {
	list := strings.Join(names[:min(len(names), namedNodes)], ", ")
	if len(names) > namedNodes {
		list += fmt.Sprintf(" and %d more", len(names)-namedNodes)
	}
	return "absent nodes: " + list + "; start or remove them, or repeat the command with --force"
}

func uncertified(node Node) string {
	return "kubelet on " + node.Name + ": has yet to get a certificate from the new CA"
}
