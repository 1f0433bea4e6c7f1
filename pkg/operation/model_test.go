package operation_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const waveSize = 2

// operations starts each kind of operation that restarts things.
func operations() map[string]func(state.State) *storage.Command {
	rollout := config.Rollout{Timeout: config.Duration(tc.Timeout), MaxUnavailable: fmt.Sprint(waveSize)}
	all := map[string]func(state.State) *storage.Command{
		"change": tc.Change,
		"upgrade": func(s state.State) *storage.Command {
			command := tc.Change(s)
			command.GetAddRevision().Operation = operation.Upgrade("upgrade", newRevision, rollout, 1, operation.Crossing{Kubernetes: true})
			return command
		},
		"restart": func(s state.State) *storage.Command {
			var processes []string
			for name := range s.GetNodes() {
				processes = append(processes, state.Restart(name, bundle.Kubelet))
			}
			start := &storage.StartOperation{Operation: operation.Restart(s, processes, rollout)}
			return &storage.Command{Action: &storage.Command_StartOperation{StartOperation: start}}
		},
		"adoption": func(s state.State) *storage.Command {
			s.Adoption, s.Target.Stage = &storage.Adoption{Tool: adoption.Kubeadm}, adoption.Watching
			start := &storage.StartOperation{Operation: operation.Adoption(s, rollout)}
			return &storage.Command{Action: &storage.Command_StartOperation{StartOperation: start}}
		},
		"retirement of an issuer": func(s state.State) *storage.Command {
			s.Target.Issuers = map[uint32]*storage.Issuers{1: {Names: []string{"old", "new"}}}
			start := &storage.StartOperation{Operation: operation.RetireIssuers(s, []uint32{1}, tc.Timeout, rollout)}
			return &storage.Command{Action: &storage.Command_StartOperation{StartOperation: start}}
		},
	}
	for _, key := range []string{state.KubernetesCA, state.EtcdCA, state.AggregationCA, state.ServiceAccountKey, state.EncryptionKey} {
		all["rotation of "+key] = func(s state.State) *storage.Command { return tc.Rotate(s, key, 0) }
	}
	return all
}

// harm is what a bad target does to a host.
type harm string

const (
	crashes harm = "a process keeps exiting"
	hangs   harm = "a process never answers"
	cutsOff harm = "the host falls silent"
)

// member is a model of a node in any operation.
type member struct {
	name       string
	controller bool
	// runs is the part of a target that the host has applied.
	runs string
	// The host's own faults. An isolated one reaches the leader, but no apiserver.
	dead, sick, isolated bool
	// unheard is true from a change of leader until the host finds the new one.
	unheard bool
	// harmed is what its present target does to it.
	harmed harm

	// These remember its shares.
	under         *storage.Target
	phase         *storage.Phase
	before, after string
}

func (m *member) connected() bool { return !m.dead && !m.unheard && m.harmed != cutsOff }

func (m *member) healthy() bool { return m.connected() && !m.sick && m.harmed == "" }

// model is a cluster in which one operation runs. One of its phases may harm the controllers or the workers.
type model struct {
	state      state.State
	members    []*member
	now, since time.Time

	harm            harm
	badPhase        uint32
	harmsController bool

	// owing are the hosts that were connected and healthy when their wave began, and have not been seen to work since.
	owing []*member
	// exposed are the healthy hosts that were given the bad target.
	exposed []string
	forced  bool
}

func newModel(t *rapid.T, start func(state.State) *storage.Command) *model {
	controllers, workers := rapid.SampledFrom([]int{3, 1, 5, 2}).Draw(t, "controllers"), rapid.IntRange(0, 6).Draw(t, "workers")
	w := &model{state: tc.Bare(controllers, workers), now: tc.Start(), since: tc.Start()}
	// First, since it may add to the target that the hosts begin with.
	command := start(w.state)
	for _, node := range w.state.SortedNodes() {
		m := &member{name: node.GetName(), controller: node.GetController() != nil}
		w.members, m.runs = append(w.members, m), share(m, w.state.GetTarget())
	}
	w.state = tc.Apply(w.state, command)
	return w
}

