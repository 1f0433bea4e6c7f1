package provider

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
)

// secretsResource lives in the state alone, and calls no cluster.
type secretsResource struct{}

var (
	_ resource.ResourceWithModifyPlan     = secretsResource{}
	_ resource.ResourceWithValidateConfig = secretsResource{}
)

type secretsModel struct {
	ID               types.String `tfsdk:"id"`
	Servers          types.List   `tfsdk:"servers"`
	SecretsFile      types.String `tfsdk:"secrets_file"`
	ControllerToken  types.String `tfsdk:"controller_token"`
	WorkerToken      types.String `tfsdk:"worker_token"`
	Credentials      types.String `tfsdk:"credentials"`
	AdminCredentials types.String `tfsdk:"admin_credentials"`
}

func newSecretsResource() resource.Resource { return secretsResource{} }

func (secretsResource) Metadata(_ context.Context, request resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = request.ProviderTypeName + "_secrets"
}

func (secretsResource) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	secret := func(description string) schema.Attribute {
		return schema.StringAttribute{Computed: true, Sensitive: true, Description: description}
	}
	response.Schema = schema.Schema{
		Description: "What the hosts of a new cluster need to find each other, as `ctl secrets generate` makes it. All of it is kept in " +
			"the state, the key of the first `eyewall` CA included. Only a replacement makes new keys, and a running cluster does not know " +
			"those. Destroying it forgets them and revokes nothing.",
		Attributes: map[string]schema.Attribute{
			"id": schema.StringAttribute{Computed: true, Description: "The fingerprint of the cluster's first `eyewall` CA. It is no secret."},
			"servers": schema.ListAttribute{
				Optional: true, ElementType: types.StringType,
				Description: "The controllers, each HOST or HOST:PORT, to write into both credentials. A change rewrites only that. If the " +
					"addresses come from machines that boot from these secrets, that would be a cycle: give `servers` to the other resources.",
			},
			"secrets_file": secret("secrets.yaml, for the first controller's `eyewall_user_data`. It holds the CA's key."),
			"controller_token": secret("The join token of the other controllers. It is good for a day after the cluster is created; " +
				"for a later controller, use an `eyewall_join_token`."),
			"worker_token": secret("A join token for workers of the pool `default`. A rotation of the `eyewall` CA revokes it, " +
				"so prefer an `eyewall_join_token`, which is then made again."),
			"credentials": secret("The credentials of the provider itself, for the other resources' `credentials`. " +
				"They are an admin's, are named `terraform`, and outlive a rotation of the `eyewall` CA."),
			"admin_credentials": secret("admin.yaml, for `ctl`. This copy does not follow a rotation of the `eyewall` CA, " +
				"so save it to a file that `ctl` can renew."),
		},
	}
}

func (secretsResource) ValidateConfig(ctx context.Context, request resource.ValidateConfigRequest, reply *resource.ValidateConfigResponse) {
	var m secretsModel
	if reply.Diagnostics.Append(request.Config.Get(ctx, &m)...); !reply.Diagnostics.HasError() {
		m.servers(&reply.Diagnostics)
	}
}

func (secretsResource) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	var m secretsModel
	response.Diagnostics.Append(request.Plan.Get(ctx, &m)...)
	servers := m.servers(&response.Diagnostics)
	if response.Diagnostics.HasError() {
		return
	}
	set, own, err := newBootSecrets(servers)
	if err != nil {
		response.Diagnostics.AddError("Cannot make the secrets", err.Error())
		return
	}
	m.ID = types.StringValue(identity.Fingerprint([]byte(set.Secrets.CACertificate)))
	m.SecretsFile = types.StringValue(string(set.Secrets.Marshal()))
	m.ControllerToken, m.WorkerToken = types.StringValue(set.ControllerToken.Reveal()), types.StringValue(set.WorkerToken.Reveal())
	m.Credentials, m.AdminCredentials = types.StringValue(string(own.Marshal())), types.StringValue(string(set.Admin.Marshal()))
	response.Diagnostics.Append(response.State.Set(ctx, m)...)
}

// newBootSecrets returns a cluster's secrets, and the provider's own credentials for it.
func newBootSecrets(servers []string) (*secrets.Set, *identity.Credentials, error) {
	now := time.Now()
	set, err := secrets.New(servers, now)
	if err != nil {
		return nil, nil, err
	}
	own, err := set.AddDurable("terraform", now)
	return set, own, err
}

// ModifyPlan keeps all that an update leaves alone known, so that new servers disturb no user data.
func (secretsResource) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	if request.State.Raw.IsNull() || request.Plan.Raw.IsNull() {
		return
	}
	var m, planned secretsModel
	response.Diagnostics.Append(request.State.Get(ctx, &m)...)
	if response.Diagnostics.Append(request.Plan.Get(ctx, &planned)...); !response.Diagnostics.HasError() {
		m.moveTo(planned.Servers, &response.Diagnostics)
		response.Diagnostics.Append(response.Plan.Set(ctx, m)...)
	}
}

func (secretsResource) Update(ctx context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	var m, planned secretsModel
	response.Diagnostics.Append(request.State.Get(ctx, &m)...)
	response.Diagnostics.Append(request.Plan.Get(ctx, &planned)...)
	if m.moveTo(planned.Servers, &response.Diagnostics); !response.Diagnostics.HasError() {
		response.Diagnostics.Append(response.State.Set(ctx, m)...)
	}
}

func (secretsResource) Read(context.Context, resource.ReadRequest, *resource.ReadResponse) {}

func (secretsResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

// moveTo writes other servers into both credentials.
func (m *secretsModel) moveTo(list types.List, diagnostics *diag.Diagnostics) {
	if m.Servers.Equal(list) {
		return
	}
	m.Servers = list
	if !listIsKnown(list) {
		m.Credentials, m.AdminCredentials = types.StringUnknown(), types.StringUnknown()
		return
	}
	servers := m.servers(diagnostics)
	for _, text := range []*types.String{&m.Credentials, &m.AdminCredentials} {
		credentials, err := identity.ParseCredentials([]byte(text.ValueString()))
		if err != nil {
			diagnostics.AddError("The secrets in the state are damaged", fmt.Sprintf("Restore an earlier state: %v.", err))
			return
		}
		credentials.Servers = servers
		*text = types.StringValue(string(credentials.Marshal()))
	}
}

// servers returns those that are known, as HOST:PORT.
func (m *secretsModel) servers(diagnostics *diag.Diagnostics) (servers []string) {
	for _, server := range knownTexts(m.Servers) {
		parsed, err := rpc.ParseServers(server)
		if err != nil {
			diagnostics.AddAttributeError(path.Root("servers"), "Invalid server",
				fmt.Sprintf("%.80q is not HOST or HOST:PORT; write one such as 192.0.2.11:%d.", server, rpc.DefaultPort))
		}
		servers = append(servers, parsed...)
	}
	return servers
}

func listIsKnown(list types.List) bool {
	return !list.IsUnknown() && !slices.ContainsFunc(list.Elements(), attr.Value.IsUnknown)
}

// knownTexts returns the items of a list of strings that are known. A null one is empty.
func knownTexts(list types.List) (texts []string) {
	for _, item := range list.Elements() {
		if text, ok := item.(types.String); ok && !text.IsUnknown() {
			texts = append(texts, text.ValueString())
		}
	}
	return texts
}
