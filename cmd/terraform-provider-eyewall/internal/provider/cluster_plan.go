package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/clusterfile"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// planTimeout is ctl's. The largest addons take seconds to check.
const planTimeout = 2 * time.Minute

// ModifyPlan asks the cluster even if no attribute has changed, since the cluster or a file that the config names may have.
// Eyewall's plan is a warning and no attribute, because it changes as nodes and pods come and go.
func (r *clusterResource) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	var m, state clusterModel
	diagnostics, creating := &response.Diagnostics, request.State.Raw.IsNull()
	if !creating {
		diagnostics.Append(request.State.Get(ctx, &state)...)
	}
	if request.Plan.Raw.IsNull() {
		diagnostics.AddWarning("Destroying eyewall_cluster deletes nothing",
			"The cluster "+state.Name.ValueString()+" only leaves the state. It runs for as long as its machines do.")
		return
	}
	if diagnostics.Append(request.Plan.Get(ctx, &m)...); diagnostics.HasError() {
		return
	}
	m.clusterFacts = clusterFacts{
		Name: types.StringUnknown(), Revision: types.Int64Unknown(), KubernetesVersion: types.StringUnknown(),
		LiveConfig: types.MapUnknown(types.StringType), RolledOut: types.BoolUnknown(),
	}
	var err error
	if creating {
		err = r.planCreation(ctx, &m, diagnostics)
	} else {
		defer r.settings.recall(ctx, state.connection, response.Private)()
		err = r.planUpdate(ctx, &m, state, request.Private, diagnostics)
	}
	if err != nil {
		addClusterError(diagnostics, "Cannot plan the cluster's change", err)
		return
	}
	diagnostics.Append(response.Plan.Set(ctx, m)...)
}

// planCreation shows Eyewall's plan if the cluster is there already, and else only checks the file.
func (r *clusterResource) planCreation(ctx context.Context, m *clusterModel, diagnostics *diag.Diagnostics) error {
	if !m.fileKnown() {
		return nil
	}
	if r.settings.canOpen(m.connection) {
		c, err := r.settings.open(ctx, m.connection)
		if err != nil {
			return err
		}
		defer c.Close()
		if seen, err := observeOnce(ctx, c, expectation{}); err == nil {
			p, err := m.propose(ctx, c, seen)
			if err != nil {
				return err
			}
			m.Name, m.KubernetesVersion = types.StringValue(p.change.Cluster.Name), types.StringValue(p.change.Cluster.KubernetesVersion)
			p.show(diagnostics, false)
			return p.checkCreation()
		}
	}
	return m.checkFile(ctx, diagnostics)
}

func (r *clusterResource) planUpdate(
	ctx context.Context, m *clusterModel, state clusterModel, private privateState, diagnostics *diag.Diagnostics,
) error {
	m.Name = state.Name
	unseen := func(reason string) {
		diagnostics.AddWarning("Eyewall's plan for "+state.Name.ValueString()+" is not known yet", reason+". The apply makes the cluster "+
			"match the file, and undoes any change made with ctl. To see that first, apply the rest with -exclude or -target.")
	}
	if !m.fileKnown() {
		unseen("The cluster file depends on values that are known only after the apply")
		return nil
	}
	// While a controller is being replaced, the new servers are unknown and the old ones still answer.
	to, known := m.connection, r.settings.canOpen(m.connection)
	if !known {
		to = state.connection
	}
	var seen sighting
	c, err := r.settings.open(ctx, to)
	if err == nil {
		defer c.Close()
		seen, err = observe(ctx, c, expectedCluster(ctx, state, private))
	}
	if err != nil && !known {
		unseen("The credentials or the servers are known only after the apply")
		return m.checkFile(ctx, diagnostics)
	} else if err != nil {
		return err
	}
	// Credentials that stopped working cannot refresh, so new ones must get as far as Update, which stores them.
	sameConnection := m.Credentials.Equal(state.Credentials) && m.Servers.Equal(state.Servers)
	if sameConnection && state.outdatedBy(seen) {
		return state.outdated(seen)
	}
	p, err := m.propose(ctx, c, seen)
	if err != nil {
		return withWayToDestroy(err)
	}
	p.show(diagnostics, !seen.rolledOut)
	if m.clusterFacts = factsOf(p.change.Cluster); !p.changes() {
		m.LiveConfig = seen.facts().LiveConfig
	}
	if p.changes() || !sameConnection {
		return nil
	}
	m.Revision = state.Revision
	// An import cannot know how the file is spelled, nor how long to wait. Terraform lets the state stand for what means the same.
	if imported, _ := private.GetKey(ctx, importedKey); imported != nil && state.RolledOut.ValueBool() && m.canKeep(state) {
		*m = state
	}
	return nil
}

// withWayToDestroy helps whoever wants a new cluster for a change that this one cannot follow. A destroy begins with an
// ordinary plan, which a provider cannot tell from any other.
func withWayToDestroy(err error) error {
	if strings.Contains(err.Error(), "on a live cluster") || strings.Contains(err.Error(), "cannot be downgraded") {
		return fmt.Errorf("%w\n\nTo destroy while the file says this, add -refresh=false", err)
	}
	return err
}

// canKeep reports whether Terraform would take the state as the plan for m.
func (m *clusterModel) canKeep(state clusterModel) bool {
	return m.IgnoreFindings.Equal(state.IgnoreFindings) && !m.WaitFor.IsUnknown() && !m.WaitForNodes.IsUnknown() && !m.Timeout.IsUnknown()
}

