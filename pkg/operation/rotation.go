package operation

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// TokenRefresh is how long kubelets may take to replace every projected token, 24 hours, with an hour to spare.
const TokenRefresh = 25 * time.Hour

// deliveryWait bounds how long a node that is connected, but applies nothing, delays a rotation
// that does not depend on it.
const deliveryWait = 30 * time.Second

// Rotate plans a rotation. Each key takes the same steps, so that whatever is signed or encrypted at
// any moment is accepted by all: trust the new everywhere, use it, replace what the old one made, and
// only then drop the old.
func Rotate(s state.State, rotation *storage.Rotation, rollout config.Rollout) *storage.Operation {
	name, next := rotation.GetKey(), rotation.GetGeneration()
	p := rotationPlan{key: name, trust: proto.CloneOf(s.Trust(name)), pace: pace(s, rollout)}
	op := &storage.Operation{Summary: "rotate " + KeyTitle(name), Rotation: rotation}
	trustNew := func(t *storage.Trust) { t.Accepted = append(t.Accepted, next) }
	useNew := func(t *storage.Trust) { t.Signer = next }
	refresh := func(t *storage.Trust) { t.KubeletsFrom = next }
	dropOld := func(t *storage.Trust) { t.Accepted = []uint32{next} }
	overlap := quiet("overlap", storage.Gate_GATE_OVERLAP)

	switch name {
	case state.BootstrapToken:
		// With no node named, this is the target of a rotation under way, which this one replaces.
		p.trust = proto.CloneOf(s.TargetOf("").GetKeys()[name])
		op.Phases = []*storage.Phase{
			p.atOnce("create the new token", storage.Gate_GATE_TOKENS, trustNew),
			p.atOnce("give it to the nodes", storage.Gate_GATE_DELIVERED, useNew),
		}
		if rotation.GetOverlap().AsDuration() == 0 {
			op.Phases = append(op.Phases, p.atOnce("delete the old token", storage.Gate_GATE_TOKENS, dropOld))
		}
		return op
	case state.SealingKey:
		op.Phases = []*storage.Phase{
			quiet("give the new key to the controllers", storage.Gate_GATE_SEALING_KEY),
			quiet("reseal", storage.Gate_GATE_RESEALED),
		}
	case state.EyewallCA:
		// Cross-certificates let the two generations meet in any order, so only the overlap must see every node.
		op.Phases = []*storage.Phase{
			p.atOnce("trust the new key", storage.Gate_GATE_DELIVERED, trustNew),
			p.atOnce("use the new key", storage.Gate_GATE_DELIVERED, useNew),
			overlap,
			p.atOnce("drop the old key", storage.Gate_GATE_DELIVERED, dropOld),
		}
	default:
		op.Exclusive = true
		op.Phases = []*storage.Phase{
			p.rolling("trust the new key", storage.Gate_GATE_HEALTHY, trustNew),
			p.rolling("use the new key", storage.Gate_GATE_HEALTHY, useNew),
		}
		// Until then the new key has signed nothing, so going back loses nothing.
		op.Phases[0].Revertible = true
		if name == state.KubernetesCA {
			op.Phases = append(op.Phases, p.rolling("renew the kubelets' certificates", storage.Gate_GATE_KUBELETS, refresh))
		}
		if name == state.ServiceAccountKey && rotation.GetOverlap().AsDuration() < TokenRefresh {
			// A kubelet that starts gets new tokens for all its pods.
			op.Phases = append(op.Phases, p.rolling("renew the pods' tokens", storage.Gate_GATE_HEALTHY, refresh))
		}
		op.Phases = append(op.Phases, overlap)
		if name == state.EncryptionKey {
			// After the overlap, since a controller that was absent could still write with the old key.
			op.Phases = append(op.Phases, quiet("rewrite every Secret", storage.Gate_GATE_REWRITTEN))
		}
		op.Phases = append(op.Phases, p.rolling("drop the old key", storage.Gate_GATE_HEALTHY, dropOld))
		if name == state.KubernetesCA || name == state.AggregationCA {
			op.Phases = append(op.Phases, quiet("clear it for extension servers", storage.Gate_GATE_FORGOTTEN))
		}
	}
	op.Phases = append(op.Phases, quiet("erase the old key from raft", storage.Gate_GATE_PURGED))
	return op
}

// KeyTitle names a key in a sentence.
func KeyTitle(name string) string {
	switch name {
	case state.BootstrapToken:
		return "the bootstrap token"
	case state.ServiceAccountKey, state.EncryptionKey, state.SealingKey:
		return "the " + name + " key"
	}
	return "the " + name + " CA"
}

// RenewLeaves plans new leaf certificates for every host. It needs no turn: Restart deals with
// the processes that do not reload them.
func RenewLeaves(s state.State) *storage.Operation {
	phase := quiet("renew", storage.Gate_GATE_SERVED)
	phase.Target = renewal(s, state.Leaves)
	return &storage.Operation{Summary: "renew the leaf certificates", Rotation: &storage.Rotation{Key: state.Leaves}, Phases: []*storage.Phase{phase}}
}

// Restart plans the restart of processes that go on serving a certificate that was replaced.
// processes are as state.Restart names them.
func Restart(s state.State, processes []string, rollout config.Rollout) *storage.Operation {
	phase := pace(s, rollout)
	phase.Name, phase.Gate, phase.Target = "restart", storage.Gate_GATE_HEALTHY, renewal(s, processes...)
	return &storage.Operation{Summary: "restart what has not reloaded its certificate", Exclusive: true, Phases: []*storage.Phase{phase}}
}

func renewal(s state.State, names ...string) *storage.Target {
	target := &storage.Target{Renewals: map[string]uint32{}}
	for _, name := range names {
		target.Renewals[name] = s.GetTarget().GetRenewals()[name] + 1
	}
	return target
}

func pace(s state.State, rollout config.Rollout) *storage.Phase {
	return &storage.Phase{
		Order: storage.Order_ORDER_ROLLING, Timeout: durationpb.New(rollout.Timeout.Std()),
		WaveSize: uint32(rollout.Wave(len(s.GetNodes()) - len(s.Controllers()))),
	}
}

func quiet(name string, gate storage.Gate) *storage.Phase {
	phase := &storage.Phase{Name: name, Order: storage.Order_ORDER_AT_ONCE, Gate: gate, Quiet: true}
	if gate == storage.Gate_GATE_DELIVERED {
		phase.Timeout = durationpb.New(deliveryWait)
	}
	return phase
}

// rotationPlan makes phases, each of whose targets builds on that of the last.
type rotationPlan struct {
	key   string
	trust *storage.Trust
	pace  *storage.Phase
}

func (p *rotationPlan) advance(change func(*storage.Trust)) *storage.Target {
	p.trust = proto.CloneOf(p.trust)
	change(p.trust)
	return &storage.Target{Keys: map[string]*storage.Trust{p.key: p.trust}}
}

func (p *rotationPlan) atOnce(name string, gate storage.Gate, change func(*storage.Trust)) *storage.Phase {
	phase := quiet(name, gate)
	phase.Target = p.advance(change)
	return phase
}

func (p *rotationPlan) rolling(name string, gate storage.Gate, change func(*storage.Trust)) *storage.Phase {
	phase := proto.CloneOf(p.pace)
	phase.Name, phase.Gate, phase.Target = name, gate, p.advance(change)
	return phase
}
