package operation

import (
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// nextWave picks the nodes that move next, forward or back. more is false when none is left.
func (e engine) nextWave() (decision Decision, more bool) {
	if e.phase.GetOrder() == storage.Order_ORDER_AT_ONCE {
		return move(&storage.StepOperation_Move{All: true}), e.op.GetAllMoved() == e.reverting()
	}

	var controllers, workers []Node
	absentControllers, unmanaged := 0, ""
	for _, node := range e.view.Nodes {
		switch {
		case !node.Affected && !e.inherited(node) || e.arrived(node):
		case node.Presence == Unknown:
			return Decision{Waiting: node.Problem.GetMessage()}, true
		case node.Presence == Absent && node.Controller:
			if absentControllers++; node.Unmanaged {
				unmanaged = node.Name
			}
		case node.Presence == Absent:
		case node.Controller:
			controllers = append(controllers, node)
		default:
			workers = append(workers, node)
		}
	}
	switch {
	case len(controllers) > 0:
		return e.nextController(controllers), true
	case absentControllers > 0 && !e.reverting() && !e.proven(true):
		// Ending the phase would hand every controller a target that none has tried.
		return Decision{Waiting: "no controller's nodelet is connected to try the change"}, true
	case e.controllers() >= 3 && absentControllers > (e.controllers()-1)/2:
		// They would all restart as they return, and their etcd members may be what quorum rests on.
		return Decision{Waiting: fmt.Sprintf("the nodelets of %d controllers are not connected", absentControllers)}, true
	case absentControllers > 0 && !e.reverting() && !e.phase.GetRevertible() && e.phase.GetTarget().GetRevisions().GetApiserver() != 0:
		// An apiserver runs on without its nodelet, and the next phases would make its clients newer than it.
		return Decision{Waiting: "every controller's nodelet, since no apiserver may stay behind; start it, or use `ctl node remove`"}, true
	case unmanaged != "" && e.op.GetRotation() != nil && !e.op.GetRotation().GetForce() && !e.reverting():
		// It would go on serving, and refuse what the next phase signs.
		return Decision{Waiting: "the nodelet of " + unmanaged + ", whose control plane runs without it; start it, or stop the host"}, true
	case len(workers) > 0:
		return e.nextWorkers(workers), true
	}
	return Decision{}, false
}

// arrived reports whether a node has the target that the operation is heading for.
func (e engine) arrived(node Node) bool { return state.HasMoved(e.op, node.Name) != e.reverting() }

// inherited reports whether a node has yet to pass the gate of an operation that gave way, and this
// phase is the last that can mend it. Were it skipped as unaffected, the fault would spread.
func (e engine) inherited(node Node) bool {
	if e.reverting() || node.Applied && node.Healthy {
		return false
	}
	ahead, covered := e.state.LeftAhead(node.Name, e.phase.GetTarget())
	return ahead && covered
}

// proven reports whether a controller, or a worker, is healthy on that target.
func (e engine) proven(controller bool) bool {
	return slices.ContainsFunc(e.view.Nodes, func(node Node) bool {
		return node.Controller == controller && node.Affected && e.arrived(node) && node.Applied && node.Healthy
	})
}

func (e engine) controllers() int { return e.count(func(node Node) bool { return node.Controller }) }

func (e engine) count(matches func(Node) bool) (n int) {
	for _, node := range e.view.Nodes {
		if matches(node) {
			n++
		}
	}
	return n
}

// changing reports whether a node may restart at any moment, for a wave that was cut short.
func (e engine) changing(node Node) bool {
	ahead, _ := e.state.LeftAhead(node.Name, nil)
	return !node.Applied && (ahead || e.reverting())
}

// nextController takes an unhealthy one first, then one that is changing already, and never a healthy
// one that quorum needs. With fewer than three there is no quorum to keep: any restart is an outage.
func (e engine) nextController(candidates []Node) Decision {
	i := slices.IndexFunc(candidates, func(node Node) bool { return !node.Healthy })
	if i < 0 {
		i = max(0, slices.IndexFunc(candidates, e.changing))
	}
	next := candidates[i]
	total, healthy := e.controllers(), e.count(func(node Node) bool { return node.Controller && node.Healthy })
	needed := next.Healthy && !next.Harmless
	if !next.Healthy && next.EtcdUp && next.ChangesEtcd {
		needed, healthy = true, e.count(func(node Node) bool { return node.Controller && node.EtcdUp })
	}
	if needed && total >= 3 && healthy-1 <= total/2 {
		return Decision{
			Waiting: fmt.Sprintf("only %d of %d controllers are healthy, so restarting %s would lose quorum", healthy, total, next.Name),
			stuck:   !e.reverting() && !state.Revertible(e.op) && e.overdue(),
		}
	}
	return move(&storage.StepOperation_Move{Nodes: []string{next.Name}, Wave: []string{next.Name}})
}

// nextWorkers moves one worker until one has proved the target, then whole waves. Workers that are
// unhealthy already say nothing about the change, so they go last and ungated. While reverting they
// go first, as do inherited ones: the change is the likely cause.
func (e engine) nextWorkers(candidates []Node) Decision {
	var healthy, unhealthy, inherited []string
	for _, node := range candidates {
		if e.inherited(node) {
			inherited = append(inherited, node.Name)
		}
		if node.Healthy {
			healthy = append(healthy, node.Name)
		} else {
			unhealthy = append(unhealthy, node.Name)
		}
	}
	if len(inherited) > 0 {
		return move(&storage.StepOperation_Move{Nodes: inherited, Wave: inherited})
	}
	if e.reverting() && len(unhealthy) > 0 {
		return move(&storage.StepOperation_Move{Nodes: unhealthy, Wave: unhealthy})
	}
	if len(healthy) == 0 {
		return move(&storage.StepOperation_Move{Nodes: unhealthy})
	}
	size := 1
	if e.reverting() || e.proven(false) {
		size = max(1, int(e.phase.GetWaveSize()))
	}
	wave := healthy[:min(size, len(healthy))]
	return move(&storage.StepOperation_Move{Nodes: wave, Wave: wave})
}

func move(m *storage.StepOperation_Move) Decision {
	return Decision{Step: &storage.StepOperation{Step: &storage.StepOperation_Move_{Move: m}}}
}
