package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// shownBlockers keeps an error on one screen.
const shownBlockers = 8

// Create stores nothing if it fails. The next apply begins again, and finds done what is done.
func (r *clusterResource) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	var m clusterModel
	if response.Diagnostics.Append(request.Plan.Get(ctx, &m)...); response.Diagnostics.HasError() {
		return
	}
	defer r.settings.recall(ctx, m.connection, response.Private)()
	var seen sighting
	err := r.within(ctx, m, func(ctx context.Context, c *client.Client) (err error) {
		seen, err = m.create(ctx, c)
		return err
	})
	if err != nil {
		addClusterError(&response.Diagnostics, "The cluster did not come up", err)
		return
	}
	m.clusterFacts = seen.facts()
	response.Diagnostics.Append(seen.origin.keep(ctx, response.Private)...)
	response.Diagnostics.Append(response.State.Set(ctx, m)...)
}

func (m *clusterModel) create(ctx context.Context, c *client.Client) (sighting, error) {
	seen, err := observe(ctx, c, expectation{})
	if err != nil {
		return seen, err
	}
	p, err := m.propose(ctx, c, seen)
	if err == nil {
		err = p.checkCreation()
	}
	if err == nil && p.changes() {
		// An addon's pods may need workers. Their health is not waited for: this change may be what mends it.
		if err = awaitEnrolled(ctx, c, m.WaitForNodes.ValueInt64()); err == nil {
			_, err = c.ApplyConfig(ctx, p.change, logOperation(ctx))
		}
	}
	if err == nil {
		err = m.awaitGoal(ctx, c)
	}
	if err != nil {
		return seen, err
	}
	return observe(ctx, c, expectation{})
}

func (r *clusterResource) Update(ctx context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	var m, state clusterModel
	response.Diagnostics.Append(request.Plan.Get(ctx, &m)...)
	if response.Diagnostics.Append(request.State.Get(ctx, &state)...); response.Diagnostics.HasError() {
		return
	}
	defer r.settings.recall(ctx, m.connection, response.Private)()
	expected := expectedCluster(ctx, state, request.Private)
	err := r.within(ctx, m, func(ctx context.Context, c *client.Client) error {
		seen, err := observe(ctx, c, expected)
		if err != nil {
			return err
		}
		if err = m.update(ctx, c, state, seen); err == nil {
			state = m
			return nil
		}
		// The old file stays in the state, beside what the cluster has now. That is worth a moment after an interrupt too.
		if after, err := observeOnce(context.WithoutCancel(ctx), c, expected); err == nil {
			seen = after
		} else {
			seen.rolledOut = false
		}
		state.connection, state.clusterFacts = m.connection, seen.facts()
		return err
	})
	if err != nil {
		addClusterError(&response.Diagnostics, "The change of "+state.Name.ValueString()+" did not go through", err)
	} else {
		response.Diagnostics.Append(response.Private.SetKey(ctx, importedKey, nil)...)
	}
	response.Diagnostics.Append(response.State.Set(ctx, state)...)
}

// update fills in the facts that the plan left unknown.
func (m *clusterModel) update(ctx context.Context, c *client.Client, state clusterModel, seen sighting) error {
	p, err := m.propose(ctx, c, seen)
	if err != nil {
		return err
	}
	if p.changes() && state.outdatedBy(seen) {
		return state.outdated(seen)
	}
	revision := seen.Revision
	if p.changes() || !state.RolledOut.ValueBool() && !seen.rolledOut {
		p.change.ForceConflicts = true
		if revision, err = c.ApplyConfig(ctx, p.change, logOperation(ctx)); err != nil {
			return err
		}
	}
	// A lower number would be waited for while the workers that it leaves out are going.
	if m.WaitForNodes.ValueInt64() > state.WaitForNodes.ValueInt64() {
		if err := m.awaitGoal(ctx, c); err != nil {
			return err
		}
	}
	if m.LiveConfig.IsUnknown() {
		m.clusterFacts = factsOf(p.change.Cluster)
	}
	if m.Revision.IsUnknown() {
		m.Revision = types.Int64Value(int64(revision))
	}
	return nil
}

// within does work once the cluster answers, and bounds both by the timeout.
func (r *clusterResource) within(ctx context.Context, m clusterModel, work func(context.Context, *client.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, durationOr(m.Timeout, time.Hour))
	defer cancel()
	err := r.settings.use(ctx, m.connection, func(c *client.Client) error {
		if err := awaitCluster(ctx, c); err != nil {
			return err
		}
		return work(ctx, c)
	})
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("timed out after %s; apply again to go on waiting\n%w", m.Timeout.ValueString(), err)
	}
	return fmt.Errorf("interrupted; apply again to go on waiting\n%w", err)
}

func logOperation(ctx context.Context) func(*pb.Operation) {
	var last string
	return func(op *pb.Operation) {
		// What it waits for may quote a component, and so a secret.
		if now := op.GetPhase(); now != last && now != "" {
			last = now
			tflog.Info(ctx, fmt.Sprintf("operation %d is in the phase %q", op.GetId(), now))
		}
	}
}

func awaitEnrolled(ctx context.Context, c *client.Client, nodes int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var joined int64
	for changes := c.StatusChanges(ctx); joined < nodes; {
		select {
		case <-ctx.Done():
			return fmt.Errorf("only %d of %d nodes have joined; look at the others' logs, or lower wait_for_nodes", joined, nodes)
		case <-changes:
		}
		if response, err := c.GetStatus(ctx, &pb.GetStatusRequest{}); err == nil {
			joined = int64(response.GetStatus().GetNodes().GetEnrolled())
		} else if !unanswered(err) && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

func (m *clusterModel) awaitGoal(ctx context.Context, c *client.Client) error {
	condition := pb.Condition(pb.Condition_value["CONDITION_"+strings.ToUpper(m.WaitFor.ValueString())])
	var last []*pb.Problem
	_, err := c.Wait(ctx, client.Goal{Condition: condition, Nodes: int(m.WaitForNodes.ValueInt64())}, func(now []*pb.Problem) { last = now })
	if err == nil || ctx.Err() == nil || len(last) == 0 {
		return err
	}
	var text strings.Builder
	for _, problem := range last[:min(len(last), shownBlockers)] {
		text.WriteString("\n  " + health.Describe(problem))
	}
	return errors.New("this is in the way, and `ctl status` tells more:" + text.String())
}