func (w *model) op() *storage.Operation { return w.state.Operation(1) }

func (w *model) is(s pb.OperationState) bool { return w.op().GetState() == s }

// share stands for the bundle of a host.
func share(m *member, target *storage.Target) string {
	r, keys := target.GetRevisions(), target.GetKeys()
	ca := keys[state.KubernetesCA]
	text := fmt.Sprint(r.GetKubelet(), ca.GetSigner(), ca.GetAccepted(), ca.GetKubeletsFrom(),
		keys[state.ServiceAccountKey].GetKubeletsFrom(), target.GetRenewals()[state.Restart(m.name, bundle.Kubelet)])
	if !m.controller && target.GetStage() == adoption.ControlPlane {
		return text + adoption.Kubelets.String()
	}
	if text += target.GetStage().String(); !m.controller {
		return text
	}
	for _, key := range []string{state.EtcdCA, state.AggregationCA, state.ServiceAccountKey, state.EncryptionKey} {
		text += fmt.Sprint(" ", keys[key].GetSigner(), keys[key].GetAccepted())
	}
	return text + fmt.Sprint(" ", r.GetEtcd(), r.GetApiserver(), r.GetManagers(), len(target.GetIssuers()))
}

// shares returns what a host has without the present phase's target, and with it. They change only with the phase.
func (w *model) shares(m *member) (before, after string) {
	if m.under != w.state.GetTarget() || m.phase != state.CurrentPhase(w.op()) {
		m.under, m.phase = w.state.GetTarget(), state.CurrentPhase(w.op())
		m.before, m.after = share(m, m.under), share(m, state.Overlay(m.under, m.phase.GetTarget()))
	}
	return m.before, m.after
}

func (w *model) wanted(m *member) string {
	before, after := w.shares(m)
	if state.HasMoved(w.op(), m.name) {
		return after
	}
	return before
}

func (w *model) affected(m *member) bool {
	before, after := w.shares(m)
	return before != after
}

// harmful reports whether the target that a host should have now is the bad one.
func (w *model) harmful(m *member) bool {
	inBadPhase := w.harm != "" && w.op().GetEndTime() == nil && w.op().GetPhase() == w.badPhase
	return inBadPhase && m.controller == w.harmsController && state.HasMoved(w.op(), m.name) && !w.op().GetAllMoved() && w.affected(m)
}

// catchUp has a host take its target. One that was cut off has gone back by itself first.
func (w *model) catchUp(m *member) {
	if m.unheard = false; m.dead {
		return
	}
	if m.runs, m.harmed = w.wanted(m), ""; w.harmful(m) {
		m.harmed = w.harm
	}
}

func (w *model) view() operation.View {
	view := operation.View{Now: w.now, Since: w.since}
	for _, m := range w.members {
		node := operation.Node{Name: m.name, Controller: m.controller, Affected: w.affected(m), Problem: &pb.Failure{Message: m.name}}
		switch {
		case m.unheard:
			node.Presence = operation.Unknown
		case !m.connected():
			node.Presence = operation.Absent
		default:
			node.Presence, node.Applied, node.Healthy = operation.Connected, m.runs == w.wanted(m), m.healthy()
			node.Failed, node.EtcdUp = node.Applied && m.harmed == crashes, m.healthy()
			node.Uncertified = m.isolated && w.state.TargetOf(m.name).GetKeys()[state.KubernetesCA].GetKubeletsFrom() > 0
			node.Isolated, node.Checks = m.isolated, !m.sick
			node.Passed = node.Applied && m.healthy()
		}
		view.Nodes = append(view.Nodes, node)
	}
	return view
}

func (w *model) apply(command *storage.Command) {
	command.Time = timestamppb.New(w.now)
	// An operator's request may be refused.
	w.state, _, _ = state.Apply(w.state, command)
}

