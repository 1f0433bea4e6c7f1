package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/listplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// nodePause is the pace of looking at a host that comes or goes.
const nodePause = 500 * time.Millisecond

type nodeResource struct {
	configured
	roster *roster
}

type nodeModel struct {
	connection
	Name      types.String `tfsdk:"name"`
	MachineID types.String `tfsdk:"machine_id"`
	Timeout   types.String `tfsdk:"timeout"`
	Force     types.Bool   `tfsdk:"force"`
	ID        types.String `tfsdk:"id"`
	Role      types.String `tfsdk:"role"`
	Pool      types.String `tfsdk:"pool"`
	Addresses types.List   `tfsdk:"addresses"`
}

// newNodeResources returns a constructor whose resources know of each other.
func newNodeResources() func() resource.Resource {
	shared := newRoster()
	return func() resource.Resource { return &nodeResource{roster: shared} }
}

func (*nodeResource) Metadata(_ context.Context, request resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = request.ProviderTypeName + "_node"
}

func (r *nodeResource) Configure(_ context.Context, request resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.configure(request.ProviderData)
}

func (*nodeResource) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	response.Schema = schema.Schema{
		Description: "One enrolment of a host. Creating it waits until the host has joined and is healthy, and Ready if the pod " +
			"network is Eyewall's. Destroying it drains the host and removes it for good, controllers one at a time. " +
			"A blocked drain is an error, unless the host is dead, or is not being replaced " +
			"and leaves its pods nowhere to go. The last controller cannot be replaced, and is forgotten once no other host is connected. " +
			"With `create_before_destroy`, the new host needs a new name. Import it by its name.",
		Attributes: withConnection(map[string]schema.Attribute{
			"name": schema.StringAttribute{
				Required: true, Validators: []validator.String{stringvalidator.LengthAtLeast(1)},
				PlanModifiers: replacingIf(func(was, is types.String) bool {
					return is.IsUnknown() || nodeName(was.ValueString()) != nodeName(is.ValueString())
				}),
				Description: "Its name in `ctl node list`, which by default is the host's own.",
			},
			"machine_id": schema.StringAttribute{
				Optional: true, PlanModifiers: replacingIf(func(was, is types.String) bool { return !was.IsNull() && !is.IsNull() }),
				Description: "A value that changes when the machine is replaced and at no other time, such as its instance's ID. " +
					"The old host is then drained and removed before its machine is destroyed. Adding or dropping the argument replaces nothing.",
			},
			"timeout": schema.StringAttribute{
				Optional: true, Validators: validDuration(),
				Description: "How long to wait for the host to join, and for its turn and its drain when it goes. The default is 20m. " +
					"A drain also ends once it has made no progress for the cluster's `rollout.timeout`.",
			},
			"force": schema.BoolAttribute{
				Optional: true,
				Description: "Remove the host even if its drain does not finish, and forget it if it is the last controller or the cluster " +
					"does not answer. It never costs quorum. Like `timeout`, it must be applied before the run that destroys the resource.",
			},
			"id": schema.StringAttribute{
				Computed: true, PlanModifiers: lasting(), Description: "The ID of the enrolment. A later host of the same name has another.",
			},
			"role": schema.StringAttribute{Computed: true, PlanModifiers: lasting(), Description: "`worker` or `controller`."},
			"pool": schema.StringAttribute{Computed: true, PlanModifiers: lasting(), Description: "Its pool."},
			"addresses": schema.ListAttribute{
				Computed: true, ElementType: types.StringType, PlanModifiers: []planmodifier.List{listplanmodifier.UseStateForUnknown()},
				Description: "Its IP addresses, one for each family.",
			},
		}),
	}
}

// replacingIf is for an argument of which only some changes mean another host.
func replacingIf(another func(was, is types.String) bool) []planmodifier.String {
	const description = "Another host replaces the resource."
	return []planmodifier.String{stringplanmodifier.RequiresReplaceIf(
		func(_ context.Context, request planmodifier.StringRequest, response *stringplanmodifier.RequiresReplaceIfFuncResponse) {
			response.RequiresReplace = another(request.StateValue, request.PlanValue)
		}, description, description)}
}

// nodeName spells a name as the cluster does.
func nodeName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

func (*nodeResource) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	noteForGood(ctx, request, response)
	if !request.Plan.Raw.IsNull() || request.State.Raw.IsNull() {
		return
	}
	var m nodeModel
	if response.Diagnostics.Append(request.State.Get(ctx, &m)...); m.Role.ValueString() == enumWord(pb.NodeRole_NODE_ROLE_CONTROLLER) {
		response.Diagnostics.AddWarning("This removes the controller "+m.Name.ValueString(),
			"The cluster is lost with the machine of its last controller. To rename or move controllers, add the new ones in an earlier apply.")
	}
}

func (r *nodeResource) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	var m nodeModel
	if response.Diagnostics.Append(request.Plan.Get(ctx, &m)...); response.Diagnostics.HasError() {
		return
	}
	defer r.settings.recall(ctx, m.connection, response.Private)()
	err := r.settings.useOwn(ctx, m.connection, response.Private, func(c *client.Client) error {
		node, err := r.awaitHost(ctx, c, nodeName(m.Name.ValueString()), durationOr(m.Timeout, bootTimeout))
		m.record(node)
		return err
	})
	if !failed(&response.Diagnostics, "The host "+m.Name.ValueString()+" did not come up", err) {
		response.Diagnostics.Append(response.State.Set(ctx, m)...)
	}
}

