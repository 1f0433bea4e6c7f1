package operation_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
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

// host is a model of a node.
type host struct {
	name         string
	controller   bool
	runs         uint32
	absent, sick bool
	// unheard is true from a change of leader until the host finds the new one.
	unheard bool
	// allergic is true if the new revision breaks it.
	allergic bool
}

func (h *host) healthy() bool {
	return !h.absent && !h.unheard && !h.sick && (!h.allergic || h.runs != newRevision)
}

// world is a cluster in which one change is rolled out.
type world struct {
	state      state.State
	hosts      []*host
	now, since time.Time
	addons     operation.Addons
}

func newWorld(controllers, workers int) *world {
	s := tc.Bare(controllers, workers)
	w := &world{state: tc.Apply(s, tc.Change(s)), now: tc.Start(), since: tc.Start()}
	for _, node := range s.SortedNodes() {
		w.hosts = append(w.hosts, &host{name: node.GetName(), controller: node.GetController() != nil, runs: oldRevision})
	}
	return w
}

func (w *world) op() *storage.Operation { return w.state.Operation(1) }

func (w *world) target(h *host) uint32 { return w.state.TargetOf(h.name).GetRevisions().GetKubelet() }

func (w *world) catchUp(h *host) {
	if h.unheard = false; !h.absent {
		h.runs = w.target(h)
	}
}

// step takes the engine's next step, which it returns, if there is one.
func (w *world) step() *storage.StepOperation {
	view := operation.View{Now: w.now, Since: w.since, Addons: w.addons}
	for _, h := range w.hosts {
		node := operation.Node{Name: h.name, Controller: h.controller, Presence: operation.Connected, Affected: true, Healthy: h.healthy()}
		switch {
		case h.unheard:
			node.Presence = operation.Unknown
		case h.absent:
			node.Presence = operation.Absent
		default:
			node.Applied = h.runs == w.target(h)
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

// checkedStep holds a step to the promises of a rollout.
func (w *world) checkedStep(t *rapid.T) {
	forward := w.op().GetState() != pb.OperationState_OPERATION_STATE_REVERTING
	onNew := func(h *host) bool { return w.target(h) == newRevision }
	total, healthy := w.count(true, func(*host) bool { return true }), w.count(true, (*host).healthy)
	unproven := w.count(false, func(h *host) bool { return onNew(h) && h.runs == newRevision && h.healthy() }) == 0
	changing := w.count(true, func(h *host) bool { return onNew(h) && h.runs != newRevision })

	nodes := w.step().GetMove().GetNodes()
	moved := func(h *host) bool { return slices.Contains(nodes, h.name) }
	movedHealthy := func(h *host) bool { return moved(h) && h.healthy() }
	switch workers := w.count(false, movedHealthy); {
	case w.count(true, moved) > 0 && len(nodes) > 1:
		t.Fatalf("a controller did not move alone: %v", nodes)
	case forward && len(nodes) > 0 && changing > 0:
		t.Fatalf("%v moved while a controller was still changing", nodes)
	case w.count(true, movedHealthy) > 0 && total >= 3 && healthy-1 < total/2+1:
		t.Fatalf("%v moved with %d of %d healthy", nodes, healthy, total)
	case workers > 2, workers > 1 && forward && unproven:
		t.Fatalf("the wave %v is too large", nodes)
	case w.count(true, func(h *host) bool { return h.allergic && onNew(h) }) > 1:
		t.Fatalf("a bad change reached two controllers")
	}
}

func TestARolloutKeepsItsPromisesUnderFaults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(rapid.SampledFrom([]int{3, 1, 5, 2}).Draw(t, "controllers"), rapid.IntRange(0, 6).Draw(t, "workers"))
		breaks := rapid.SampledFrom([]string{"nothing", "controllers", "workers"}).Draw(t, "breaks")
		for _, h := range w.hosts {
			h.allergic = breaks == "controllers" && h.controller || breaks == "workers" && !h.controller
		}
		for range rapid.IntRange(0, 80).Draw(t, "events") {
			h := w.hosts[rapid.IntRange(0, len(w.hosts)-1).Draw(t, "host")]
			switch rapid.SampledFrom([]string{"all apply", "one applies", "absence", "sickness", "time", "all apply", "election"}).Draw(t, "event") {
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
			case "election":
				w.state, w.since = testca.Must(state.Unmarshal(testca.Must(w.state.Marshal()))), w.now
				for _, h := range w.hosts {
					h.unheard = true
				}
			}
			if w.op().GetEndTime() == nil {
				w.checkedStep(t)
			}
		}

		for round := 0; w.op().GetEndTime() == nil; round++ {
			if round > 100 {
				t.Fatalf("the operation does not end once the faults have: %v", w.op())
			}
			for _, h := range w.hosts {
				h.absent, h.sick = false, false
				w.catchUp(h)
			}
			w.checkedStep(t)
			w.now = w.now.Add(tc.Timeout / 4)
		}
		want := uint32(newRevision)
		if w.op().GetState() == pb.OperationState_OPERATION_STATE_REVERTED {
			want = oldRevision
		} else if breaks == "controllers" {
			t.Fatalf("a change that breaks controllers ended as %s", w.op().GetState())
		}
		for _, h := range w.hosts {
			if got := w.state.TargetOf(h.name).GetRevisions(); !proto.Equal(got, tc.AllAt(want)) || w.state.GetRevision() != want {
				t.Fatalf("after %s, the cluster has revision %d and %s has %v", w.op().GetState(), w.state.GetRevision(), h.name, got)
			}
		}
	})
}
