package desired

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
	"github.com/eyewall-k8s/eyewall/pkg/internal/undo"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// maxRevertAfter is how long a node that is cut off waits for a change to turn healthy. Images are
// pulled by then, and starting takes seconds.
const maxRevertAfter = time.Minute

// keptFormats covers the parts of the largest cluster a few times over.
const keptFormats = 1 << 16

// Bundle is the content of a node's bundle.
type Bundle struct {
	Parts []*pb.Part
	Hash  string
}

// Bundle returns what a node should have. For a node that was asked for before, it only looks that up.
func (r *Resolver) Bundle(s state.State, node *storage.Node) (*Bundle, error) {
	r.fleetMu.Lock()
	defer r.fleetMu.Unlock()
	f := r.fleetOf(s)
	rendered, err := r.renderingOf(f, node, nil, false)
	if err != nil {
		return nil, err
	}
	b, err := f.bundle(rendered, node)
	trial, reboot, yields := trialOf(f.moving, node), f.reboots[node.GetId()], f.yielding[node.GetName()]
	if (trial != nil || reboot != nil || yields) && err == nil {
		part, err := bundle.NewPart(&pb.Spec{Trial: trial, Reboot: reboot, YieldVirtualIp: yields})
		parts := append(slices.Clip(b.Parts), part)
		return &Bundle{parts, bundle.Hash(parts)}, err
	}
	return b, err
}

// Obeys reports whether a nodelet that has stated this bundle format would obey all of a bundle. One that would not is never sent it.
func (r *Resolver) Obeys(stated uint32, b *Bundle) bool {
	if stated >= format.NewestBundle {
		return true
	}
	r.formatsMu.Lock()
	defer r.formatsMu.Unlock()
	if len(r.formats) > keptFormats {
		clear(r.formats)
	}
	for _, part := range b.Parts {
		if r.formats[part.GetHash()] == 0 {
			spec, err := bundle.Open([]*pb.Part{part})
			if err != nil {
				return false
			}
			r.formats[part.GetHash()] = format.Of(spec)
		}
		if r.formats[part.GetHash()] > release.Stated(stated) {
			return false
		}
	}
	return true
}

// Step returns a node's bundle without the target of an operation's present phase, and with it. One
// that cannot be rendered is empty.
func (r *Resolver) Step(s state.State, op *storage.Operation, node *storage.Node) (before, after Bundle) {
	r.fleetMu.Lock()
	defer r.fleetMu.Unlock()
	f := r.fleetOf(s)
	under := func(moved bool) Bundle {
		if rendered, err := r.renderingOf(f, node, op, moved); err == nil {
			if b, err := f.bundle(rendered, node); err == nil {
				return *b
			}
		}
		return Bundle{}
	}
	return under(false), under(true)
}

// PartsFor returns the bundle that a node would have under a target.
func (r *Resolver) PartsFor(s state.State, target *storage.Target, node *storage.Node) ([]*pb.Part, error) {
	r.fleetMu.Lock()
	defer r.fleetMu.Unlock()
	f := r.fleetOf(s)
	rendered, err := r.rendering(f, target)
	if err != nil {
		return nil, err
	}
	b, err := f.bundle(rendered, node)
	if err != nil {
		return nil, err
	}
	return b.Parts, nil
}

// trialOf returns nil unless a rollout has moved the node.
func trialOf(ops []*storage.Operation, node *storage.Node) *pb.Trial {
	for _, op := range ops {
		if op.GetEndTime() != nil || state.Queued(op) || !state.HasMoved(op, node.GetName()) {
			continue
		}
		phase := state.CurrentPhase(op)
		if phase.GetOrder() != storage.Order_ORDER_ROLLING || op.GetAllMoved() {
			continue
		}
		trial := &pb.Trial{Id: fmt.Sprintf("%d/%d", op.GetId(), op.GetPhase())}
		if undo.Possible(op) {
			trial.RevertAfter = durationpb.New(min(phase.GetTimeout().AsDuration(), maxRevertAfter))
		}
		// All controllers get the same flags, so the first speaks for the rest. Only a change of config has new ones, and an adoption.
		newFlags := kind.ChangesConfig(op) || phase.GetTarget().GetStage() == adoption.ControlPlane
		if newFlags && node.GetController().GetServing() && len(op.GetMoved()) == 1 {
			trial.LeadThrough = render.AdminEndpoint(RenderNode(node))
		}
		return trial
	}
	return nil
}