// awaitHost looks the name up anew each time. The enrolment of a machine that is gone is never healthy, so it is never taken.
func (r *nodeResource) awaitHost(ctx context.Context, c *client.Client, name string, timeout time.Duration) (*pb.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := awaitCluster(ctx, c); err != nil {
		return nil, err
	}
	cause := "the cluster does not answer"
	for {
		node, err := findNode(ctx, c, name)
		lack := ""
		if err == nil {
			lack, err = hostLack(ctx, c, node)
		}
		switch {
		case err != nil && !unanswered(err) && ctx.Err() == nil:
			return nil, err
		case err != nil:
		case lack != "":
			cause = lack
		case r.roster.arrive(node.GetId()):
			return node, nil
		default:
			cause = "the name is still held by the host that is being removed"
		}
		if !watch.Sleep(ctx, nodePause) {
			return nil, fmt.Errorf("gave up waiting: %s. Apply again to go on waiting, or raise `timeout` from %s", cause, timeout)
		}
	}
}

// hostLack says what keeps a host from being of use, or returns "".
func hostLack(ctx context.Context, c *client.Client, node *pb.Node) (string, error) {
	switch {
	case node == nil:
		return "no host has joined under that name; compare `ctl node list`, and read the log of the machine's first boot", nil
	case !node.GetConnected():
		return fmt.Sprintf("the host that joined under that name at %s, from %s, is not connected; if that is an earlier machine, "+
			"free the name with `ctl node remove %s`", timeValue(node.GetJoinTime()).ValueString(), node.GetAddresses()[0], node.GetName()), nil
	case !node.GetHealthy():
		return "it is not healthy: " + node.GetMessage(), nil
	}
	// The status knows whether this cluster's Nodes must be Ready.
	s, err := readStatus(ctx, c, electionTimeout)
	if err == nil && !s.GetApi() && !s.GetConverged() {
		return "Kubernetes does not answer, so nothing is known of its Node; `ctl status` says why", nil
	}
	if i := slices.IndexFunc(s.GetProblems(), func(p *pb.Problem) bool {
		return p.GetNode() == node.GetName() && p.GetBlocks() != pb.Condition_CONDITION_UNSPECIFIED
	}); i >= 0 {
		return "it is not ready: " + s.GetProblems()[i].GetMessage(), nil
	}
	return "", err
}

// findNode returns nil if no host has the name.
func findNode(ctx context.Context, c *client.Client, name string) (*pb.Node, error) {
	response, err := persist(ctx, electionTimeout, func(ctx context.Context) (*pb.GetNodeResponse, error) {
		return c.GetNode(ctx, &pb.GetNodeRequest{Name: name})
	})
	if status.Code(err) == codes.NotFound {
		err = nil
	}
	return response.GetNode(), err
}

func (m *nodeModel) record(node *pb.Node) {
	m.ID, m.Role, m.Pool = types.StringValue(node.GetId()), types.StringValue(enumWord(node.GetRole())), types.StringValue(node.GetPool())
	addresses := []attr.Value{}
	for _, address := range node.GetAddresses() {
		addresses = append(addresses, types.StringValue(address))
	}
	m.Addresses = types.ListValueMust(types.StringType, addresses)
}

func (r *nodeResource) Read(ctx context.Context, request resource.ReadRequest, response *resource.ReadResponse) {
	var m nodeModel
	if response.Diagnostics.Append(request.State.Get(ctx, &m)...); response.Diagnostics.HasError() || !r.settings.canOpen(m.connection) {
		return
	}
	defer r.settings.recall(ctx, m.connection, response.Private)()
	err := r.settings.useOwn(ctx, m.connection, response.Private, func(c *client.Client) error {
		node, err := findNode(ctx, c, m.Name.ValueString())
		switch {
		case err != nil:
		case node.GetId() != m.ID.ValueString():
			response.State.RemoveResource(ctx)
		default:
			m.record(node)
			response.Diagnostics.Append(response.State.Set(ctx, m)...)
		}
		return err
	})
	failed(&response.Diagnostics, "Cannot read the node "+m.Name.ValueString(), err)
}

func (r *nodeResource) ImportState(ctx context.Context, request resource.ImportStateRequest, response *resource.ImportStateResponse) {
	m := nodeModel{connection: noConnection(), Name: types.StringValue(request.ID)}
	err := r.settings.use(ctx, m.connection, func(c *client.Client) error {
		node, err := findNode(ctx, c, request.ID)
		if err == nil && node == nil {
			return errors.New("no host has that name; `ctl node list` shows them")
		}
		m.record(node)
		return err
	})
	if !failed(&response.Diagnostics, "Cannot import the node "+request.ID, err) {
		response.Diagnostics.Append(response.State.Set(ctx, m)...)
	}
}

// Update has only settings of the provider's to store.
func (*nodeResource) Update(_ context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	response.State.Raw = request.Plan.Raw
}

func (r *nodeResource) Delete(ctx context.Context, request resource.DeleteRequest, response *resource.DeleteResponse) {
	var m nodeModel
	if response.Diagnostics.Append(request.State.Get(ctx, &m)...); response.Diagnostics.HasError() {
		return
	}
	defer r.settings.recall(ctx, m.connection, response.Private)()
	err := r.settings.use(ctx, m.connection, func(c *client.Client) error {
		d := &departure{
			client: c, roster: r.roster, name: nodeName(m.Name.ValueString()), id: m.ID.ValueString(),
			forGood: goesForGood(ctx, request), force: m.Force.ValueBool(), deadline: time.Now().Add(durationOr(m.Timeout, bootTimeout)),
			warn: response.Diagnostics.AddWarning,
		}
		return d.run(ctx)
	})
	failed(&response.Diagnostics, "Cannot remove the node "+m.Name.ValueString(), err)
}
