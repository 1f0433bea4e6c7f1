package provider

import (
	"context"
	"encoding/base64"
	"math"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/eyewall-k8s/eyewall/pkg/userdata"
)

type userDataSource struct{}

var _ datasource.DataSourceWithValidateConfig = userDataSource{}

type userDataModel struct {
	Format           types.String `tfsdk:"format"`
	Role             types.String `tfsdk:"role"`
	Config           types.String `tfsdk:"config"`
	BaseDir          types.String `tfsdk:"base_dir"`
	SecretsFile      types.String `tfsdk:"secrets_file"`
	OtherServers     types.List   `tfsdk:"other_servers"`
	Token            types.String `tfsdk:"token"`
	Servers          types.List   `tfsdk:"servers"`
	Hostname         types.String `tfsdk:"hostname"`
	Address          types.String `tfsdk:"address"`
	LeaveOnShutdown  types.Bool   `tfsdk:"leave_on_shutdown"`
	PackageURL       types.String `tfsdk:"package_url"`
	PackageSHA256    types.String `tfsdk:"package_sha256"`
	CNIPluginsURL    types.String `tfsdk:"cni_plugins_url"`
	CNIPluginsSHA256 types.String `tfsdk:"cni_plugins_sha256"`
	MaxSize          types.Int64  `tfsdk:"max_size"`
	UserData         types.String `tfsdk:"user_data"`
	UserDataBase64   types.String `tfsdk:"user_data_base64"`
}

func newUserDataSource() datasource.DataSource { return userDataSource{} }

func (userDataSource) Metadata(_ context.Context, request datasource.MetadataRequest, response *datasource.MetadataResponse) {
	response.TypeName = request.ProviderTypeName + "_user_data"
}

func (userDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, response *datasource.SchemaResponse) {
	optional := func(description string) schema.Attribute {
		return schema.StringAttribute{Optional: true, Description: description}
	}
	response.Schema = schema.Schema{
		Description: "What a machine reads at its first boot to set up containerd, install Eyewall, and create or join a cluster. " +
			"It is read only once, so give the machine `lifecycle { ignore_changes = [user_data] }`. A mistake fails the plan. " +
			"While the secret or the token is yet to be made, one that comes from a variable fails the apply instead, before the machine is made.",
		Attributes: map[string]schema.Attribute{
			"format": optional("`cloud-init`, the default, for Debian or Ubuntu; or `ignition`, for Flatcar."),
			"role":   schema.StringAttribute{Required: true, Description: "`controller` or `worker`."},
			"config": schema.StringAttribute{
				Required: true, Sensitive: true,
				Description: "The text of the cluster file. Every host takes its sandbox image from it. The first controller gets all of it, " +
					"with the files that it names, but not the addons, which `eyewall_cluster` applies.",
			},
			"base_dir": optional("The folder that the file names in `config` are relative to. The default is the working directory."),
			"secrets_file": schema.StringAttribute{
				Optional: true, Sensitive: true,
				Description: "That of `eyewall_secrets`. It makes this the first controller, which creates the cluster. Give this or `token`.",
			},
			"other_servers": schema.ListAttribute{
				Optional: true, ElementType: types.StringType,
				Description: "With `secrets_file`: the other controllers, each HOST or HOST:PORT. If one of them holds a cluster, " +
					"as it does when this machine has been replaced, no second cluster is created.",
			},
			"token": schema.StringAttribute{
				Optional: true, Sensitive: true,
				Description: "A join token for `role`, for every host but the first controller. It decides the pool, and is the host's only secret.",
			},
			"servers": schema.ListAttribute{
				Optional: true, ElementType: types.StringType,
				Description: "The controllers to join through, each HOST or HOST:PORT. It is required with `token`, and unused without.",
			},
			"hostname": optional("The name of the host and of its node. The default is the name that the machine is given."),
			"address": optional("The host's address in the cluster: an IP, a CIDR that picks one, or IPv4,IPv6. " +
				"The default is the source address of the default route."),
			"leave_on_shutdown": schema.BoolAttribute{
				Optional: true, Description: "Has a worker drain and leave the cluster when it is powered off, but not when it reboots.",
			},
			"package_url": schema.StringAttribute{
				Required: true, Description: "Where the host fetches Eyewall: the .deb for cloud-init, or the archive for Ignition. " +
					"It is http or https, or for cloud-init a file:/// in the machine's image.",
			},
			"package_sha256":     schema.StringAttribute{Required: true, Description: "The SHA-256 of that file, as in a release's SHA256SUMS."},
			"cni_plugins_url":    optional("Where the host fetches the CNI project's archive of plugins. Only Ignition takes it, and needs it."),
			"cni_plugins_sha256": optional("The SHA-256 of that archive."),
			"max_size": schema.Int64Attribute{
				Optional: true, Validators: []validator.Int64{int64validator.Between(1, math.MaxInt32)},
				Description: "The most bytes that `user_data` may have. The default is 16384, which is EC2's limit.",
			},
			"user_data": schema.StringAttribute{
				Computed: true, Sensitive: true, Description: "The cloud-config, or Ignition's JSON. It holds the host's secret.",
			},
			"user_data_base64": schema.StringAttribute{
				Computed: true, Sensitive: true, Description: "The same in base64. For cloud-init it is gzipped first.",
			},
		},
	}
}

// ValidateConfig finds what it can while values are unknown. On the first apply, Read comes only after the secrets are made.
func (userDataSource) ValidateConfig(ctx context.Context, req datasource.ValidateConfigRequest, reply *datasource.ValidateConfigResponse) {
	var m userDataModel
	if reply.Diagnostics.Append(req.Config.Get(ctx, &m)...); !reply.Diagnostics.HasError() {
		m.write(&reply.Diagnostics)
	}
}

func (userDataSource) Read(ctx context.Context, request datasource.ReadRequest, response *datasource.ReadResponse) {
	var m userDataModel
	if response.Diagnostics.Append(request.Config.Get(ctx, &m)...); response.Diagnostics.HasError() {
		return
	}
	data := m.write(&response.Diagnostics)
	if response.Diagnostics.HasError() {
		return
	}
	m.UserData = types.StringValue(string(data))
	if userdata.Format(m.Format.ValueString()) != userdata.Ignition {
		data = userdata.Compress(data)
	}
	m.UserDataBase64 = types.StringValue(base64.StdEncoding.EncodeToString(data))
	response.Diagnostics.Append(response.State.Set(ctx, m)...)
}