func (m *clusterModel) fileKnown() bool {
	values := append(m.IgnoreFindings.Elements(), m.IgnoreFindings, m.Config, m.BaseDir, m.SkipDryRun)
	return !slices.ContainsFunc(values, attr.Value.IsUnknown)
}

// outdatedBy reports whether the cluster has changed since the refresh that a plan rests on.
func (m *clusterModel) outdatedBy(seen sighting) bool {
	return m.Revision.ValueInt64() != int64(seen.Revision)
}

func (m *clusterModel) outdated(seen sighting) error {
	return fmt.Errorf("%s is at revision %d, and the plan rests on revision %d, so nothing was changed; "+
		"plan again, with a refresh, to see what the difference is", seen.Cluster.Name, seen.Revision, m.Revision.ValueInt64())
}

// load takes nil for a cluster that cannot be asked. The warnings are those of charts.
func (m *clusterModel) load(ctx context.Context, live *config.Cluster) (cluster *config.Cluster, warnings []string, err error) {
	generators := clusterfile.Generators(ctx, func(more []string) { warnings = append(warnings, more...) })
	cluster, err = generators.LoadText(m.Config.ValueString(), config.TextOptions{Dir: m.BaseDir.ValueString(), Live: live})
	return cluster, warnings, err
}

// checkFile plans as much as the file alone tells.
func (m *clusterModel) checkFile(ctx context.Context, diagnostics *diag.Diagnostics) error {
	cluster, warnings, err := m.load(ctx, nil)
	if err != nil {
		return err
	}
	m.Name, m.KubernetesVersion = types.StringValue(cluster.Name), types.StringValue(cluster.KubernetesVersion)
	warnOfFile(diagnostics, cluster.Name, append(warnings, cluster.Warnings()...))
	return nil
}

// proposal is a change to one revision, and Eyewall's plan for it.
type proposal struct {
	change   client.ConfigChange
	plan     *pb.Plan
	warnings []string
}

func (p proposal) changes() bool { return len(p.plan.GetFields()) > 0 }

// propose fails for a change that the cluster would refuse.
func (m *clusterModel) propose(ctx context.Context, c *client.Client, seen sighting) (p proposal, err error) {
	p.change = client.ConfigChange{IfRevision: seen.Revision, SkipDryRun: m.SkipDryRun.ValueBool()}
	for _, id := range m.IgnoreFindings.Elements() {
		p.change.IgnoreFindings = append(p.change.IgnoreFindings, id.(types.String).ValueString())
	}
	if p.change.Cluster, p.warnings, err = m.load(ctx, seen.Cluster); err != nil {
		return p, err
	}
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	p.plan, err = c.PlanConfig(ctx, p.change)
	switch {
	case err != nil:
	case len(p.plan.GetUpgradeCheck().GetBlockers()) > 0:
		err = errors.New("the upgrade would fail; mend the cause, or put a wrong finding's ID in ignore_findings:\n" + unwrapped(p.text()))
	case len(p.plan.GetDryRun().GetRefused()) > 0:
		err = errors.New("the apiserver refuses an object; correct it, or set skip_dry_run:\n" + unwrapped(p.text()))
	}
	return p, err
}

// checkCreation keeps a creation from undoing what was done with ctl: no refresh has seen that, so no plan may have shown it.
func (p proposal) checkCreation() error {
	if conflicts := p.plan.GetConflicts(); len(conflicts) > 0 {
		return fmt.Errorf("the file undoes a change of %s to %s; put that change in the file, or import the cluster, "+
			"after which an apply undoes it", conflicts[0].GetActor(), conflicts[0].GetPath())
	}
	return nil
}

// text is ctl's, but that an apply needs no flag to undo drift.
func (p proposal) text() string {
	plan := proto.CloneOf(p.plan)
	plan.Conflicts = nil
	text := client.DescribePlan(plan)
	for i, conflict := range p.plan.GetConflicts() {
		if i == 0 {
			text += "This undoes changes made with ctl:\n"
		}
		text += fmt.Sprintf("  %s, changed by %s in revision %d\n", conflict.GetPath(), conflict.GetActor(), conflict.GetRevision())
	}
	return text
}

// show names the cluster in each summary, since Terraform folds warnings that have the same.
func (p proposal) show(diagnostics *diag.Diagnostics, unfinished bool) {
	if p.changes() || unfinished {
		diagnostics.AddWarning("Eyewall's plan for "+p.plan.GetCluster(), unwrapped(p.text()))
	}
	if p.changes() {
		warnOfFile(diagnostics, p.plan.GetCluster(), slices.Concat(p.warnings, p.plan.GetWarnings()))
	}
}

func warnOfFile(diagnostics *diag.Diagnostics, name string, warnings []string) {
	if len(warnings) > 0 {
		diagnostics.AddWarning("The cluster file of "+name+" may not mean this", strings.Join(warnings, "\n"))
	}
}

// unwrapped indents a text, so that Terraform leaves its lines as they are.
func unwrapped(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n  ")
}

// addClusterError has a summary of its own for mistakes in the file.
func addClusterError(diagnostics *diag.Diagnostics, summary string, err error) {
	if _, mistaken := errors.AsType[config.Errors](err); mistaken {
		summary = "Invalid cluster file"
	}
	diagnostics.AddError(summary, err.Error())
}
