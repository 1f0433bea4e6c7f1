package operation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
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
	seen, absent, behind := e.stillOnOldKey()
	end, begun := OverlapEnd(e.op)
	someUnheard := slices.ContainsFunc(e.view.Nodes, func(node Node) bool { return node.Presence == Unknown })
	switch {
	case len(seen) > 0 || !begun:
		return move(&storage.StepOperation_Move{Nodes: seen})
	case e.view.Now.Before(end):
		return Decision{Waiting: "the end of the overlap, at " + end.UTC().Format(time.RFC3339), Idle: true}
	case behind != "" && (!e.forced() || e.view.Now.Sub(end) < deliveryWait):
		return Decision{Waiting: behind}
	case len(absent) > 0 && (!e.forced() || someUnheard):
		return Decision{Waiting: Absentees(absent), Idle: true}
	case e.state.AwaitedHolder(e.op) != nil:
		return Decision{Waiting: unrenewed(e.state.AwaitedHolder(e.op)), Idle: true}
	case e.op.GetHeld():
		return Decision{Waiting: Held}
	}
	return endPhase(nil)
}

// stillOnOldKey sorts the nodes that have yet to be counted: those that are now seen to need the old key
// no more, those that cannot say, and the first that is on its way.
func (e engine) stillOnOldKey() (seen, absent []string, behind string) {
	key := keys.Named(e.op.GetRotation().GetKey())
	for _, node := range e.view.Nodes {
		usesKey := key.OnWorkers || e.state.Node(node.Name).GetController() != nil
		mustRestart := node.Controller && key.Method == keys.Rolling
		uncertifiedKubelet := node.Uncertified && key.SignsKubelets
		switch {
		case state.HasMoved(e.op, node.Name), !usesKey:
		case node.Presence != Connected:
			absent = append(absent, node.Name)
		case uncertifiedKubelet && node.Isolated:
			absent = append(absent, node.Name+" (its kubelet reaches no apiserver)")
		case !node.Applied, mustRestart && !node.Healthy:
			behind = cmp.Or(behind, node.Problem.GetMessage())
		case uncertifiedKubelet:
			behind = cmp.Or(behind, uncertified(node))
		case node.Behind != "":
			behind = cmp.Or(behind, node.Behind)
		default:
			seen = append(seen, node.Name)
		}
	}
	return seen, absent, behind
}

// Absentees names the nodes for which a rotation waits, and says how to go on.
func Absentees(names []string) string {
	list := strings.Join(names[:min(len(names), namedNodes)], ", ")
	if len(names) > namedNodes {
		list += fmt.Sprintf(" and %d more", len(names)-namedNodes)
	}
	return "absent nodes: " + list + "; start or remove them, or repeat the command with --force"
}
