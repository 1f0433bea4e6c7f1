package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type statusDataSource struct{ configured }

type statusModel struct {
	connection
	Timeout           types.String      `tfsdk:"timeout"`
	Name              types.String      `tfsdk:"name"`
	KubernetesVersion types.String      `tfsdk:"kubernetes_version"`
	Revision          types.Int64       `tfsdk:"revision"`
	Leader            types.String      `tfsdk:"leader"`
	Healthy           types.Bool        `tfsdk:"healthy"`
	API               types.Bool        `tfsdk:"api"`
	Converged         types.Bool        `tfsdk:"converged"`
	Ready             types.Bool        `tfsdk:"ready"`
	LastBackup        types.String      `tfsdk:"last_backup"`
	Problems          []string          `tfsdk:"problems"`
	Operations        []string          `tfsdk:"operations"`
	Nodes             []statusNodeModel `tfsdk:"nodes"`
}

type statusNodeModel struct {
	Name      string   `tfsdk:"name"`
	Role      string   `tfsdk:"role"`
	Pool      string   `tfsdk:"pool"`
	Addresses []string `tfsdk:"addresses"`
	Connected bool     `tfsdk:"connected"`
	Healthy   bool     `tfsdk:"healthy"`
	Ready     bool     `tfsdk:"ready"`
}

func newStatusDataSource() datasource.DataSource { return &statusDataSource{} }

func (*statusDataSource) Metadata(_ context.Context, request datasource.MetadataRequest, response *datasource.MetadataResponse) {
	response.TypeName = request.ProviderTypeName + "_status"
}

func (d *statusDataSource) Configure(_ context.Context, request datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	d.configure(request.ProviderData)
}

func (*statusDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, response *datasource.SchemaResponse) {
	text := func(description string) schema.Attribute {
		return schema.StringAttribute{Computed: true, Description: description}
	}
	flag := func(description string) schema.Attribute {
		return schema.BoolAttribute{Computed: true, Description: description}
	}
	list := func(description string) schema.Attribute {
		return schema.ListAttribute{Computed: true, ElementType: types.StringType, Description: description}
	}
	response.Schema = schema.Schema{
		Description: "The cluster at a glance, as `ctl status` has it. It does not wait for health; to read it afterwards, " +
			"give it `depends_on` the eyewall_cluster.",
		Attributes: withDataConnection(map[string]schema.Attribute{
			"timeout": schema.StringAttribute{
				Optional: true, Validators: validDuration(), Description: "How long to wait for the cluster to answer. The default is 20s.",
			},
			"name":               text("The cluster's name."),
			"kubernetes_version": text("Its version of Kubernetes."),
			"revision":           schema.Int64Attribute{Computed: true, Description: "The newest revision of its config that was not reverted."},
			"leader":             text("The name of the controller that leads."),
			"healthy":            flag("It is ready and has no problem, so `ctl status --check` would pass."),
			"api":                flag("Kubernetes answers."),
			"converged":          flag("Also, the config is rolled out, and all controllers and connected nodes are healthy."),
			"ready":              flag("Also, those Nodes are Ready, and the components are available."),
			"last_backup":        text("When the latest backup was made, in RFC 3339, or null."),
			"problems":           list("What is wrong, causes first. Mere advice is left out."),
			"operations":         list("The summaries of the operations that have not ended."),
			"nodes": schema.ListNestedAttribute{
				Computed: true, Description: "The controllers and workers, by name.",
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"name":      text("Its name."),
					"role":      text("`worker` or `controller`."),
					"pool":      text("Its pool."),
					"addresses": list("Its IP addresses, one for each family."),
					"connected": flag("Its nodelet is connected."),
					"healthy":   flag("It has its desired state, and all that it runs is healthy."),
					"ready":     flag("Its Node is Ready in Kubernetes."),
				}},
			},
		}),
	}
}

func (d *statusDataSource) Read(ctx context.Context, request datasource.ReadRequest, response *datasource.ReadResponse) {
	var m statusModel
	if response.Diagnostics.Append(request.Config.Get(ctx, &m)...); response.Diagnostics.HasError() {
		return
	}
	err := d.settings.use(ctx, m.connection, func(c *client.Client) error {
		s, err := readStatus(ctx, c, durationOr(m.Timeout, electionTimeout))
		if err != nil {
			return err
		}
		nodes, err := persist(ctx, electionTimeout, c.Nodes)
		m.record(s, nodes)
		return err
	})
	if !failed(&response.Diagnostics, "Cannot read the cluster's status", err) {
		response.Diagnostics.Append(response.State.Set(ctx, m)...)
	}
}

func readStatus(ctx context.Context, c *client.Client, limit time.Duration) (*pb.Status, error) {
	response, err := persist(ctx, limit, func(ctx context.Context) (*pb.GetStatusResponse, error) {
		return c.GetStatus(ctx, &pb.GetStatusRequest{})
	})
	return response.GetStatus(), err
}

func (m *statusModel) record(s *pb.Status, nodes []*pb.Node) {
	m.Name, m.KubernetesVersion = types.StringValue(s.GetName()), types.StringValue(s.GetKubernetesVersion())
	m.Revision, m.Leader = types.Int64Value(int64(s.GetRevision())), types.StringValue(s.GetLeader())
	m.API, m.Converged, m.Ready = types.BoolValue(s.GetApi()), types.BoolValue(s.GetConverged()), types.BoolValue(s.GetReady())
	m.LastBackup = timeValue(s.GetBackupTime())
	// A nil slice would be null, which length() refuses.
	m.Problems, m.Operations = []string{}, []string{}
	for _, problem := range s.GetProblems() {
		if !problem.GetAdvice() {
			m.Problems = append(m.Problems, health.Describe(problem))
		}
	}
	m.Healthy = types.BoolValue(s.GetReady() && len(m.Problems) == 0)
	for _, op := range s.GetOperations() {
		m.Operations = append(m.Operations, op.GetSummary())
	}
	for _, node := range nodes {
		m.Nodes = append(m.Nodes, statusNodeModel{
			Name: node.GetName(), Role: enumWord(node.GetRole()), Pool: node.GetPool(), Addresses: node.GetAddresses(),
			Connected: node.GetConnected(), Healthy: node.GetHealthy(), Ready: node.GetReady(),
		})
	}
}
