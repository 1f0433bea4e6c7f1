// Package plan works out what a new config would do to a cluster. It applies the change to a copy
// of the state and compares the bundles, so the plan comes from the same renderer as the rollout.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
	"github.com/eyewall-k8s/eyewall/pkg/internal/undo"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Source is how a revision was made.
type Source string

// The sources. A file states every field; the others speak only of those that they change.
const (
	File     Source = "apply"
	Set      Source = "set"
	Toggle   Source = "toggle"
	Rollback Source = "rollback"
	// Upgrade also raises the format of the state.
	Upgrade Source = "upgrade"
)

// Proposal is a plan and the commands that carry it out.
type Proposal struct {
	Plan *pb.Plan
	// Uploads come first. They and Accept are nil if the change makes no revision.
	Uploads []*storage.Command
	Accept  *storage.Command
	// Raise comes before them all. It is nil unless the format of the state rises.
	Raise *storage.Command
	// BundleFormats holds, by node, the format of the bundle that it would get.
	BundleFormats map[string]uint32

	sides sides
}

// Make plans the change from the newest config of s to next.
func Make(s state.State, resolver *desired.Resolver, next *config.Cluster, source Source) (*Proposal, error) {
	live, err := resolver.Newest(s)
	if err != nil {
		return nil, err
	}
	p := &Proposal{Plan: &pb.Plan{Cluster: live.Name, BaseRevision: s.GetRevision(), Warnings: warningsOf(s, next)}}
	if source == Upgrade && s.GetFormat() < format.Newest {
		if s, err = p.raiseFormat(s); err != nil {
			return nil, err
		}
	}
	if next.Release == nil && source != Upgrade {
		// A config that was loaded by itself has no release yet, and only an upgrade may change the cluster's.
		next = next.Clone()
		next.Release = live.Release
	}
	changes := changedFields(live, next)
	if p.Plan.Fields = append(p.Plan.Fields, changes...); len(changes) == 0 {
		return p, nil
	}
	var paths []string
	for _, change := range changes {
		paths = append(paths, change.GetPath())
	}
	if err := cmp.Or(checkWatched(s, live, next), checkFit(s, next), checkVirtualIP(live, next)); err != nil {
		return nil, err
	}
	if source == File {
		p.Plan.Conflicts = conflicts(s, paths)
	}

	revision, uploads, err := resolver.Pack(s, next)
	if err != nil {
		return nil, err
	}
	revision.Source, revision.ChangedPaths = string(source), paths
	op, err := rollout(s, resolver, live, next, revision.GetNumber(), summary(paths))
	if err != nil {
		return nil, err
	}
	p.Uploads, p.Accept = uploads, &storage.Command{
		Audit: fmt.Sprintf("%s, as revision %d: %s", source, revision.GetNumber(), op.GetSummary()),
		Action: &storage.Command_AddRevision{AddRevision: &storage.AddRevision{
			Base: s.GetRevision(), Revision: revision, Operation: op, Pools: desired.PoolNames(next),
		}},
	}
	p.sides = sides{live: live, next: next, updates: map[*pb.ObjectChange][2][]byte{}}
	if s.Watching() {
		return p, p.record(s, resolver)
	}
	if err := p.rehearse(s, resolver); err != nil {
		return nil, err
	}
	describeConsequences(p.Plan, s, live, next)
	describeVirtualIP(p.Plan, live, next)
	p.moveIdentity(live, next)
	p.Plan.Consequences = append(p.Plan.Consequences, hardeningConsequences(live, next)...)
	return p, nil
}

func changedFields(from, to *config.Cluster) []*pb.FieldChange {
	changes := release.Diff(from.Release, to.Release)
	for _, change := range config.Diff(from, to) {
		changes = append(changes, &pb.FieldChange{Path: change.Path, Old: change.Old, New: change.New})
	}
	return changes
}

// raiseFormat returns s as it would be afterwards.
func (p *Proposal) raiseFormat(s state.State) (state.State, error) {
	raise := &storage.RaiseFormat{Format: format.Newest}
	for _, node := range s.Controllers() {
		raise.ControllerIds = append(raise.ControllerIds, node.GetId())
	}
	p.Raise = &storage.Command{
		Audit:  fmt.Sprintf("raise the format of the state from %d to %d", s.GetFormat(), format.Newest),
		Action: &storage.Command_RaiseFormat{RaiseFormat: raise},
	}
	p.Plan.Fields = append(p.Plan.Fields, &pb.FieldChange{
		Path: "release.format", Old: fmt.Sprint(s.GetFormat()), New: fmt.Sprint(format.Newest),
	})
	p.Plan.Disruptive = true
	p.Plan.Consequences = append(p.Plan.Consequences,
		"the controllers' packages can no longer be downgraded, even if the rollout is reverted; take a backup first")
	s, _, err := state.Apply(s, p.Raise)
	return s, err
}

func checkFit(s state.State, next *config.Cluster) error {
	for _, node := range s.SortedNodes() {
		if err := desired.CheckHost(next, node, desired.OnLoopback(s)); err != nil {
			cause, _, _ := strings.Cut(err.Error(), ";")
			return refusal.Precondition.Errorf("the change does not fit a node: with it, %s", cause)
		}
	}
	return format.CheckConfig(next, s.GetFormat())
}

// rehearse applies the proposal to a copy of s, and completes the plan and the operation with what that shows.
func (p *Proposal) rehearse(s state.State, resolver *desired.Resolver) (err error) {
	after, add := s, p.Accept.GetAddRevision()
	for _, command := range append(slices.Clip(p.Uploads), p.Accept) {
		if after, _, err = state.Apply(after, command); err != nil {
			return err
		}
	}
	p.BundleFormats = map[string]uint32{}
	// A resolver of its own keeps a state that may never be out of the leader's cache.
	c := comparison{
		plan: p.Plan, sides: &p.sides, formats: p.BundleFormats, state: after, resolver: desired.NewResolver(resolver.SealingKeys()),
		from: s.GetRevision(), to: add.GetRevision().GetNumber(),
	}
	if err := c.compare(); err != nil {
		return err
	}
	op := add.GetOperation()
	for _, phase := range op.GetPhases() {
		p.Plan.Phases = append(p.Plan.Phases, phase.GetName())
	}
	last := op.GetPhases()[len(op.GetPhases())-1]
	for _, object := range p.Plan.GetObjects() {
		if !slices.Contains(last.GetAddons(), object.GetAddon()) {
			last.Addons = append(last.Addons, object.GetAddon())
		}
	}
	undo.MarkAddons(op, p.Plan.GetObjects())
	return nil
}

func summary(paths []string) string {
	if len(paths) > 2 {
		return fmt.Sprintf("change %s and %d more fields", paths[0], len(paths)-1)
	}
	return "change " + strings.Join(paths, " and ")
}

// conflicts returns the paths that a toggle, a set or an upgrade has changed since the last whole file.
func conflicts(s state.State, paths []string) []*pb.Conflict {
	var found []*pb.Conflict
	for _, path := range paths {
		revision := s.GetRevisions()[s.GetRevision()]
		for revision != nil && Source(revision.GetSource()) != File && !slices.Contains(revision.GetChangedPaths(), path) {
			revision = s.GetRevisions()[revision.GetBase()]
		}
		if source := Source(revision.GetSource()); source == Set || source == Toggle || source == Upgrade {
			found = append(found, &pb.Conflict{Path: path, Actor: revision.GetActor(), Revision: revision.GetNumber()})
		}
	}
	return found
}
