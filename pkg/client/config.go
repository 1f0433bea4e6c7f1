package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// LiveConfig is the newest config that was accepted and not reverted. Its rollout may still be under way.
type LiveConfig struct {
	// Cluster is the caller's to change.
	Cluster  *config.Cluster
	Revision uint32
	// Redacted says that it has config.Hidden in place of its secrets, as it does for a viewer.
	Redacted bool
}

// Config returns the cluster's config.
func (c *Client) Config(ctx context.Context) (LiveConfig, error) {
	response, err := c.GetConfig(ctx, &pb.GetConfigRequest{})
	if err != nil {
		return LiveConfig{}, err
	}
	cluster, err := config.FromJSON([]byte(response.GetFile()))
	if err != nil {
		return LiveConfig{}, err
	}
	cluster.Release = release.FromProto(response.GetRelease())
	return LiveConfig{Cluster: cluster, Revision: response.GetRevision(), Redacted: response.GetRedacted()}, nil
}

// ConfigChange asks for a whole config, as `ctl apply` does.
type ConfigChange struct {
	// Cluster comes from Config or from a loader of package config.
	Cluster *config.Cluster
	// IfRevision makes ApplyConfig fail with codes.Aborted unless this is still the newest revision. Zero means any.
	IfRevision uint32
	// ForceConflicts goes ahead although the change undoes a toggle or a `ctl config set`.
	ForceConflicts bool
	// SkipDryRun does not try new and changed objects on an apiserver first.
	SkipDryRun bool
	// IgnoreFindings are the IDs of findings of the upgrade check that are not to stop the change.
	IgnoreFindings []string
}

func (change ConfigChange) file() (*pb.Change, error) {
	if change.Cluster == nil {
		return nil, errors.New("the change has no Cluster; take one from Config, or load one")
	}
	return &pb.Change{Kind: &pb.Change_File{File: string(change.Cluster.JSON())}}, nil
}

// PlanConfig returns what ApplyConfig would do. The plan has no Fields if the cluster has this config already.
func (c *Client) PlanConfig(ctx context.Context, change ConfigChange) (*pb.Plan, error) {
	file, err := change.file()
	if err != nil {
		return nil, err
	}
	request := &pb.PlanChangeRequest{Change: file, SkipDryRun: change.SkipDryRun, IgnoreFindings: change.IgnoreFindings}
	response, err := c.PlanChange(ctx, request)
	return response.GetPlan(), err
}

// DescribePlan returns a plan as `ctl plan` prints it. That leaves out its Warnings.
func DescribePlan(plan *pb.Plan) string {
	var text strings.Builder
	describe.PlanAndUnmet(&text, plan)
	return text.String()
}

// ApplyConfig makes a change, and returns its revision once the cluster matches that. progress is as for WaitOperation.
//
// A rollout that is undone, fails or pauses gives an *OperationError, whose text lacks the config's secrets. If ctx ends
// first, the rollout goes on, and the same call with the new revision waits for it again.
func (c *Client) ApplyConfig(ctx context.Context, change ConfigChange, progress func(*pb.Operation)) (revision uint32, err error) {
	file, err := change.file()
	if err != nil {
		return 0, err
	}
	accepted, err := c.ApplyChange(ctx, &pb.ApplyChangeRequest{
		Change: file, IfRevision: change.IfRevision, ForceConflicts: change.ForceConflicts,
		SkipDryRun: change.SkipDryRun, IgnoreFindings: change.IgnoreFindings,
	})
	if accepted.GetOperation() == nil {
		return accepted.GetRevision(), err
	}
	id, revision := accepted.GetOperation().GetId(), cmp.Or(accepted.GetOperation().GetRevision(), accepted.GetRevision())
	_, secrets := change.Cluster.Redacted()
	op, err := c.WaitOperation(ctx, id, progress)
	if err != nil {
		return 0, fmt.Errorf("operation %d goes on, and waits for %s; watch it with `ctl operation watch %[1]d`: %[3]w", id,
			describe.Scrubber(secrets)(cmp.Or(op.GetWaitingFor(), "its next step")), err)
	}
	if failed, ok := errors.AsType[*OperationError](Outcome(op)); ok {
		failed.text = describe.Scrubber(secrets)(failed.text)
		return 0, failed
	}
	// A rollout answers only for what it changed.
	response, err := c.GetStatus(ctx, &pb.GetStatusRequest{})
	if err != nil {
		return 0, fmt.Errorf("revision %d is rolled out, but it is not known whether the cluster matches all of it: %w", revision, err)
	}
	if unmet := response.GetStatus().GetUnmet(); len(unmet) > 0 {
		return 0, errors.New(describe.Scrubber(secrets)(describe.Unmet(revision, unmet)))
	}
	return revision, nil
}
