// Package plan works out what a new config would do to a cluster. It applies the change to a copy
// of the state and compares the bundles, so the plan comes from the same renderer as the rollout.
package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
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
)

// Proposal is a plan and the commands that carry it out.
type Proposal struct {
	Plan *pb.Plan
	// Uploads come first. Both are nil if the change changes nothing.
	Uploads []*storage.Command
	Accept  *storage.Command
}

// Make plans the change from the newest config of s to next.
func Make(s state.State, resolver *desired.Resolver, next *config.Cluster, source Source) (*Proposal, error) {
	live, err := resolver.Newest(s)
	if err != nil {
		return nil, err
	}
	p := &Proposal{Plan: &pb.Plan{Cluster: live.Name, BaseRevision: s.GetRevision(), Warnings: next.Warnings()}}
	var paths []string
	for _, change := range config.Diff(live, next) {
		p.Plan.Fields = append(p.Plan.Fields, &pb.FieldChange{Path: change.Path, Old: change.Old, New: change.New})
		paths = append(paths, change.Path)
	}
	if len(paths) == 0 {
		return p, nil
	}
	for _, node := range s.SortedNodes() {
		if err := desired.CheckHost(next, node, desired.OnLoopback(s)); err != nil {
			cause, _, _ := strings.Cut(err.Error(), ";")
			return nil, refusal.Precondition.Errorf("the change does not fit a node: with it, %s", cause)
		}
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
	for _, phase := range op.GetPhases() {
		p.Plan.Phases = append(p.Plan.Phases, phase.GetName())
	}
	p.Uploads, p.Accept = uploads, &storage.Command{Audit: fmt.Sprintf("%s, as revision %d: %s", source, revision.GetNumber(), op.GetSummary()), Action: &storage.Command_AddRevision{AddRevision: &storage.AddRevision{
		Base: s.GetRevision(), Revision: revision, Operation: op, Pools: desired.PoolNames(next),
	}}}
	after := s
	for _, command := range append(slices.Clip(uploads), p.Accept) {
		if after, _, err = state.Apply(after, command); err != nil {
			return nil, err
		}
	}

	// A resolver of its own keeps a state that may never be out of the leader's cache.
	c := comparison{plan: p.Plan, state: after, resolver: desired.NewResolver(resolver.SealingKeys()), from: s.GetRevision(), to: revision.GetNumber()}
	if err := c.compare(); err != nil {
		return nil, err
	}
	last := op.GetPhases()[len(op.GetPhases())-1]
	for _, object := range p.Plan.GetObjects() {
		if !slices.Contains(last.GetAddons(), object.GetAddon()) {
			last.Addons = append(last.Addons, object.GetAddon())
		}
		// Going back mends what ran before. An addon that is new and never comes up has broken
		// nothing, and undoing the change would take the good ones with it.
		if object.GetAction() == pb.ObjectAction_OBJECT_ACTION_UPDATE {
			last.Revertible = op.GetPhases()[len(op.GetPhases())-2].GetRevertible()
		}
	}
	describeConsequences(p.Plan, live, next, len(s.Controllers()))
	return p, nil
}

func summary(paths []string) string {
	if len(paths) > 2 {
		return fmt.Sprintf("change %s and %d more fields", paths[0], len(paths)-1)
	}
	return "change " + strings.Join(paths, " and ")
}

// conflicts returns the paths that a toggle or a set has changed since the last whole file.
func conflicts(s state.State, paths []string) []*pb.Conflict {
	var found []*pb.Conflict
	for _, path := range paths {
		revision := s.GetRevisions()[s.GetRevision()]
		for revision != nil && Source(revision.GetSource()) != File && !slices.Contains(revision.GetChangedPaths(), path) {
			revision = s.GetRevisions()[revision.GetBase()]
		}
		if source := Source(revision.GetSource()); source == Set || source == Toggle {
			found = append(found, &pb.Conflict{Path: path, Actor: revision.GetActor(), Revision: revision.GetNumber()})
		}
	}
	return found
}
