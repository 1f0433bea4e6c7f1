// Package provider has the resources and data sources of the Terraform provider.
package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/eyewall-k8s/eyewall/pkg/version"
)

// settings is the provider block. Every resource gets a *settings as its ProviderData. While planning, a value may be unknown.
type settings struct {
	Credentials types.String `tfsdk:"credentials"`
	Config      types.String `tfsdk:"config"`
	Context     types.String `tfsdk:"context"`

	renewals renewals
}

// configured is embedded in whatever calls a cluster. Its settings are nil during validation, which comes before Configure.
type configured struct{ settings *settings }

func (c *configured) configure(providerData any) { c.settings, _ = providerData.(*settings) }

type eyewall struct{}

var _ provider.ProviderWithEphemeralResources = eyewall{}

// New returns the provider.
func New() provider.Provider { return eyewall{} }

func (eyewall) Metadata(_ context.Context, _ provider.MetadataRequest, response *provider.MetadataResponse) {
	response.TypeName, response.Version = "eyewall", version.String()
}

func (eyewall) Schema(_ context.Context, _ provider.SchemaRequest, response *provider.SchemaResponse) {
	without := func(others ...string) []validator.String {
		validators := []validator.String{stringvalidator.LengthAtLeast(1)}
		for _, other := range others {
			validators = append(validators, stringvalidator.ConflictsWith(path.MatchRoot(other)))
		}
		return validators
	}
	response.Schema = schema.Schema{
		Description: "Creates and changes Eyewall clusters. This block names the cluster for imports, and for resources that have no " +
			"`credentials` of their own. If it is empty, $EYEWALL_CONFIG or $EYEWALL_CONTEXT does; ctl's current context never does.",
		Attributes: map[string]schema.Attribute{
			"credentials": schema.StringAttribute{
				Optional: true, Sensitive: true, Validators: without("config", "context"),
				Description: "The text of a credentials file, such as admin.yaml.",
			},
			"config": schema.StringAttribute{
				Optional: true, Validators: without("context"),
				Description: "The path of a credentials file, such as admin.yaml.",
			},
			"context": schema.StringAttribute{
				Optional: true, Validators: without(),
				Description: "The name of a context, as `ctl context list` shows it.",
			},
		},
	}
}

func (eyewall) Configure(ctx context.Context, request provider.ConfigureRequest, response *provider.ConfigureResponse) {
	s := &settings{}
	response.Diagnostics.Append(request.Config.Get(ctx, s)...)
	response.ResourceData, response.DataSourceData, response.EphemeralResourceData = s, s, s
}

func (eyewall) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		newSecretsResource,
		newClusterResource,
		newJoinTokenResource,
		newAccessResource,
		newNodeResources(),
	}
}

func (eyewall) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		newUserDataSource,
		newStatusDataSource,
	}
}

func (eyewall) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	return []func() ephemeral.EphemeralResource{newKubeconfigResource}
}
