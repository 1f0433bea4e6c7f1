package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// clusterFacts are the computed attributes of eyewall_cluster.
type clusterFacts struct {
	Name              types.String `tfsdk:"name"`
	Revision          types.Int64  `tfsdk:"revision"`
	KubernetesVersion types.String `tfsdk:"kubernetes_version"`
	LiveConfig        types.Map    `tfsdk:"live_config"`
	RolledOut         types.Bool   `tfsdk:"rolled_out"`
}

// factsOf follow from the config alone. Terraform plans again as it applies, and allows no value to differ then.
func factsOf(cluster *config.Cluster) clusterFacts {
	redacted, _ := cluster.Redacted()
	fields := map[string]attr.Value{}
	for _, field := range config.Diff(nil, redacted) {
		// In parentheses is the size of what stands for a secret.
		if strings.HasPrefix(field.New, "(") {
			field.New = "(hidden)"
		}
		fields[field.Path] = types.StringValue(field.New)
	}
	return clusterFacts{
		Name: types.StringValue(cluster.Name), Revision: types.Int64Unknown(), KubernetesVersion: types.StringValue(cluster.KubernetesVersion),
		LiveConfig: types.MapValueMust(types.StringType, fields), RolledOut: types.BoolValue(true),
	}
}

// sighting is a cluster as it is.
type sighting struct {
	client.LiveConfig
	rolledOut bool
	origin    origin
}

func (s sighting) facts() clusterFacts {
	facts := factsOf(s.Cluster)
	facts.Revision, facts.RolledOut = types.Int64Value(int64(s.Revision)), types.BoolValue(s.rolledOut)
	return facts
}

// expectation says which cluster a state is of. The zero value fits any.
type expectation struct {
	name   string
	origin origin
}

func expectedCluster(ctx context.Context, state clusterModel, private privateState) expectation {
	return expectation{state.Name.ValueString(), storedOrigin(ctx, private)}
}

func (e expectation) check(name string, history []*pb.Revision) error {
	if e.name != "" && name != e.name {
		return fmt.Errorf("the credentials are those of the cluster %s, not of %s; give the right ones", name, e.name)
	}
	return e.origin.check(history, "that is also named "+name)
}

// observe rides out an election, and fails for a cluster that is not the expected one.
func observe(ctx context.Context, c *client.Client, expected expectation) (sighting, error) {
	return persist(ctx, electionTimeout, func(ctx context.Context) (sighting, error) { return observeOnce(ctx, c, expected) })
}

func observeOnce(ctx context.Context, c *client.Client, expected expectation) (seen sighting, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if seen.LiveConfig, err = c.Config(ctx); err != nil {
		return sighting{}, err
	}
	history, err := c.History(ctx)
	if err != nil {
		return sighting{}, err
	}
	if err := expected.check(seen.Cluster.Name, history); err != nil {
		return sighting{}, err
	}
	seen.origin = originOf(history)
	response, err := c.GetStatus(ctx, &pb.GetStatusRequest{})
	changes := func(op *pb.Operation) bool { return op.GetKind() == "change" || op.GetKind() == "upgrade" }
	seen.rolledOut = len(response.GetStatus().GetUnmet()) == 0 && !slices.ContainsFunc(response.GetStatus().GetOperations(), changes)
	return seen, err
}