func (w *model) control(how pb.Control) {
	w.apply(&storage.Command{Action: &storage.Command_ControlOperation{ControlOperation: &storage.ControlOperation{Id: 1, Control: how}}})
}

func (w *model) force() {
	w.apply(&storage.Command{Action: &storage.Command_AmendRotation{AmendRotation: &storage.AmendRotation{Id: 1, Force: true}}})
	w.forced = w.op().GetRotation().GetForce()
}

func (w *model) those(matches func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(w.members), func(m *member) bool { return !matches(m) })
}

func (w *model) works(m *member) bool { return m.healthy() && m.runs == w.wanted(m) }

// step takes the engine's next step, if there is one, and holds it to the promises.
func (w *model) step(t *rapid.T) {
	if w.op().GetEndTime() != nil {
		return
	}
	view := w.view()
	step := operation.Next(w.state, w.op(), view).Step
	if step == nil {
		return
	}
	w.checkStanding(t, view, step)
	forward := !w.is(pb.OperationState_OPERATION_STATE_REVERTING)
	rolling := state.CurrentPhase(w.op()).GetOrder() == storage.Order_ORDER_ROLLING
	moved := w.those(func(m *member) bool { return rolling && slices.Contains(step.GetMove().GetNodes(), m.name) })
	if advances := len(moved) > 0 || step.GetEndPhase() != nil; forward && advances {
		w.checkProof(t)
	}
	w.checkWave(t, moved, forward)

	command := tc.Step(step)
	command.Time = timestamppb.New(w.now)
	w.state = tc.Apply(w.state, command)
	if step.GetMove() != nil || step.GetEndPhase() != nil {
		w.owing = slices.DeleteFunc(moved, func(m *member) bool { return !m.healthy() })
	}
	for _, m := range w.owing {
		if forward && w.harmful(m) && !m.isolated && !slices.Contains(w.exposed, m.name) {
			w.exposed = append(w.exposed, m.name)
		}
	}
	if len(w.exposed) > 1 && !w.forced {
		t.Fatalf("a target with which %s reached %v", w.harm, w.exposed)
	}
}

// checkStanding is the promise that what is shown of a rolling phase is what the engine acts on.
func (w *model) checkStanding(t *rapid.T, view operation.View, step *storage.StepOperation) {
	if state.CurrentPhase(w.op()).GetOrder() != storage.Order_ORDER_ROLLING {
		return
	}
	s := operation.StandingOf(w.state, w.op(), view)
	all := slices.Sorted(slices.Values(slices.Concat(s.Done, s.Changing, s.Pending)))
	if !slices.IsSorted(s.Done) || !slices.IsSorted(s.Changing) || !slices.IsSorted(s.Pending) || len(slices.Compact(all)) != len(all) {
		t.Fatalf("the standing is %+v", s)
	}
	outOfTurn := slices.ContainsFunc(step.GetMove().GetNodes(), func(name string) bool { return !slices.Contains(s.Pending, name) })
	goesOn := (step.GetMove() != nil || step.GetEndPhase() != nil) && !w.is(pb.OperationState_OPERATION_STATE_REVERTING)
	if outOfTurn || goesOn && len(s.Changing) > 0 {
		t.Fatalf("the standing is %+v, and the next step %v", s, step)
	}
}

// checkProof is the promise that nothing goes on until the last wave works.
func (w *model) checkProof(t *rapid.T) {
	for _, m := range w.owing {
		if !w.works(m) && (m.controller || !w.forced) {
			t.Fatalf("the operation goes on, although %s was healthy when its wave began and is now %+v", m.name, *m)
		}
	}
}

