package api

import (
	"context"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type adoptionService struct {
	pb.UnsafeAdoptionServiceServer
	Options
}

func (a *adoptionService) Adopt(ctx context.Context, request *pb.AdoptRequest) (*pb.AdoptResponse, error) {
	call, s := callOf(ctx), a.Store.State()
	if s.GetAdoption() == nil {
		return nil, refusal.Precondition.Errorf("Eyewall made the cluster %s, so there is nothing to adopt. "+
			"For one that kubeadm or Typhoon made, begin with `controlplane-d adopt --plan` on one of its controllers", s.GetClusterName())
	}
	response, receipt := &pb.AdoptResponse{Plan: plan.AdoptionOutline(s)}, call.receiptKey(request.GetRequestId())
	if id, done := s.Receipt(receipt); done {
		response.Operation = applied(call, id).GetOperation()
		return response, nil
	}
	if !s.Watching() {
		if op := s.LatestAdoption(); op != nil {
			response.Operation = call.term.Survey().Operation(op)
		}
		return response, nil
	}
	var err error
	if response.Plan, err = call.term.PlanAdoption(ctx); err != nil || request.GetValidateOnly() {
		return response, err
	}
	if reasons := slices.Concat(response.GetPlan().GetObstacles(), response.GetPlan().GetAwaited()); len(reasons) > 0 {
		return nil, refusal.Precondition.Errorf("nothing was changed, since this stands in the way:\n  %s", strings.Join(reasons, "\n  "))
	}
	cluster, err := a.Resolver.Newest(s)
	if err != nil {
		return nil, err
	}
	op := operation.Adoption(s, cluster.Rollout)
	id, err := call.write(ctx, &storage.Command{
		ReceiptKey: receipt, Audit: op.GetSummary(),
		Action: &storage.Command_StartOperation{StartOperation: &storage.StartOperation{Operation: op}},
	})
	if err != nil {
		return nil, err
	}
	a.Log.Info("accepted the adoption", "operation", id, "caller", call.caller)
	response.Operation = applied(call, id).GetOperation()
	return response, nil
}

// checkAdopted holds a join to the cluster's stage. It completes the record of a host that another tool runs.
func checkAdopted(s state.State, c *config.Cluster, candidate *pb.Candidate, node *storage.Node) error {
	switch {
	case candidate.GetAdopt() && s.Watching():
		return desired.AdoptHost(s, c, node)
	case candidate.GetAdopt() && !s.Adopting():
		return refusal.Precondition.Errorf("every host of the cluster %s is Eyewall's, so none can be adopted; "+
			"clean this one of its old cluster, and join without --adopt", s.GetClusterName())
	case s.Watching():
		return refusal.Precondition.Errorf("%s still runs the cluster %s. If this host is one of its Nodes, add --adopt; "+
			"a new host can join after `ctl adopt`", s.GetAdoption().GetTool(), s.GetClusterName())
	}
	return s.CheckAdopted("a join")
}
