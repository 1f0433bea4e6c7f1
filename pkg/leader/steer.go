package leader

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/leader/internal/decide"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// NextTokenRotation returns when the schedule replaces the bootstrap token.
func NextTokenRotation(s state.State, cluster *config.Cluster) time.Time {
	return health.NextTokenRotation(s, cluster)
}

// steer writes what the cluster calls for until nothing is left. A survey is out of date after a write.
func (t *Term) steer(ctx context.Context) error {
	for command := t.nextCommand(ctx); command != nil; command = t.nextCommand(ctx) {
		if err := t.propose(ctx, command); err != nil {
			return err
		}
	}
	return nil
}

func (t *Term) nextCommand(ctx context.Context) *storage.Command {
	stepOperations := func(survey *health.Survey) *storage.Command { return t.stepOperations(ctx, survey) }
	bare := &health.Survey{State: t.Store.State(), Now: time.Now(), Since: t.since, Tasks: t.tasks.results()}
	if command := stepOperations(bare); command != nil {
		return command
	}
	survey := t.Survey()
	if survey.State.Adopting() {
		// No host is looked after until it is Eyewall's.
		return cmp.Or(t.nameApplier(survey), stepOperations(survey))
	}
	for _, next := range []func(*health.Survey) *storage.Command{
		t.nameApplier, t.noteProgress, t.retireTokens, t.startDueRotation, t.overtakeForRebuild,
		stepOperations, t.forgetSilentNode, t.restartStale, t.stepBars, t.retireIssuers, t.beginNextKey,
	} {
		if command := next(survey); command != nil {
			return command
		}
	}
	return nil
}

// stepOperations takes a survey with no nodes too, for the steps that depend on none.
func (t *Term) stepOperations(ctx context.Context, survey *health.Survey) *storage.Command {
	for _, op := range survey.State.Unfinished() {
		if survey.Nodes == nil && operation.NeedsNodes(op) {
			continue
		}
		step := t.spareEtcdLeader(ctx, survey, op, survey.Decide(op).Step)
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

func (t *Term) nameApplier(survey *health.Survey) *storage.Command {
	name := decide.Applier(survey, t.Monitor.Health(survey.State.Node(survey.State.GetApplier())).Reachable())
	if name == "" {
		return nil
	}
	t.Log.Info("naming a new applier", "node", name)
	return &storage.Command{Action: &storage.Command_SetApplier{SetApplier: &storage.SetApplier{Name: name}}}
}

func (t *Term) noteProgress(survey *health.Survey) *storage.Command {
	command := decide.Progress(survey)
	if update := command.GetUpdateController(); update.GetController().GetServing() && !update.GetExpected().GetServing() {
		t.Log.Info("a controller serves Kubernetes", "node", update.GetName())
	}
	return command
}

// forgetSilentNode removes an ephemeral worker that has vanished. The applier then deletes its Node.
func (t *Term) forgetSilentNode(survey *health.Survey) *storage.Command {
	cluster, err := t.Resolver.Newest(survey.State)
	if err != nil {
		return nil
	}
	remove := decide.Vanished(survey, cluster)
	if remove == nil {
		return nil
	}
	t.Log.Info("forgetting an ephemeral node", "node", remove.GetName(), "cause", remove.GetReason())
	return &storage.Command{Audit: "forget the silent node " + remove.GetName(), Action: &storage.Command_RemoveNode{RemoveNode: remove}}
}

func (t *Term) retireTokens(survey *health.Survey) *storage.Command {
	if len(survey.State.EndedTokens(survey.Now)) == 0 {
		return nil
	}
	t.Log.Info("deleting a bootstrap token whose overlap has ended")
	return &storage.Command{Action: &storage.Command_RetireTokens{RetireTokens: &storage.RetireTokens{}}}
}

func (t *Term) startDueRotation(survey *health.Survey) *storage.Command {
	cluster, err := t.Resolver.Newest(survey.State)
	if err != nil {
		return nil
	}
	due := cmp.Or(decide.TokenForIdentity(survey.State, t.Resolver), decide.DueRotation(survey.State, cluster, survey.Now))
	if due == nil {
		return nil
	}
	rotation, err := plan.Rotate(survey.State, t.Resolver, due.Key, plan.RotationOptions{Overlap: due.Overlap}, survey.Now)
	if err != nil {
		t.Log.Error("cannot start a rotation", "key", due.Key, "error", err)
		return nil
	}
	t.Log.Info("starting a rotation", "key", due.Key, "cause", due.Cause)
	rotation.Command.Audit += ": " + due.Cause
	return rotation.Command
}

func (t *Term) restartStale(survey *health.Survey) *storage.Command {
	cluster, err := t.Resolver.Newest(survey.State)
	if err != nil {
		return nil
	}
	stale := decide.DueRestarts(survey, cluster.Maintenance)
	if len(stale) == 0 {
		return nil
	}
	t.Log.Info("restarting processes that have not reloaded their certificates", "first", stale[0], "count", len(stale))
	op := operation.Restart(survey.State, stale, cluster.Rollout)
	return &storage.Command{
		Audit:  op.GetSummary() + ": " + strings.Join(stale, ", "),
		Action: &storage.Command_StartOperation{StartOperation: &storage.StartOperation{Operation: op}},
	}
}
