package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Rotation is a rotation's plan and the command that carries it out.
type Rotation struct {
	Plan    *pb.RotationPlan
	Command *storage.Command
}

// RotationOptions are what an operator may choose.
type RotationOptions struct {
	// Overlap is nil for the key's default.
	Overlap *durationpb.Duration
	Force   bool
	// Urgent lets a new service-account key sign before outside verifiers have had time to fetch it. Other keys have no such wait.
	Urgent bool
}

// Rotate plans the replacement of a key, or with state.Leaves of the leaf certificates. If one is under
// way, the command amends that.
func Rotate(s state.State, resolver *desired.Resolver, name string, options RotationOptions, now time.Time) (*Rotation, error) {
	live, err := resolver.Newest(s)
	if err != nil {
		return nil, err
	}
	key := keys.Named(name)
	if options.Overlap.AsDuration() < 0 || options.Overlap != nil && !key.Stored() {
		return nil, refusal.InvalidField("overlap", "an overlap cannot be negative, and the leaf certificates and the sealing key have none")
	}
	var podsWait time.Duration
	if !options.Urgent {
		podsWait = desired.PodsWait(s, name, now)
	}
	options.Urgent = options.Urgent && operation.PublishesFirst(s, name)
	earlier := s.Rotating(name)
	if earlier != nil && key.Method != keys.Preempting {
		r := amend(live, earlier, options)
		if name == state.EyewallCA {
			r.Plan.Consequences = append(r.Plan.Consequences, stillOnOldCA(s, earlier.GetRotation(), now)...)
		}
		return r, nil
	}

	start := &storage.StartOperation{Operation: operation.RenewLeaves(s)}
	if key.Method != keys.Reissuing {
		rotation := &storage.Rotation{
			Key: name, Force: options.Force, Urgent: options.Urgent, Overlap: cmp.Or(options.Overlap, defaultOverlap(live, key)),
		}
		// The rotation that this one replaces may be for a leak.
		if earlier != nil && earlier.GetRotation().GetOverlap().AsDuration() < rotation.GetOverlap().AsDuration() {
			rotation.Overlap = earlier.GetRotation().GetOverlap()
		}
		if key.Stored() {
			rotation.Generation = s.NextGeneration(name)
			if start.Key, err = resolver.NextKey(s, name, now); err != nil {
				return nil, err
			}
		}
		start.Operation = operation.RotateAfterPods(s, rotation, live.Rollout, podsWait)
	}
	op := start.GetOperation()
	r := &Rotation{
		Plan:    &pb.RotationPlan{Cluster: live.Name, Summary: op.GetSummary(), Consequences: rotationConsequences(s, op.GetRotation(), now)},
		Command: &storage.Command{Audit: op.GetSummary(), Action: &storage.Command_StartOperation{StartOperation: start}},
	}
	r.Plan.Consequences = append(r.Plan.Consequences, describePublishing(s, op.GetRotation())...)
	r.Plan.Consequences = append(r.Plan.Consequences, inheritedConsequences(s, key, podsWait, now)...)
	unnoticed := key.Method == keys.Resealing || key.Method == keys.Preempting && op.GetRotation().GetOverlap().AsDuration() > 0
	r.Plan.Disruptive = !unnoticed
	after, _, err := state.Apply(s, r.Command)
	if err != nil {
		return nil, err
	}
	r.Plan.Phases, err = describePhases(after, desired.NewResolver(resolver.SealingKeys()), op)
	restarts := func(component string) bool {
		return slices.ContainsFunc(r.Plan.GetPhases(), func(p *pb.RotationPhase) bool {
			return slices.Contains(p.GetControllerRestarts(), component)
		})
	}
	if causesOutage(s, restarts) {
		r.Plan.Consequences = append(r.Plan.Consequences, outage)
	}
	return r, err
}

func defaultOverlap(live *config.Cluster, key keys.Key) *durationpb.Duration {
	if key.Material == keys.Token {
		return durationpb.New(live.BootstrapToken.Overlap.Std())
	}
	return durationpb.New(key.Overlap)
}

func amend(live *config.Cluster, op *storage.Operation, options RotationOptions) *Rotation {
	r := &Rotation{
		Plan: &pb.RotationPlan{
			Cluster: live.Name, Summary: op.GetSummary(), UnderWay: op.GetId(),
			Disruptive: options.Force || options.Urgent || options.Overlap != nil,
		},
		Command: &storage.Command{Audit: fmt.Sprintf("go on with operation %d", op.GetId()), Action: &storage.Command_AmendRotation{
			AmendRotation: &storage.AmendRotation{Id: op.GetId(), Overlap: options.Overlap, Force: options.Force, Urgent: options.Urgent},
		}},
	}
	if options.Overlap != nil {
		overlap := config.Duration(options.Overlap.AsDuration())
		r.Command.Audit += fmt.Sprintf(", with an overlap of %s", overlap)
		r.Plan.Consequences = append(r.Plan.Consequences,
			fmt.Sprintf("whatever rests on the old key stops working %s after the overlap began", overlap))
	}
	if options.Urgent {
		r.Command.Audit += ", urgently"
		r.Plan.Consequences = append(r.Plan.Consequences, unpublished)
	}
	if options.Force {
		r.Command.Audit += ", without absent nodes"
		r.Plan.Consequences = append(r.Plan.Consequences, forceConsequence(keys.Named(op.GetRotation().GetKey())))
	}
	return r
}

// describePhases renders each phase for one controller and one worker. Keys change all alike.
func describePhases(s state.State, resolver *desired.Resolver, op *storage.Operation) (phases []*pb.RotationPhase, err error) {
	var worker *storage.Node
	for _, node := range s.SortedNodes() {
		if node.GetController() == nil {
			worker = node
			break
		}
	}
	target := s.GetTarget()
	for _, phase := range op.GetPhases() {
		before, shown := target, &pb.RotationPhase{Name: phase.GetName()}
		target, phases = state.Overlay(target, phase.GetTarget()), append(phases, shown)
		if phase.GetQuiet() {
			continue
		}
		controller := s.Node(s.GetApplier())
		for node, restarts := range map[*storage.Node]*[]string{controller: &shown.ControllerRestarts, worker: &shown.WorkerRestarts} {
			if node == nil {
				continue
			}
			was, wasErr := specFor(s, resolver, before, node)
			now, nowErr := specFor(s, resolver, target, node)
			if err := errors.Join(wasErr, nowErr); err != nil {
				return nil, err
			}
			if *restarts = compareHost(was, now).GetRestarts(); phase.GetGate() == storage.Gate_GATE_KUBELETS {
				*restarts = append(*restarts, bundle.Kubelet)
			}
		}
	}
	return phases, nil
}
