package provider

import (
	"context"
	"crypto/rand"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// poolTimeout lets eyewall_cluster add a pool in the same apply, and still reports a misspelt one soon.
	poolTimeout = 5 * time.Minute
	poolPause   = 2 * time.Second
)

type joinTokenResource struct{ configured }

type joinTokenModel struct {
	connection
	Role    types.String `tfsdk:"role"`
	Pool    types.String `tfsdk:"pool"`
	TTL     types.String `tfsdk:"ttl"`
	Uses    types.Int64  `tfsdk:"uses"`
	Timeout types.String `tfsdk:"timeout"`
	ID      types.String `tfsdk:"id"`
	Token   types.String `tfsdk:"token"`
	Expires types.String `tfsdk:"expires"`
}

func newJoinTokenResource() resource.Resource { return &joinTokenResource{} }

func (*joinTokenResource) Metadata(_ context.Context, request resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = request.ProviderTypeName + "_join_token"
}

func (r *joinTokenResource) Configure(_ context.Context, request resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.configure(request.ProviderData)
}

func (*joinTokenResource) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	response.Schema = schema.Schema{
		Description: "A token that enrols hosts. One that has expired or was revoked is made again by the next apply; one whose uses " +
			"are spent is not. Destroying it revokes it, and its hosts stay. It cannot be imported, since the cluster keeps only its hash.",
		Attributes: withConnection(map[string]schema.Attribute{
			"role": schema.StringAttribute{
				Required: true, PlanModifiers: replacing(), Validators: []validator.String{stringvalidator.OneOf("worker", "controller")},
				Description: "`worker` or `controller`. A token for controllers needs an admin's credentials.",
			},
			"pool": schema.StringAttribute{
				Optional: true, PlanModifiers: replacing(),
				Description: "The pool that workers join, by default `default`. Creating waits up to five minutes for the cluster to have it.",
			},
			"ttl": schema.StringAttribute{
				Optional: true, PlanModifiers: replacing(), Validators: validDuration("never"),
				Description: "How long it lasts, or `never`. The default is 24h for workers and 1h for controllers.",
			},
			"uses": schema.Int64Attribute{
				Optional: true, PlanModifiers: []planmodifier.Int64{int64planmodifier.RequiresReplace()},
				Validators:  []validator.Int64{int64validator.Between(0, math.MaxUint32)},
				Description: "How many hosts it enrols, or 0 for any number. The default is any number of workers, or one controller.",
			},
			"timeout": schema.StringAttribute{
				Optional: true, Validators: validDuration(), Description: "How long creating waits for the cluster to answer. The default is 20m.",
			},
			"id": schema.StringAttribute{Computed: true, PlanModifiers: lasting(), Description: "Its ID in `ctl join-token list`."},
			"token": schema.StringAttribute{
				Computed: true, Sensitive: true, PlanModifiers: lasting(), Description: "The token. It is stored in the state.",
			},
			"expires": schema.StringAttribute{
				Computed: true, PlanModifiers: lasting(), Description: "When it expires, in RFC 3339, or null if it never does.",
			},
		}),
	}
}

func (*joinTokenResource) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	noteForGood(ctx, request, response)
}

func (r *joinTokenResource) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	var m joinTokenModel
	if response.Diagnostics.Append(request.Plan.Get(ctx, &m)...); response.Diagnostics.HasError() {
		return
	}
	defer r.settings.recall(ctx, m.connection, response.Private)()
	err := r.settings.useOwn(ctx, m.connection, response.Private, func(c *client.Client) error {
		created, err := createJoinToken(ctx, c, m.request(), durationOr(m.Timeout, bootTimeout))
		m.ID, m.Token = types.StringValue(created.GetJoinToken().GetId()), types.StringValue(created.GetToken())
		m.Expires = timeValue(created.GetJoinToken().GetExpireTime())
		return err
	})
	if !failed(&response.Diagnostics, "Cannot create the join token", err) {
		response.Diagnostics.Append(response.State.Set(ctx, m)...)
	}
}

