package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64default"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/config"
)

const (
	defaultBaseDir = "."
	defaultWaitFor = "ready"
	// defaultClusterTimeout is ctl's for an operation.
	defaultClusterTimeout = "1h"

	// importedKey is in the private state from an import until the first update.
	importedKey = "imported"
)

// clusterResource is eyewall_cluster. No diagnostic of it names the attribute config: Terraform would quote a heredoc, secrets and all.
type clusterResource struct{ configured }

type clusterModel struct {
	connection
	Config         types.String `tfsdk:"config"`
	BaseDir        types.String `tfsdk:"base_dir"`
	WaitFor        types.String `tfsdk:"wait_for"`
	WaitForNodes   types.Int64  `tfsdk:"wait_for_nodes"`
	Timeout        types.String `tfsdk:"timeout"`
	SkipDryRun     types.Bool   `tfsdk:"skip_dry_run"`
	IgnoreFindings types.List   `tfsdk:"ignore_findings"`
	clusterFacts
}

var (
	_ resource.ResourceWithConfigure      = (*clusterResource)(nil)
	_ resource.ResourceWithValidateConfig = (*clusterResource)(nil)
	_ resource.ResourceWithModifyPlan     = (*clusterResource)(nil)
	_ resource.ResourceWithImportState    = (*clusterResource)(nil)
)

func newClusterResource() resource.Resource { return &clusterResource{} }

func (*clusterResource) Metadata(_ context.Context, request resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = request.ProviderTypeName + "_cluster"
}

func (r *clusterResource) Configure(_ context.Context, request resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.configure(request.ProviderData)
}

func (*clusterResource) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	response.Schema = schema.Schema{
		Description: "Keeps a cluster at its cluster file, as `ctl apply` does. Creating it waits for hosts that are booting. A plan shows " +
			"Eyewall's own plan as a warning. A change made with ctl is drift, which an apply undoes. Import it by the cluster's name. " +
			"Destroying it deletes nothing.",
		Attributes: withConnection(map[string]schema.Attribute{
			"config": schema.StringAttribute{
				Required: true, Sensitive: true,
				Description: "The text of the cluster file. It is kept in the state. The files that it names are not: they are read at " +
					"each plan and apply. After an import, the state has the cluster's whole config, with all its secrets.",
			},
			"base_dir": schema.StringAttribute{
				Optional: true, Computed: true, Default: stringdefault.StaticString(defaultBaseDir),
				Description: "The folder to which the names in `config` are relative, such as `path.module`. By default, the working directory.",
			},
			"wait_for": schema.StringAttribute{
				Optional: true, Computed: true, Default: stringdefault.StaticString(defaultWaitFor),
				Validators:  []validator.String{stringvalidator.OneOf("api", "converged", "ready")},
				Description: "What creating waits for, as `ctl wait --for` takes it: `api`, `converged` or, by default, `ready`.",
			},
			"wait_for_nodes": schema.Int64Attribute{
				Optional: true, Computed: true, Default: int64default.StaticInt64(0),
				Validators: []validator.Int64{int64validator.AtLeast(0)},
				Description: "How many nodes to wait for, controllers included, when creating and when this number rises. " +
					"Creating applies the addons only once so many have joined.",
			},
			"timeout": schema.StringAttribute{
				Optional: true, Computed: true, Default: stringdefault.StaticString(defaultClusterTimeout),
				Validators:  validDuration(),
				Description: "How long an apply waits, by default `1h`. A rollout goes on after that, and the next apply waits for it again.",
			},
			"skip_dry_run": schema.BoolAttribute{
				Optional: true, Computed: true, Default: booldefault.StaticBool(false),
				Description: "Do not try new and changed objects on the apiserver first.",
			},
			"ignore_findings": schema.ListAttribute{
				Optional: true, ElementType: types.StringType, Validators: []validator.List{listvalidator.NoNullValues()},
				Description: "Upgrade in spite of the findings with these IDs, which the plan shows in brackets.",
			},
			"name":               schema.StringAttribute{Computed: true, Description: "The cluster's name."},
			"revision":           schema.Int64Attribute{Computed: true, Description: "The newest revision of the config that was not reverted."},
			"kubernetes_version": schema.StringAttribute{Computed: true, Description: "The version of Kubernetes in that revision."},
			"live_config": schema.MapAttribute{
				Computed: true, ElementType: types.StringType,
				Description: "The fields of that revision, by paths such as `network.podCIDR`, with values in YAML. Manifests, files' contents, " +
					"passwords and variables' values are hidden, as from a viewer. Changes and drift show here.",
			},
			"rolled_out": schema.BoolAttribute{
				Computed:    true,
				Description: "False while a change is under way or paused, or a part of one has failed. An apply then waits for it.",
			},
		}),
	}
}

// ValidateConfig runs several times in each plan, so it leaves the addons, whose charts may have to be fetched, to ModifyPlan.
func (*clusterResource) ValidateConfig(
	ctx context.Context, request resource.ValidateConfigRequest, response *resource.ValidateConfigResponse,
) {
	var m clusterModel
	if response.Diagnostics.Append(request.Config.Get(ctx, &m)...); m.Config.IsNull() || m.Config.IsUnknown() || m.BaseDir.IsUnknown() {
		return
	}
	_, err := config.Generators{}.LoadText(m.Config.ValueString(), config.TextOptions{Dir: m.BaseDir.ValueString(), WithoutAddons: true})
	if err != nil {
		addClusterError(&response.Diagnostics, "", err)
	}
}

func (r *clusterResource) Read(ctx context.Context, request resource.ReadRequest, response *resource.ReadResponse) {
	var m clusterModel
	if response.Diagnostics.Append(request.State.Get(ctx, &m)...); response.Diagnostics.HasError() {
		return
	}
	defer r.settings.recall(ctx, m.connection, response.Private)()
	var seen sighting
	err := r.settings.use(ctx, m.connection, func(c *client.Client) (err error) {
		seen, err = observe(ctx, c, expectedCluster(ctx, m, request.Private))
		return err
	})
	if err != nil {
		if unanswered(err) && !m.Config.IsNull() {
			err = fmt.Errorf("%w\nIf the cluster is gone for good, destroy with -refresh=false, or use `tofu state rm`", err)
		}
		addClusterError(&response.Diagnostics, "Cannot read the cluster "+m.Name.ValueString(), err)
		return
	}
	if m.clusterFacts = seen.facts(); m.Config.IsNull() {
		m.Config = types.StringValue(string(seen.Cluster.YAML()))
	}
	response.Diagnostics.Append(seen.origin.keep(ctx, response.Private)...)
	response.Diagnostics.Append(response.State.Set(ctx, m)...)
}

func (*clusterResource) ImportState(ctx context.Context, request resource.ImportStateRequest, response *resource.ImportStateResponse) {
	response.Diagnostics.Append(response.Private.SetKey(ctx, importedKey, []byte("true"))...)
	response.Diagnostics.Append(response.State.Set(ctx, clusterModel{
		connection:   noConnection(),
		clusterFacts: clusterFacts{Name: types.StringValue(request.ID), LiveConfig: types.MapNull(types.StringType)},
		BaseDir:      types.StringValue(defaultBaseDir), WaitFor: types.StringValue(defaultWaitFor), WaitForNodes: types.Int64Value(0),
		Timeout: types.StringValue(defaultClusterTimeout), SkipDryRun: types.BoolValue(false), IgnoreFindings: types.ListNull(types.StringType),
	})...)
}

// Delete calls nothing, so it needs no cluster.
func (*clusterResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}
