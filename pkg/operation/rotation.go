package operation

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/internal/undo"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// TokenRefresh is how long kubelets may take to replace every projected token, 24 hours, with an hour to spare.
const TokenRefresh = keys.TokenRefresh

// KeyTitle names a key in a sentence.
func KeyTitle(name string) string { return keys.Named(name).Title }

// Rotate plans a rotation. Each key takes the same steps, so that whatever is signed or encrypted at
// any moment is accepted by all: trust the new everywhere, use it, replace what the old one made, and
// only then drop the old.
func Rotate(s state.State, rotation *storage.Rotation, rollout config.Rollout) *storage.Operation {
	return RotateAfterPods(s, rotation, rollout, 0)
}

// RotateAfterPods is Rotate with time, between trusting and using the new key, to restart the pods that know only the old one.
func RotateAfterPods(s state.State, rotation *storage.Rotation, rollout config.Rollout, wait time.Duration) *storage.Operation {
	key := keys.Named(rotation.GetKey())
	r := &rotationPlan{key: key, rotation: rotation, trust: s.Trust(key.Name), publishes: PublishesFirst(s, key.Name), podsWait: wait}
	op := &storage.Operation{Kind: kind.Rotation, Summary: "rotate " + key.Title, Rotation: rotation}
	switch key.Method {
	case keys.Preempting:
		// With no node named, this is the target of a rotation under way, which this one replaces.
		r.trust = s.TargetOf("").GetKeys()[key.Name]
		op.Phases = r.tokenPhases()
	case keys.Resealing:
		op.Phases = []*storage.Phase{
			background("give the new key to the controllers", task.DeliverSealingKey, nil),
			background("reseal", task.Reseal, nil),
			purge(),
		}
	case keys.CrossSigned:
		// Only the overlap must see every node.
		op.Phases = []*storage.Phase{
			atOnce("trust the new key", storage.Gate_GATE_DELIVERED, r.trustNew()),
			atOnce("use the new key", storage.Gate_GATE_DELIVERED, r.useNew()),
			overlap(),
			atOnce("drop the old key", storage.Gate_GATE_DELIVERED, r.dropOld()),
			purge(),
		}
	default:
		op.Exclusive, op.Phases = true, r.rollingPhases(paceOf(s, rollout))
	}
	return op
}

func overlap() *storage.Phase { return atOnce("overlap", storage.Gate_GATE_OVERLAP, nil) }

func purge() *storage.Phase { return background("erase the old key from raft", task.PurgeKeys, nil) }

// rotationPlan makes targets, each of which builds on the last.
type rotationPlan struct {
	key      keys.Key
	rotation *storage.Rotation
	trust    *storage.Trust
	// publishes is true if outside verifiers get time to fetch the new key.
	publishes bool
	podsWait  time.Duration
}

func (r *rotationPlan) tokenPhases() []*storage.Phase {
	phases := []*storage.Phase{
		background("create the new token", task.CheckTokens, r.trustNew()),
		atOnce("give it to the nodes", storage.Gate_GATE_DELIVERED, r.useNew()),
	}
	if r.rotation.GetOverlap().AsDuration() == 0 {
		phases = append(phases, background("delete the old token", task.CheckTokens, r.dropOld()))
	}
	return phases
}

func (r *rotationPlan) rollingPhases(p pace) []*storage.Phase {
	steps := []undo.Step{{Phase: p.rolling("trust the new key", storage.Gate_GATE_HEALTHY, r.trustNew())}}
	if r.publishes && !r.rotation.GetUrgent() {
		steps = append(steps, undo.Step{Phase: waiting("publish the new key", PublishWait)})
	}
	if r.podsWait > 0 {
		steps = append(steps, undo.Step{Phase: waiting("let pods be restarted", r.podsWait)})
	}
	steps = append(steps, undo.Step{Phase: p.rolling("use the new key", storage.Gate_GATE_HEALTHY, r.useNew()), Cost: undo.Something})
	phases := undo.Mark(steps...)
	if r.key.SignsKubelets {
		phases = append(phases, p.rolling("renew the kubelets' certificates", storage.Gate_GATE_KUBELETS, r.refreshKubelets()))
	}
	if r.key.SignsPods && r.rotation.GetOverlap().AsDuration() < TokenRefresh {
		// A kubelet that starts gets new tokens for all its pods.
		phases = append(phases, p.rolling("renew the pods' tokens", storage.Gate_GATE_HEALTHY, r.refreshKubelets()))
	}
	phases = append(phases, overlap())
	if r.key.EncryptsSecrets {
		// After the overlap, since a controller that was absent could still write with the old key.
		phases = append(phases, background("rewrite every Secret", task.RewriteSecrets, nil))
	}
	phases = append(phases, p.rolling("drop the old key", storage.Gate_GATE_HEALTHY, r.dropOld()))
	if r.key.Published {
		phases = append(phases, background("clear it for extension servers", task.ForgetAuthorities, nil))
	}
	return append(phases, purge())
}

func (r *rotationPlan) trustNew() *storage.Target {
	return r.advance(func(t *storage.Trust, next uint32) { t.Accepted = append(t.Accepted, next) })
}

func (r *rotationPlan) useNew() *storage.Target {
	return r.advance(func(t *storage.Trust, next uint32) { t.Signer = next })
}

func (r *rotationPlan) refreshKubelets() *storage.Target {
	return r.advance(func(t *storage.Trust, next uint32) { t.KubeletsFrom = next })
}

func (r *rotationPlan) dropOld() *storage.Target {
	return r.advance(func(t *storage.Trust, next uint32) { t.Accepted = []uint32{next} })
}

func (r *rotationPlan) advance(change func(t *storage.Trust, next uint32)) *storage.Target {
	r.trust = proto.CloneOf(r.trust)
	change(r.trust, r.rotation.GetGeneration())
	return &storage.Target{Keys: map[string]*storage.Trust{r.key.Name: r.trust}}
}
