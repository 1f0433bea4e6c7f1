package operation

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/internal/undo"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// deliveryWait bounds how long a node that is connected, but applies nothing, delays a rotation
// that does not depend on it.
const deliveryWait = 30 * time.Second

// pace makes the phases that restart things, at the speed that the cluster file asks for.
type pace struct {
	rollout config.Rollout
	workers int
}

func paceOf(s state.State, rollout config.Rollout) pace {
	return pace{rollout, s.NodeCount() - len(s.Controllers())}
}

func (p pace) timeout() *durationpb.Duration { return durationpb.New(p.rollout.Timeout.Std()) }

// rolling moves controllers one at a time, and then workers in waves.
func (p pace) rolling(name string, gate storage.Gate, target *storage.Target) *storage.Phase {
	return &storage.Phase{
		Name: name, Target: target, Order: storage.Order_ORDER_ROLLING, Gate: gate,
		Timeout: p.timeout(), WaveSize: uint32(p.rollout.Wave(p.workers)),
	}
}

// addons has no way back until undo.MarkAddons has seen the plan.
func (p pace) addons(revision uint32) undo.Step {
	return undo.Step{Cost: undo.Something, Phase: &storage.Phase{
		Name: "addons", Target: &storage.Target{Revisions: &storage.Revisions{Addons: revision}},
		Order: storage.Order_ORDER_AT_ONCE, Gate: storage.Gate_GATE_ADDONS, Timeout: p.timeout(),
	}}
}

// atOnce moves every node together. It restarts nothing, so other operations may run meanwhile.
func atOnce(name string, gate storage.Gate, target *storage.Target) *storage.Phase {
	phase := &storage.Phase{Name: name, Target: target, Order: storage.Order_ORDER_AT_ONCE, Gate: gate, Quiet: true}
	if gate == storage.Gate_GATE_DELIVERED {
		phase.Timeout = durationpb.New(deliveryWait)
	}
	return phase
}

// background runs a task while other operations may run too. A target, if there is one, is given to every node first.
func background(name, taskName string, target *storage.Target) *storage.Phase {
	phase := task.Phase(name, taskName)
	phase.Target, phase.Quiet = target, true
	return phase
}
