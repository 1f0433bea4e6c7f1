package api

import (
	"context"
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/internal/nodename"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type maintenanceService struct {
	pb.UnsafeMaintenanceServiceServer
	Options
}

type maintenanceRequest interface {
	GetRequestId() string
	GetValidateOnly() bool
}

// A planner returns an operation, and adds to its plan what only that kind knows.
type planner func(*health.Survey, *config.Cluster, *pb.MaintenancePlan) (*storage.Operation, error)

func (m *maintenanceService) DrainNode(ctx context.Context, request *pb.DrainNodeRequest) (*pb.DrainNodeResponse, error) {
	plan, op, err := m.start(ctx, request, onNode(request.GetName(), operation.Drain))
	if plan != nil {
		plan.Consequences = append(plan.Consequences, "it stays cordoned until `ctl node uncordon "+nodeName(request.GetName())+"`")
	}
	return &pb.DrainNodeResponse{Plan: plan, Operation: op}, err
}

func (m *maintenanceService) UncordonNode(ctx context.Context, request *pb.UncordonNodeRequest) (*pb.UncordonNodeResponse, error) {
	plan, op, err := m.start(ctx, request, onNode(request.GetName(), operation.Uncordon))
	return &pb.UncordonNodeResponse{Plan: plan, Operation: op}, err
}

func (m *maintenanceService) RebootNodes(ctx context.Context, request *pb.RebootNodesRequest) (*pb.RebootNodesResponse, error) {
	plan, op, err := m.start(ctx, request, func(s *health.Survey, c *config.Cluster, plan *pb.MaintenancePlan) (*storage.Operation, error) {
		return planReboot(s, c, request, plan)
	})
	return &pb.RebootNodesResponse{Plan: plan, Operation: op}, err
}

func onNode(name string, build func(string, config.Rollout) *storage.Operation) planner {
	return func(survey *health.Survey, cluster *config.Cluster, _ *pb.MaintenancePlan) (*storage.Operation, error) {
		node, err := findNode(survey.State, name)
		return build(node.GetName(), cluster.Rollout), err
	}
}

// start returns the plan if only that is asked for, and else the operation.
func (m *maintenanceService) start(
	ctx context.Context, request maintenanceRequest, build planner,
) (*pb.MaintenancePlan, *pb.Operation, error) {
	call := callOf(ctx)
	survey, receipt := call.term.Survey(), call.receiptKey(request.GetRequestId())
	// A retry must not be refused because the first try has taken the host down.
	if id, begun := survey.State.Receipt(receipt); begun {
		return nil, applied(call, id).GetOperation(), nil
	}
	cluster, err := m.Resolver.Newest(survey.State)
	if err != nil {
		return nil, nil, err
	}
	if needed := format.Of(&storage.Operation{Maintenance: &storage.Maintenance{}}); survey.State.GetFormat() < needed {
		return nil, nil, format.Refuse("draining, uncordoning or rebooting a node", needed, survey.State.GetFormat())
	}
	plan := &pb.MaintenancePlan{Cluster: cluster.Name}
	op, err := build(survey, cluster, plan)
	if err != nil {
		return nil, nil, err
	}
	command := &storage.Command{
		ReceiptKey: receipt, Audit: op.GetSummary(),
		Action: &storage.Command_StartOperation{StartOperation: &storage.StartOperation{Operation: op}},
	}
	if request.GetValidateOnly() {
		if _, _, err := state.Apply(survey.State, command); err != nil {
			return nil, nil, err
		}
		describeMaintenance(ctx, survey.State, op, plan)
		return plan, nil, nil
	}
	id, err := call.write(ctx, command)
	if err != nil {
		return nil, nil, err
	}
	m.Log.Info("accepted an operation", "operation", id, "summary", op.GetSummary(), "caller", call.caller)
	return nil, applied(call, id).GetOperation(), nil
}