// checkWave is the promises about which hosts change together.
func (w *model) checkWave(t *rapid.T, moved []*member, forward bool) {
	controllers := w.those(func(m *member) bool { return m.controller })
	healthyControllers := w.those(func(m *member) bool { return m.controller && m.healthy() })
	healthyMoved := slices.DeleteFunc(slices.Clone(moved), func(m *member) bool { return !m.healthy() })
	proven := slices.ContainsFunc(w.members, func(m *member) bool {
		return !m.controller && !m.isolated && state.HasMoved(w.op(), m.name) && w.works(m)
	})
	switch {
	case len(moved) == 0:
	case w.op().GetHeld():
		t.Fatalf("%s moved during a pause", moved[0].name)
	case moved[0].controller && len(moved) > 1:
		t.Fatalf("%s did not move alone", moved[0].name)
	case moved[0].controller && moved[0].healthy() && len(controllers) >= 3 && len(healthyControllers)-1 <= len(controllers)/2:
		t.Fatalf("%s moved with %d of %d controllers healthy", moved[0].name, len(healthyControllers), len(controllers))
	case len(healthyMoved) > waveSize:
		t.Fatalf("a wave has %d workers", len(healthyMoved))
	case len(healthyMoved) > 1 && forward && !proven:
		t.Fatalf("a wave has %d workers before one has proved the target", len(healthyMoved))
	}
}

// disturb lets one thing happen.
func (w *model) disturb(t *rapid.T) {
	m := rapid.SampledFrom(w.members).Draw(t, "host")
	events := []string{"all apply", "one applies", "all apply", "death", "sickness", "time", "all apply", "election", "operator"}
	switch rapid.SampledFrom(events).Draw(t, "event") {
	case "all apply":
		for _, m := range w.members {
			w.catchUp(m)
		}
	case "one applies":
		w.catchUp(m)
	case "death":
		m.dead = !m.dead
	case "sickness":
		m.sick = !m.sick
	case "time":
		w.now = afterWait(w.op(), w.now.Add(tc.Timeout*2/3))
	case "operator":
		controls := []pb.Control{pb.Control_CONTROL_RESUME, pb.Control_CONTROL_PAUSE, pb.Control_CONTROL_ABORT}
		w.control(rapid.SampledFrom(controls).Draw(t, "control"))
	case "election":
		w.state, w.since = testca.Must(state.Unmarshal(testca.Must(w.state.Marshal()))), w.now
		for _, m := range w.members {
			m.unheard = true
		}
	}
}

// finish lets the hosts keep up and time pass, until the operation ends or has taken no step for three timeouts.
func (w *model) finish(t *rapid.T) {
	for round, idle := 0, 0; round < 300 && idle < 6 && w.op().GetEndTime() == nil; round++ {
		for _, m := range w.members {
			w.catchUp(m)
		}
		w.now = afterWait(w.op(), w.now.Add(tc.Timeout/2))
		before := w.op().GetSteps()
		if w.step(t); w.op().GetSteps() == before {
			idle++
		} else {
			idle = 0
		}
	}
}

func forEachOperation(t *testing.T, property func(*rapid.T, *model)) {
	for name, start := range operations() {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) { property(t, newModel(t, start)) }))
	}
}

