package operation_test

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	oldRevision = 1
	newRevision = 2
)

// The parts of a host. A worker has only the first.
const (
	kubelet = iota
	managers
	apiserver
	etcd
)

// parts holds the revision of each.
type parts [etcd + 1]uint32

// host is a model of a node.
type host struct {
	name         string
	controller   bool
	runs         parts
	absent, sick bool
	leadsEtcd    bool
	// unheard is true from a change of leader until the host finds the new one.
	unheard bool
	// allergic is true if the new revision breaks its weak part.
	allergic bool
	weak     int
	// progressed is when it last reported progress.
	progressed time.Time
}

func (h *host) broken() bool { return h.allergic && h.runs[h.weak] == newRevision }

func (h *host) healthy() bool {
	return !h.absent && !h.unheard && !h.sick && !h.broken()
}

// world is a cluster in which one change is rolled out.
type world struct {
	state      state.State
	hosts      []*host
	now, since time.Time
	addons     operation.Addons
	snapshot   string
	// loud is true if hosts report that they are broken, so that no gate needs its deadline.
	loud bool
	// contents says, for a revision that repeats another in some parts, which one each part is from.
	contents map[uint32]parts
	// moved names the nodes that moved last.
	moved []string
}

func newWorld(controllers, workers int) *world {
	w := settledWorld(controllers, workers)
	w.state = tc.Apply(w.state, tc.Change(w.state))
	return w
}

func settledWorld(controllers, workers int) *world {
	w := &world{state: tc.Bare(controllers, workers), now: tc.Start(), since: tc.Start(), contents: map[uint32]parts{}}
	for _, node := range w.state.SortedNodes() {
		h := &host{name: node.GetName(), controller: node.GetController() != nil}
		w.hosts, h.runs = append(w.hosts, h), w.target(h)
	}
	return w
}

// op returns the operation whose turn it is, or else the last.
func (w *world) op() *storage.Operation {
	return append(w.state.Unfinished(), w.state.GetOperations()[len(w.state.GetOperations())-1])[0]
}

func (w *world) target(h *host) parts { return w.render(h, w.state.TargetOf(h.name)) }

func (w *world) render(h *host, target *storage.Target) parts {
	r := target.GetRevisions()
	p := parts{r.GetKubelet(), r.GetManagers(), r.GetApiserver(), r.GetEtcd()}
	for part := range p {
		if content, repeats := w.contents[p[part]]; repeats {
			p[part] = content[part]
		}
	}
	if !h.controller {
		return parts{p[kubelet]}
	}
	return p
}

func (w *world) catchUp(h *host) {
	if h.unheard = false; !h.absent {
		h.runs = w.target(h)
	}
}

// control returns false if the request is refused.
func (w *world) control(how pb.Control) bool {
	next, _, err := state.Apply(w.state, &storage.Command{Time: timestamppb.New(w.now), Action: &storage.Command_ControlOperation{
		ControlOperation: &storage.ControlOperation{Id: w.op().GetId(), Control: how},
	}})
	w.state = next
	return err == nil
}

// step takes the engine's next step, which it returns, if there is one.
func (w *world) step() *storage.StepOperation {
	view := operation.View{Now: w.now, Since: w.since, Addons: w.addons, Task: w.snapshot}
	for _, h := range w.hosts {
		node := operation.Node{Name: h.name, Controller: h.controller, Presence: operation.Connected, Healthy: h.healthy()}
		node.Progressed = h.progressed
		others := slices.DeleteFunc(slices.Clone(w.state.GetOperations()), func(op *storage.Operation) bool { return op == w.op() })
		unmoved := state.State{State: &storage.State{Target: w.state.GetTarget(), Operations: others}}.TargetOf(h.name)
		node.Affected = w.render(h, unmoved) != w.render(h, state.Overlay(unmoved, state.CurrentPhase(w.op()).GetTarget()))
		node.LeadsEtcd, node.ChangesEtcd = h.leadsEtcd, h.leadsEtcd && node.Affected
		switch {
		case h.unheard:
			node.Presence = operation.Unknown
		case h.absent:
			node.Presence = operation.Absent
		default:
			node.Applied = h.runs == w.target(h)
			node.Failed = w.loud && node.Applied && h.broken()
		}
		if !node.Applied || !node.Healthy {
			node.Problem = &pb.Failure{Message: h.name + " is not well"}
		}
		view.Nodes = append(view.Nodes, node)
	}
	step := operation.Next(w.state, w.op(), view).Step
	if step != nil {
		command := tc.Step(step)
		command.Time = timestamppb.New(w.now)
		w.state = tc.Apply(w.state, command)
	}
	return step
}

// count counts the controllers, or the workers, that satisfy ok.
func (w *world) count(controllers bool, ok func(*host) bool) (n int) {
	for _, h := range w.hosts {
		if h.controller == controllers && ok(h) {
			n++
		}
	}
	return n
}

// disturb lets one thing happen.
func (w *world) disturb(t *rapid.T) {
	h := w.hosts[rapid.IntRange(0, len(w.hosts)-1).Draw(t, "host")]
	switch rapid.SampledFrom([]string{"all apply", "one applies", "absence", "sickness", "time", "all apply", "election", "operator"}).Draw(t,
		"event") {
	case "all apply":
		for _, h := range w.hosts {
			w.catchUp(h)
		}
	case "one applies":
		w.catchUp(h)
	case "absence":
		h.absent = !h.absent
	case "sickness":
		h.sick = !h.sick
	case "time":
		w.now = w.now.Add(tc.Timeout * 2 / 3)
	case "operator":
		w.control(rapid.SampledFrom([]pb.Control{pb.Control_CONTROL_RESUME, pb.Control_CONTROL_PAUSE, pb.Control_CONTROL_ABORT}).Draw(t,
			"control"))
	case "election":
		w.state, w.since = testca.Must(state.Unmarshal(testca.Must(w.state.Marshal()))), w.now
		for _, h := range w.hosts {
			h.unheard = true
		}
	}
}

// calm ends every fault but the hosts' allergies, and lets some time pass.
func (w *world) calm() {
	for _, h := range w.hosts {
		h.absent, h.sick = false, false
		w.catchUp(h)
	}
	w.control(pb.Control_CONTROL_RESUME)
	w.now = w.now.Add(tc.Timeout / 4)
}