func describeMaintenance(ctx context.Context, s state.State, op *storage.Operation, plan *pb.MaintenancePlan) {
	names := op.GetMaintenance().GetPending()
	plan.Summary = op.GetSummary()
	for _, name := range names {
		if s.Node(name).GetController() != nil {
			plan.Controllers = append(plan.Controllers, name)
		} else {
			plan.Workers = append(plan.Workers, name)
		}
	}
	if kind.Of(op) == kind.Uncordon {
		return
	}
	plan.Evictions = evictions(ctx, s, names)
	if s.NodeCount() == 1 {
		plan.Consequences = append(plan.Consequences, "the cluster has no other node, so evicted pods run nowhere until it is uncordoned")
	}
	if kind.Of(op) != kind.Reboot {
		return
	}
	if len(plan.GetControllers()) > 0 && op.GetMaintenance().GetInterrupts() {
		cause := "the cluster has one controller"
		if len(s.Controllers()) == 2 {
			cause = "quorum needs both controllers"
		}
		plan.Consequences = append(plan.Consequences, cause+", so while one reboots, the Kubernetes API and ctl get no answer "+
			"and no pod is scheduled; pods on other hosts run on. If it does not return, nothing is left to say so")
	}
	if i := slices.IndexFunc(s.Unfinished(), state.Restarts); i >= 0 {
		first := s.Unfinished()[i]
		plan.Consequences = append(plan.Consequences, fmt.Sprintf("operation %d (%s) goes first", first.GetId(), first.GetSummary()))
	}
}

func planReboot(
	survey *health.Survey, cluster *config.Cluster, request *pb.RebootNodesRequest, plan *pb.MaintenancePlan,
) (*storage.Operation, error) {
	nodes, err := selectNodes(survey, cluster, request)
	if err != nil {
		return nil, err
	}
	var names, old, sick []string
	for _, node := range nodes {
		switch name := node.Record.GetName(); {
		case node.Presence == operation.Unknown:
			return nil, refusal.Unavailable.Errorf("the leader is new, and has yet to hear from %s; try again in a moment", name)
		case !node.Connected:
			plan.Absent = append(plan.Absent, name)
		case node.Report.GetBoot() == nil:
			old = append(old, name)
		case node.Report.GetBoot().GetId() == "":
			return nil, refusal.Precondition.Errorf("nodelet on %s cannot read /proc/sys/kernel/random/boot_id, so its reboot "+
				"could not be seen; nothing was changed", name)
		default:
			if names = append(names, name); !node.Healthy {
				sick = append(sick, name)
			}
		}
	}
	switch {
	case len(old) > 0:
		return nil, refusal.Precondition.Errorf("nodelet is too old to reboot its host on %s, so nothing was changed; upgrade its package there",
			nodename.Some(old))
	case len(plan.GetAbsent()) > 0 && (len(names) == 0 || len(request.GetNames()) > 0):
		return nil, refusal.Precondition.Errorf("nodelet is not connected on %s, so nothing was changed; start it, or reboot the host by hand",
			nodename.Some(plan.GetAbsent()))
	case len(names) == 0:
		return nil, refusal.Precondition.Errorf("the pool %s has no nodes; `ctl node list` shows their pools", request.GetPool())
	case len(sick) > 0:
		plan.Consequences = append(plan.Consequences,
			"not healthy now: "+nodename.Some(sick)+"; the operation pauses at a host that is not healthy after its reboot")
	}
	op := operation.Reboot(survey.State, names, cluster.Rollout)
	plan.WaveSize, plan.Command = state.CurrentPhase(op).GetWaveSize(), cluster.Maintenance.Command()
	return op, nil
}

// selectNodes returns those that a request means, by name and once each.
func selectNodes(survey *health.Survey, cluster *config.Cluster, request *pb.RebootNodesRequest) (nodes []*health.Node, err error) {
	byName, byPool := len(request.GetNames()) > 0, request.GetPool() != ""
	if byName && byPool || request.GetAll() == (byName || byPool) {
		return nil, refusal.Invalid.Errorf("say which hosts to reboot in one way: by their names, by a pool, or all")
	}
	if _, known := cluster.Pool(request.GetPool()); byPool && !known {
		return nil, refusal.NotFound.Errorf("there is no pool %.80q; `ctl node list` shows the nodes' pools", request.GetPool())
	}
	named := map[string]bool{}
	for _, name := range request.GetNames() {
		node, err := findNode(survey.State, name)
		if err != nil {
			return nil, err
		}
		named[node.GetName()] = true
	}
	for i, node := range survey.Nodes {
		if request.GetAll() || named[node.Record.GetName()] || byPool && node.Record.GetPool() == request.GetPool() {
			nodes = append(nodes, &survey.Nodes[i])
		}
	}
	return nodes, nil
}