func TestARolloutKeepsItsPromisesUnderFaults(t *testing.T) {
	forEachOperation(t, func(t *rapid.T, w *model) {
		w.harm = rapid.SampledFrom([]harm{cutsOff, "", crashes, hangs}).Draw(t, "harm")
		w.badPhase = rapid.Uint32Range(0, uint32(len(w.op().GetPhases())-1)).Draw(t, "bad phase")
		w.harmsController = rapid.Bool().Draw(t, "harms controllers")
		for _, m := range w.members {
			m.isolated = !m.controller && rapid.IntRange(0, 5).Draw(t, "isolation") == 5
		}
		before := w.state.GetTarget()
		for range rapid.IntRange(0, 120).Draw(t, "events") {
			w.disturb(t)
			w.step(t)
		}
		for _, m := range w.members {
			m.dead, m.sick = false, false
		}
		w.control(pb.Control_CONTROL_RESUME)
		w.finish(t)

		if w.is(pb.OperationState_OPERATION_STATE_PAUSED) && state.Revertible(w.op()) {
			t.Fatalf("it pauses where it could go back: %v", w.op())
		}
		if len(w.exposed) > 0 && w.is(pb.OperationState_OPERATION_STATE_SUCCEEDED) {
			t.Fatalf("it succeeded, although on %v %s", w.exposed, w.harm)
		}
		// Whoever was told of the pause mends its cause.
		w.harm = ""
		for _, m := range w.members {
			m.isolated = false
		}
		w.finish(t)
		if w.op().GetEndTime() == nil {
			t.Fatalf("it does not end once the faults have: %v", w.op())
		}
		for _, m := range w.members {
			target := w.state.TargetOf(m.name)
			if w.is(pb.OperationState_OPERATION_STATE_REVERTED) && share(m, target) != share(m, before) {
				t.Fatalf("after the revert, %s has %v", m.name, target)
			}
			if !proto.Equal(target.GetRevisions(), tc.AllAt(w.state.GetRevision())) {
				t.Fatalf("after %s, the cluster has revision %d and %s has %v", w.op().GetState(), w.state.GetRevision(), m.name, target)
			}
		}
	})
}

func TestWorkersThatWereSickOrDeadHoldUpNothingThatDoesNotNeedThem(t *testing.T) {
	forEachOperation(t, func(t *rapid.T, w *model) {
		for _, m := range w.those(func(m *member) bool { return !m.controller }) {
			fault := rapid.SampledFrom([]string{"none", "isolated", "dead", "sick"}).Draw(t, "fault")
			m.dead, m.sick, m.isolated = fault == "dead", fault == "sick", fault == "isolated"
		}
		w.finish(t)
		// An adoption needs every host, since a new apiserver trusts no old kubelet.
		if dead := w.those(func(m *member) bool { return m.dead }); w.op().GetKind() == kind.Adoption && len(dead) > 0 {
			if phase := state.CurrentPhase(w.op()); phase.GetTarget().GetStage() != adoption.Kubelets || w.op().GetFailure() != nil {
				t.Fatalf("without %s, it is %s in the phase %q", dead[0].name, w.op().GetState(), phase.GetName())
			}
			for _, m := range dead {
				m.dead = false
			}
			w.finish(t)
		}
		// Dropping a CA needs every host that has a certificate from it, unless the operator says otherwise.
		if w.op().GetEndTime() == nil && w.op().GetRotation().GetKey() == state.KubernetesCA {
			if decision := operation.Next(w.state, w.op(), w.view()); !decision.Idle {
				t.Fatalf("in the phase %q it is %s: %s", state.CurrentPhase(w.op()).GetName(), w.op().GetState(), decision.Waiting)
			}
			w.force()
			w.finish(t)
		}
		if !w.is(pb.OperationState_OPERATION_STATE_SUCCEEDED) {
			t.Fatalf("in the phase %q it is %s: %v", state.CurrentPhase(w.op()).GetName(), w.op().GetState(), w.op().GetFailure())
		}
	})
}

func TestForceTakesARotationPastAWorkerThatWasLostInItsWave(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newModel(t, operations()["rotation of "+state.KubernetesCA])
		var lost *member
		for lost == nil && w.op().GetEndTime() == nil {
			for _, m := range w.members {
				w.catchUp(m)
			}
			if w.step(t); len(w.owing) > 0 && !w.owing[0].controller && !state.Revertible(w.op()) && rapid.Bool().Draw(t, "lost") {
				lost, w.owing[0].dead = w.owing[0], true
			}
		}
		if w.finish(t); lost != nil && !w.is(pb.OperationState_OPERATION_STATE_PAUSED) {
			t.Fatalf("with %s silent, it is %s", lost.name, w.op().GetState())
		}
		w.force()
		if w.finish(t); !w.is(pb.OperationState_OPERATION_STATE_SUCCEEDED) {
			t.Fatalf("with force it is %s: %v", w.op().GetState(), w.op().GetFailure())
		}
	})
}