func (m joinTokenModel) request() *pb.CreateJoinTokenRequest {
	request := &pb.CreateJoinTokenRequest{
		RequestId: rand.Text(), Role: pb.NodeRole(pb.NodeRole_value["NODE_ROLE_"+strings.ToUpper(m.Role.ValueString())]),
		Pool: m.Pool.ValueString(),
	}
	if !m.Uses.IsNull() {
		request.Uses = new(uint32(m.Uses.ValueInt64()))
	}
	if ttl := durationOr(m.TTL, 0); ttl > 0 {
		request.Expiry = &pb.CreateJoinTokenRequest_Ttl{Ttl: durationpb.New(ttl)}
	} else if !m.TTL.IsNull() {
		request.Expiry = &pb.CreateJoinTokenRequest_NeverExpires{NeverExpires: true}
	}
	return request
}

func createJoinToken(
	ctx context.Context, c *client.Client, request *pb.CreateJoinTokenRequest, timeout time.Duration,
) (*pb.CreateJoinTokenResponse, error) {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := awaitCluster(waiting, c); err != nil {
		return nil, err
	}
	waiting, cancel = context.WithTimeout(waiting, poolTimeout)
	defer cancel()
	for {
		created, err := persist(ctx, time.Minute, func(ctx context.Context) (*pb.CreateJoinTokenResponse, error) {
			return c.CreateJoinToken(ctx, request)
		})
		noPool := status.Code(err) == codes.InvalidArgument && strings.Contains(err.Error(), "there is no pool")
		if !noPool || !watch.Sleep(waiting, poolPause) {
			return created, err
		}
	}
}

func (r *joinTokenResource) Read(ctx context.Context, request resource.ReadRequest, response *resource.ReadResponse) {
	var m joinTokenModel
	if response.Diagnostics.Append(request.State.Get(ctx, &m)...); response.Diagnostics.HasError() || !r.settings.canOpen(m.connection) {
		return
	}
	defer r.settings.recall(ctx, m.connection, response.Private)()
	err := r.settings.useOwn(ctx, m.connection, response.Private, func(c *client.Client) error {
		tokens, err := persist(ctx, electionTimeout, c.JoinTokens)
		if err == nil && !slices.ContainsFunc(tokens, m.stands) {
			response.State.RemoveResource(ctx)
		}
		return err
	})
	failed(&response.Diagnostics, "Cannot read the join token "+m.ID.ValueString(), err)
}

// stands reports whether a listed token is this one and needs no successor. A spent one has done its job, even after it expires.
func (m joinTokenModel) stands(token *pb.JoinToken) bool {
	spent := token.GetMaxUses() > 0 && token.GetUses() >= token.GetMaxUses()
	return token.GetId() == m.ID.ValueString() && (spent || token.GetState() != "expired")
}

// Update has only settings of the provider's to store.
func (*joinTokenResource) Update(_ context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	response.State.Raw = request.Plan.Raw
}

func (r *joinTokenResource) Delete(ctx context.Context, request resource.DeleteRequest, response *resource.DeleteResponse) {
	var m joinTokenModel
	if response.Diagnostics.Append(request.State.Get(ctx, &m)...); response.Diagnostics.HasError() {
		return
	}
	defer r.settings.recall(ctx, m.connection, response.Private)()
	id := m.ID.ValueString()
	err := r.settings.use(ctx, m.connection, func(c *client.Client) error {
		_, err := persist(ctx, electionTimeout, func(ctx context.Context) (*pb.RevokeJoinTokenResponse, error) {
			return c.RevokeJoinToken(ctx, &pb.RevokeJoinTokenRequest{Id: id})
		})
		return err
	})
	if status.Code(err) != codes.NotFound {
		reportRevocation(&response.Diagnostics, "the join token "+id, "ctl join-token revoke "+id, goesForGood(ctx, request), err)
	}
}
