package leader

import (
	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// A duty looks at a survey and returns the command that it calls for, or nil.
type duty func(*health.Survey) *storage.Command

// stepOperations takes a survey with no nodes too, for the steps that depend on none.
func (t *Term) stepOperations(survey *health.Survey) *storage.Command {
	for _, op := range survey.State.Unfinished() {
		if survey.Nodes == nil && operation.NeedsNodes(op) {
			continue
		}
		step := survey.Decide(op).Step
		if step == nil {
			continue
		}
		log := t.Log.With("operation", op.GetId(), "phase", state.CurrentPhase(op).GetName())
		switch {
		case step.GetRevert() != nil:
			log.Warn("reverting", "cause", step.GetRevert().GetMessage())
		case step.GetPause() != nil:
			log.Warn("pausing", "cause", step.GetPause().GetMessage())
		case len(step.GetMove().GetNodes()) > 0:
			log.Info("moving nodes", "first", step.GetMove().GetNodes()[0], "count", len(step.GetMove().GetNodes()))
		case step.GetEndPhase() != nil:
			log.Info("phase ended")
		}
		return &storage.Command{Action: &storage.Command_StepOperation{StepOperation: step}}
	}
	return nil
}

// nameApplier moves the addons away from a controller that cannot apply them, if another can.
func (t *Term) nameApplier(survey *health.Survey) *storage.Command {
	current := survey.Node(survey.State.GetApplier())
	// A nodelet may still be looking for the new leader, but not if its whole host is silent.
	if current.Runs(bundle.APIServer) || current.Presence == operation.Unknown && t.Monitor.Health(current.Record).Reachable() {
		return nil
	}
	for _, record := range survey.State.Controllers() {
		if record.GetController().GetServing() && survey.Node(record.GetName()).Runs(bundle.APIServer) {
			t.Log.Info("naming a new applier", "node", record.GetName())
			return &storage.Command{Action: &storage.Command_SetApplier{SetApplier: &storage.SetApplier{Name: record.GetName()}}}
		}
	}
	return nil
}

// noteProgress records what controllers' reports show of their way into the cluster.
func (t *Term) noteProgress(survey *health.Survey) *storage.Command {
	for _, record := range survey.State.Controllers() {
		node, member := survey.Node(record.GetName()), record.GetController().GetEtcd()
		switch {
		case member == nil || state.Leaving(record):
		case !member.GetStarted() && node.Applied && node.Report.GetEtcdHasData():
			// From now on, its host will not start it with no data.
			return updateController(record, func(c *storage.Controller) { c.Etcd.Started = true })
		case !record.GetController().GetServing() && state.VotesInEtcd(record) && node.Applied && node.Runs(bundle.APIServer):
			t.Log.Info("a controller serves Kubernetes", "node", record.GetName())
			return updateController(record, func(c *storage.Controller) { c.Serving = true })
		}
	}
	return nil
}

// forgetSilentNode removes an ephemeral worker that has vanished. The applier then deletes its Node.
func (t *Term) forgetSilentNode(survey *health.Survey) *storage.Command {
	cluster, err := t.Resolver.Newest(survey.State)
	if err != nil {
		return nil
	}
	for i := range survey.Nodes {
		node := &survey.Nodes[i]
		if node.Connected {
			continue
		}
		pool, _ := cluster.Pool(node.Record.GetPool())
		if duration, silent := survey.SilentFor(node, cluster); silent && duration >= pool.ForgetAfter.Std() && node.Presence == operation.Absent {
			t.Log.Info("forgetting an ephemeral node", "node", node.Record.GetName(), "silentFor", pool.ForgetAfter.String())
			return &storage.Command{Audit: "forget the silent node " + node.Record.GetName(), Action: &storage.Command_RemoveNode{RemoveNode: &storage.RemoveNode{
				Name: node.Record.GetName(), Id: node.Record.GetId(), Reason: "it was silent for " + pool.ForgetAfter.String() + " in an ephemeral pool",
			}}}
		}
	}
	return nil
}

func updateController(record *storage.Node, change func(*storage.Controller)) *storage.Command {
	controller := proto.CloneOf(record.GetController())
	change(controller)
	return &storage.Command{Action: &storage.Command_UpdateController{UpdateController: &storage.UpdateController{
		Name: record.GetName(), Id: record.GetId(), Controller: controller, Expected: record.GetController(),
	}}}
}
