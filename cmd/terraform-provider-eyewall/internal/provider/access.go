package provider

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/boolplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/setplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type accessResource struct{ configured }

type accessModel struct {
	connection
	Name    types.String `tfsdk:"name"`
	Role    types.String `tfsdk:"role"`
	TTL     types.String `tfsdk:"ttl"`
	Groups  types.Set    `tfsdk:"groups"`
	Durable types.Bool   `tfsdk:"durable"`
	Timeout types.String `tfsdk:"timeout"`
	ID      types.String `tfsdk:"id"`
	Issued  types.String `tfsdk:"issued_credentials"`
	Expires types.String `tfsdk:"expires"`
}

func newAccessResource() resource.Resource { return &accessResource{} }

func (*accessResource) Metadata(_ context.Context, request resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = request.ProviderTypeName + "_access"
}

func (r *accessResource) Configure(_ context.Context, request resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.configure(request.ProviderData)
}

func (*accessResource) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	response.Schema = schema.Schema{
		Description: "Credentials for Eyewall's API, as `ctl access create` issues them. Those that have expired or were revoked are " +
			"issued again by the next apply. Destroying them revokes them. They cannot be imported, since the cluster never has their key.",
		Attributes: withConnection(map[string]schema.Attribute{
			"name": schema.StringAttribute{
				Required: true, PlanModifiers: replacing(),
				Description: "Whose they are, as the audit log shows it: up to 64 letters, digits and `.-_@`.",
			},
			"role": schema.StringAttribute{
				Required: true, PlanModifiers: replacing(), Validators: []validator.String{stringvalidator.OneOf("viewer", "operator", "admin")},
				Description: "`viewer`, `operator` or `admin`.",
			},
			"ttl": schema.StringAttribute{
				Optional: true, PlanModifiers: replacing(), Validators: validDuration(), Description: "How long they last. The default is 90d.",
			},
			"groups": schema.SetAttribute{
				Optional: true, ElementType: types.StringType, PlanModifiers: []planmodifier.Set{setplanmodifier.RequiresReplace()},
				Validators: []validator.Set{setvalidator.NoNullValues()}, Description: "The groups that their holder has in Kubernetes.",
			},
			"durable": schema.BoolAttribute{
				Optional: true, Computed: true, Default: booldefault.StaticBool(false),
				PlanModifiers: []planmodifier.Bool{boolplanmodifier.RequiresReplace()},
				Description: "They outlive a rotation of the eyewall CA, even if they are not used during it. Others are revoked by a " +
					"rotation that they miss, and then issued again.",
			},
			"timeout": schema.StringAttribute{
				Optional: true, Validators: validDuration(), Description: "How long creating waits for the cluster to answer. The default is 20m.",
			},
			"id": schema.StringAttribute{
				Computed: true, PlanModifiers: lasting(),
				Description: "Their name and the time of their issue, which tells them from later ones of that name.",
			},
			"issued_credentials": schema.StringAttribute{
				Computed: true, Sensitive: true, PlanModifiers: lasting(),
				Description: "The text of their credentials file, with its private key. It is stored in the state.",
			},
			"expires": schema.StringAttribute{Computed: true, PlanModifiers: lasting(), Description: "When they expire, in RFC 3339."},
		}),
	}
}

func (*accessResource) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	noteForGood(ctx, request, response)
}

