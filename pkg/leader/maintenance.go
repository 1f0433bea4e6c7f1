package leader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/leader/internal/decide"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// turnPoll is the least time between two tries at the same work, however often the nodes report.
const turnPoll = 500 * time.Millisecond

// maintainNodes drives each drain, uncordoning and reboot in a loop of its own, and starts the automatic reboots.
func (t *Term) maintainNodes(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	driven := map[uint32]bool{}
	t.loop(ctx, "start an automatic reboot", func(ctx context.Context) error {
		s := t.Store.State()
		maps.DeleteFunc(driven, func(id uint32, _ bool) bool { return s.Operation(id) == nil })
		for _, op := range s.Unfinished() {
			if op.GetMaintenance() != nil && !driven[op.GetId()] {
				driven[op.GetId()] = true
				loops.Go(func() { t.takeTurns(ctx, health.TaskOf(op)) })
			}
		}
		return t.startAutoReboot(ctx, s)
	})
}

func (t *Term) startAutoReboot(ctx context.Context, s state.State) error {
	cluster, err := t.Resolver.Newest(s)
	if err != nil || !cluster.Maintenance.AutoReboot || s.Adopting() {
		return err
	}
	op := decide.AutoReboot(t.Survey(), cluster, t.consensusTrouble())
	if op == nil {
		return nil
	}
	t.Log.Info("rebooting the hosts that ask for it", "first", op.GetMaintenance().GetPending()[0], "count", op.GetMaintenance().GetTotal())
	return t.propose(ctx, &storage.Command{
		Audit: op.GetSummary(), Action: &storage.Command_StartOperation{StartOperation: &storage.StartOperation{Operation: op}},
	})
}

// RebootAdvice names the hosts that ask for a reboot, and says what becomes of that.
func (t *Term) RebootAdvice(survey *health.Survey) []*pb.Problem {
	cluster, err := t.Resolver.Newest(survey.State)
	if err != nil {
		return nil
	}
	return decide.RebootAdvice(survey, cluster, t.consensusTrouble())
}

// consensusTrouble says what is wrong with raft or etcd that no node reports, or returns "".
func (t *Term) consensusTrouble() string {
	if silent := t.silentController(); silent != "" {
		return "controlplane-d on " + silent + " to answer"
	}
	if alarms := t.upkeep.status().GetAlarms(); len(alarms) > 0 {
		return "etcd's alarm " + alarms[0].GetKind() + " to end"
	}
	return ""
}

// silentController names one whose controlplane-d does not answer, or returns "".
func (t *Term) silentController() string {
	for _, controller := range t.Monitor.Controllers() {
		if !controller.GetReachable() {
			return controller.GetName()
		}
	}
	return ""
}

// takeTurns returns when its operation has ended. What that waits for is kept as the result of its task.
func (t *Term) takeTurns(ctx context.Context, key health.Task) {
	ctx, ended := context.WithCancel(ctx)
	defer ended()
	crew := &crew{Term: t, jobs: map[string]*job{}}
	defer crew.hangUp()
	defer t.tasks.update(func(all map[health.Task]error) { delete(all, key) })
	t.loop(ctx, "take a node through its turn", func(ctx context.Context) error {
		for ctx.Err() == nil {
			survey := t.Survey()
			op := survey.State.Operation(key.Operation)
			if op == nil || op.GetEndTime() != nil {
				ended()
				return nil
			}
			cluster, err := t.Resolver.Newest(survey.State)
			if err != nil || state.Queued(op) {
				return err
			}
			m := decide.Maintenance{Survey: survey, Cluster: cluster, Op: op, Leader: t.Name, Trouble: t.consensusTrouble()}
			command, waiting := m.Next(crew.work(ctx, m))
			if command == nil {
				t.tasks.update(func(all map[health.Task]error) { all[key] = errors.New(waiting) })
				return nil
			}
			if err := t.propose(ctx, command); refusal.KindOf(err) == refusal.Conflict {
				continue // An operator came between.
			} else if err != nil {
				return err
			}
			t.logTurns(op, command.GetStepMaintenance())
		}
		return nil
	})
}

func (t *Term) logTurns(op *storage.Operation, step *storage.StepMaintenance) {
	log := t.Log.With("operation", op.GetId())
	for _, turn := range step.GetTurns() {
		switch {
		case turn.GetFailure() != "":
			log.Warn("pausing", "node", turn.GetNode(), "cause", turn.GetFailure())
		case turn.GetOrder() != nil:
			log.Info("telling a host to reboot", "node", turn.GetNode(), "boot", turn.GetBootId())
		case turn.GetTime() == nil:
			log.Info("a turn goes on", "node", turn.GetNode(), "stage", turn.GetStage())
		}
	}
	for _, ended := range step.GetEnded() {
		log.Info("a turn has ended", "node", ended.GetNode(), "done", ended.GetDone())
	}
}

// work tries each turn's work once, and returns the findings by node. Only a finding that something remains is
// ever used twice, so an order rests on what was found just before it.
func (c *crew) work(ctx context.Context, m decide.Maintenance) map[string]decide.Finding {
	turns := m.Op.GetMaintenance().GetTurns()
	maps.DeleteFunc(c.jobs, func(name string, j *job) bool {
		return !slices.ContainsFunc(turns, func(turn *storage.Turn) bool {
			work, _ := m.Work(turn)
			return turn.GetNode() == name && work == j.work
		})
	})
	var tries sync.WaitGroup
	for _, turn := range turns {
		work, _ := m.Work(turn)
		if work == decide.NoWork {
			continue
		}
		if c.jobs[turn.GetNode()] == nil {
			c.jobs[turn.GetNode()] = &job{work: work}
		}
		if j := c.jobs[turn.GetNode()]; j.found.Remains == "" || time.Since(j.tried) >= turnPoll {
			tries.Go(func() { c.try(ctx, m, turn, j) })
		}
	}
	tries.Wait()
	findings := map[string]decide.Finding{}
	for name, j := range c.jobs {
		findings[name] = j.found
	}
	return findings
}
