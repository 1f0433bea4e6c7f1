package operation

import (
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/internal/quorum"
	"github.com/eyewall-k8s/eyewall/pkg/internal/undo"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// nextWave picks the nodes that move next, forward or back. more is false when none is left.
func (e engine) nextWave() (decision Decision, more bool) {
	if !rolling(e.phase) {
		return move(&storage.StepOperation_Move{All: true}), e.op.GetAllMoved() == e.reverting()
	}

	var controllers, absentControllers, workers []Node
	for _, node := range e.view.Nodes {
		switch {
		case e.arrived(node), !node.Affected && !e.inherited(node):
		case node.Presence == Unknown, node.Presence == Absent && e.needsEveryHost():
			return Decision{Waiting: node.Problem.GetMessage()}, true
		case node.Presence == Absent && node.Controller:
			absentControllers = append(absentControllers, node)
		case node.Presence == Absent, e.cannotDrain(node):
			// A worker that is away before its wave holds nothing up. It catches up when it returns.
		case node.Controller:
			controllers = append(controllers, node)
		default:
			workers = append(workers, node)
		}
	}
	if len(controllers) > 0 {
		return e.nextController(controllers), true
	}
	if reason := e.cannotLeaveBehind(absentControllers); reason != "" {
		return Decision{Waiting: reason}, true
	}
	if len(workers) > 0 {
		return e.nextWorkers(workers), true
	}
	return Decision{}, false
}

// cannotDrain reports whether a worker would wait for ever to be drained for a new minor version of its kubelet. It is as good as away.
func (e engine) cannotDrain(node Node) bool {
	if !node.Isolated || node.Controller {
		return false
	}
	drains := !e.phase.GetRevertible() && e.phase.GetTarget().GetRevisions().GetKubelet() != 0
	ahead, _ := e.state.LeftAhead(node.Name, nil)
	return drains && !ahead
}

// cannotLeaveBehind says why the phase must wait for controllers that are away, or returns "".
func (e engine) cannotLeaveBehind(absent []Node) string {
	if len(absent) == 0 {
		return ""
	}
	forward := !e.reverting()
	crossesMinor := !e.phase.GetRevertible() && e.phase.GetTarget().GetRevisions().GetApiserver() != 0
	unmanaged := slices.IndexFunc(absent, func(node Node) bool { return node.Unmanaged })
	counts := func(node Node) bool { return node.DiskFault == "" || node.Presence == Absent }
	switch {
	case forward && !e.controllerProved():
		// Ending the phase would hand every controller a target that none has tried.
		return "no controller's nodelet is connected to try the change"
	case len(quorum.Check(e.voters(counts), quorum.Restart, names(absent)...)) > 0:
		// They would all restart as they return, and their etcd members may be what quorum rests on.
		return fmt.Sprintf("the nodelets of %d controllers are not connected", len(absent))
	case forward && crossesMinor:
		// An apiserver runs on without its nodelet, and the next phases would make its clients newer than it.
		return "every controller's nodelet, since no apiserver may stay behind; start it, or use `ctl node remove`"
	case forward && unmanaged >= 0 && NeedsEveryAPIServer(e.op) && !e.forced():
		// It would go on serving, and refuse what the next phase signs.
		return "the nodelet of " + absent[unmanaged].Name + ", whose control plane runs without it; start it, or stop the host"
	}
	return ""
}

// nextController takes an unhealthy one first, then one that is changing already, etcd's leader last, and never one that quorum needs.
func (e engine) nextController(candidates []Node) Decision {
	i := slices.IndexFunc(candidates, func(node Node) bool { return !node.Healthy })
	if i < 0 {
		i = slices.IndexFunc(candidates, e.changing)
	}
	if i < 0 {
		i = max(0, slices.IndexFunc(candidates, func(node Node) bool { return !node.LeadsEtcd || !node.ChangesEtcd }))
	}
	next := candidates[i]
	up := func(node Node) bool { return node.Healthy }
	if !next.Healthy && next.ChangesEtcd {
		// All that it can still lose is its etcd member.
		up = func(node Node) bool { return node.EtcdUp }
	}
	// A member on an unfit disk answers until its next write, so nothing may rest on it. Nor is it known to be lost already.
	doubtful := func(node Node) bool { return node.DiskFault != "" && node.Name != next.Name }
	reliable := func(node Node) bool { return up(node) && !doubtful(node) }
	if losses := quorum.Check(e.voters(reliable), quorum.Restart, next.Name); len(losses) > 0 && !next.Harmless {
		healthy, total := losses[0].Up+1, losses[0].Voters
		waiting := fmt.Sprintf("only %d of %d controllers are healthy, so restarting %s would lose quorum", healthy, total, next.Name)
		for _, node := range filter(e.view.Nodes, doubtful) {
			waiting += "; on " + node.Name + ", " + node.DiskFault
		}
		return Decision{Waiting: waiting, stuck: !e.reverting() && !undo.Possible(e.op) && e.overdue()}
	}
	return gated(next)
}

// voters returns the controllers as members of etcd. A rollout never restarts controlplane-d, so raft has no say.
func (e engine) voters(up func(Node) bool) (controllers []quorum.Controller) {
	for _, node := range e.view.Nodes {
		if node.Controller || node.OutOfEtcd {
			controllers = append(controllers, quorum.Controller{Name: node.Name, Etcd: quorum.VoteOf(true, node.Controller && up(node))})
		}
	}
	return controllers
}

// nextWorkers moves one worker until one has proved the target, then whole waves. Isolated workers
// prove nothing, so they go late. Those that are sick already go last, and ungated.
func (e engine) nextWorkers(candidates []Node) Decision {
	if inherited := filter(candidates, e.inherited); len(inherited) > 0 {
		return gated(inherited...)
	}
	if e.reverting() {
		// The change is the likely cause of any sickness, so those workers go back first.
		if sick := filter(candidates, func(node Node) bool { return !node.Healthy }); len(sick) > 0 {
			return gated(sick...)
		}
		return gated(e.wave(candidates)...)
	}
	healthy := filter(candidates, func(node Node) bool { return node.Healthy })
	inTouch := filter(healthy, func(node Node) bool { return !node.Isolated })
	if e.workerProved() {
		for _, group := range [][]Node{inTouch, healthy} {
			if len(group) > 0 {
				return gated(e.wave(group)...)
			}
		}
		return move(&storage.StepOperation_Move{Nodes: names(candidates)})
	}
	// The best canary checks the change end to end. Where every worker is sick, one that can still tell
	// old faults from new ones keeps a bad change from reaching them all at once.
	checks := func(node Node) bool { return node.Checks && !node.Isolated }
	if canaries := slices.Concat(filter(inTouch, checks), inTouch, filter(candidates, checks), healthy); len(canaries) > 0 {
		return gated(canaries[0])
	}
	return move(&storage.StepOperation_Move{Nodes: names(candidates)})
}

func (e engine) wave(workers []Node) []Node {
	return workers[:min(len(workers), max(1, int(e.phase.GetWaveSize())))]
}

// gated moves nodes as a wave that must pass the gate.
func gated(nodes ...Node) Decision {
	return move(&storage.StepOperation_Move{Nodes: names(nodes), Wave: names(nodes)})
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

// changing reports whether a node may restart at any moment, for a wave that was cut short.
func (e engine) changing(node Node) bool {
	ahead, _ := e.state.LeftAhead(node.Name, nil)
	return !node.Applied && (ahead || e.reverting())
}

// proves reports whether a node shows that the target works.
func (e engine) proves(node Node) bool { return node.Affected && e.arrived(node) && e.works(node) }

func (e engine) controllerProved() bool {
	return slices.ContainsFunc(e.view.Nodes, func(node Node) bool { return node.Controller && e.proves(node) })
}

func (e engine) workerProved() bool {
	return slices.ContainsFunc(e.view.Nodes, func(node Node) bool { return !node.Controller && !node.Isolated && e.proves(node) })
}

func (e engine) count(matches func(Node) bool) int { return len(filter(e.view.Nodes, matches)) }

func filter(nodes []Node, keep func(Node) bool) (kept []Node) {
	for _, node := range nodes {
		if keep(node) {
			kept = append(kept, node)
		}
	}
	return kept
}

func names(nodes []Node) []string {
	list := make([]string, len(nodes))
	for i, node := range nodes {
		list[i] = node.Name
	}
	return list
}