func (r *accessResource) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	var m accessModel
	if response.Diagnostics.Append(request.Plan.Get(ctx, &m)...); response.Diagnostics.HasError() {
		return
	}
	defer r.settings.recall(ctx, m.connection, response.Private)()
	err := r.settings.useOwn(ctx, m.connection, response.Private, func(c *client.Client) error {
		waiting, cancel := context.WithTimeout(ctx, durationOr(m.Timeout, bootTimeout))
		defer cancel()
		if err := awaitCluster(waiting, c); err != nil {
			return err
		}
		key, csr, err := pki.NewKeyAndCSR()
		if err != nil {
			return err
		}
		wanted := m.request(csr)
		access, err := persist(ctx, time.Minute, func(ctx context.Context) (*pb.Access, error) {
			credentials, access, err := c.NewCredentialsFor(ctx, wanted, key)
			if err == nil {
				m.Issued = types.StringValue(string(credentials.Marshal()))
			}
			return access, err
		})
		m.ID, m.Expires = types.StringValue(accessID(access)), timeValue(access.GetExpireTime())
		return err
	})
	if !failed(&response.Diagnostics, "Cannot issue the credentials "+m.Name.ValueString(), err) {
		response.Diagnostics.Append(response.State.Set(ctx, m)...)
	}
}

func (m accessModel) request(csr []byte) *pb.CreateAccessRequest {
	request := &pb.CreateAccessRequest{
		RequestId: rand.Text(), Name: m.Name.ValueString(), Durable: m.Durable.ValueBool(), Csr: csr,
		Role: pb.AccessRole(pb.AccessRole_value["ACCESS_ROLE_"+strings.ToUpper(m.Role.ValueString())]),
	}
	if !m.TTL.IsNull() {
		request.Ttl = durationpb.New(durationOr(m.TTL, 0))
	}
	for _, group := range m.Groups.Elements() {
		request.KubernetesGroups = append(request.KubernetesGroups, group.(types.String).ValueString())
	}
	return request
}

func accessID(access *pb.Access) string {
	return access.GetName() + "/" + access.GetCreateTime().AsTime().Format(time.RFC3339Nano)
}

// live reports whether the cluster has these very credentials, unexpired.
func (m accessModel) live(ctx context.Context, c *client.Client) (bool, error) {
	all, err := persist(ctx, electionTimeout, c.AllAccess)
	return slices.ContainsFunc(all, func(access *pb.Access) bool {
		return accessID(access) == m.ID.ValueString() && time.Now().Before(access.GetExpireTime().AsTime())
	}), err
}

func (r *accessResource) Read(ctx context.Context, request resource.ReadRequest, response *resource.ReadResponse) {
	var m accessModel
	if response.Diagnostics.Append(request.State.Get(ctx, &m)...); response.Diagnostics.HasError() || !r.settings.canOpen(m.connection) {
		return
	}
	defer r.settings.recall(ctx, m.connection, response.Private)()
	err := r.settings.useOwn(ctx, m.connection, response.Private, func(c *client.Client) error {
		live, err := m.live(ctx, c)
		if err == nil && !live {
			response.State.RemoveResource(ctx)
		}
		return err
	})
	failed(&response.Diagnostics, "Cannot read the credentials "+m.Name.ValueString(), err)
}

// Update has only settings of the provider's to store.
func (*accessResource) Update(_ context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	response.State.Raw = request.Plan.Raw
}

func (r *accessResource) Delete(ctx context.Context, request resource.DeleteRequest, response *resource.DeleteResponse) {
	var m accessModel
	if response.Diagnostics.Append(request.State.Get(ctx, &m)...); response.Diagnostics.HasError() {
		return
	}
	defer r.settings.recall(ctx, m.connection, response.Private)()
	name := m.Name.ValueString()
	err := r.settings.use(ctx, m.connection, func(c *client.Client) error {
		// The name may have gone to someone else's since the plan.
		if live, err := m.live(ctx, c); !live {
			return err
		}
		revoke := &pb.RevokeAccessRequest{RequestId: rand.Text(), Name: name}
		_, err := persist(ctx, electionTimeout, func(ctx context.Context) (*pb.RevokeAccessResponse, error) {
			return c.RevokeAccess(ctx, revoke)
		})
		return err
	})
	if status.Code(err) != codes.NotFound {
		reportRevocation(&response.Diagnostics, "the access of "+name, "ctl access revoke "+name, goesForGood(ctx, request), err)
	}
}
