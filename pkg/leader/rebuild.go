package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/leader/internal/decide"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

var errRecorded = errors.New("the leader")

// CheckRebuild asks etcd's members now, and returns why a controller's must not be rebuilt, or else the others that answer.
func (t *Term) CheckRebuild(ctx context.Context, survey *health.Survey, node *storage.Node) (sources []string, err error) {
	var mu sync.Mutex
	var probes sync.WaitGroup
	others, members := otherVoters(survey.State, node), decide.Members{Answer: map[string]bool{}}
	for _, other := range others {
		if t.Monitor.Health(other).DiskFault != "" {
			// Its member may answer reads until the first write that it cannot store.
			continue
		}
		probes.Go(func() {
			if corrupt, err := t.askForCorrupt(ctx, survey.State, other); err == nil {
				mu.Lock()
				defer mu.Unlock()
				members.Answer[other.GetName()], members.Corrupt, sources = true, corrupt, append(sources, other.GetName())
			}
		})
	}
	probes.Wait()
	slices.Sort(sources)
	return sources, decide.MayRebuild(survey, node, members)
}

func otherVoters(s state.State, node *storage.Node) []*storage.Node {
	return slices.DeleteFunc(etcdVoters(s), func(other *storage.Node) bool { return other.GetId() == node.GetId() })
}

// askForCorrupt returns the controllers whose members have a CORRUPT alarm. An answer proves a quorum.
func (t *Term) askForCorrupt(ctx context.Context, s state.State, through *storage.Node) (names []string, err error) {
	client, err := t.dialEtcd(s, through)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx = t.patientWith(ctx, bundle.Etcd, through)
	members, err := client.Members(ctx)
	if err != nil {
		return nil, err
	}
	corrupt, err := client.Corrupt(ctx)
	for _, node := range s.Controllers() {
		if member, found := etcd.Find(members, peerURL(node)); found && slices.Contains(corrupt, member.ID) {
			names = append(names, node.GetName())
		}
	}
	return names, err
}

func rebuildStep(op *storage.Operation, step *storage.StepRebuild) *storage.Command {
	step.Operation, step.Phase = op.GetId(), op.GetPhase()
	return &storage.Command{Action: &storage.Command_StepRebuild{StepRebuild: step}}
}

func (t *Term) overtakeForRebuild(survey *health.Survey) *storage.Command {
	op := decide.Overtaking(survey)
	if op == nil {
		return nil
	}
	t.Log.Info("a rebuild goes first", "operation", op.GetId(), "before", survey.State.Blocker(op).GetId())
	return rebuildStep(op, &storage.StepRebuild{Step: &storage.StepRebuild_Overtake_{Overtake: &storage.StepRebuild_Overtake{}}})
}

// rebuildMember is the task of every phase. Once the host has set its data aside, tendEtcd takes it in like any newcomer.
func (t *Term) rebuildMember(ctx context.Context, _ state.State, op *storage.Operation) error {
	survey := t.Survey()
	var waits error
	cause := decide.FailedRebuild(survey, op, nil)
	if cause == "" {
		waits = t.advanceRebuild(ctx, survey, op)
		cause = decide.FailedRebuild(survey, op, waits)
	}
	if cause == "" || errors.Is(waits, errRecorded) {
		return waits
	}
	t.Log.Warn("a rebuild has failed", "operation", op.GetId(), "cause", cause)
	return t.recordRebuild(ctx, op, &storage.StepRebuild{Step: &storage.StepRebuild_Fail{Fail: cause}})
}

// recordRebuild never ends a task, since the survey is out of date after a write.
func (t *Term) recordRebuild(ctx context.Context, op *storage.Operation, step *storage.StepRebuild) error {
	if err := t.propose(ctx, rebuildStep(op, step)); err != nil {
		return err
	}
	return errRecorded
}

func (t *Term) advanceRebuild(ctx context.Context, survey *health.Survey, op *storage.Operation) error {
	node := survey.State.Node(op.GetRebuild().GetNode())
	record, phase := node.GetController(), state.CurrentPhase(op).GetName()
	switch {
	case phase == task.CheckQuorum:
		if _, err := t.CheckRebuild(ctx, survey, node); err != nil {
			return fmt.Errorf("a safe moment: %w", err)
		}
	case phase == task.StopAPIServer && record.GetRebuilding() == nil:
		return t.recordRebuild(ctx, op, &storage.StepRebuild{Step: &storage.StepRebuild_Withdraw_{Withdraw: &storage.StepRebuild_Withdraw{}}})
	// A record with no mark has been added again.
	case phase == task.RemoveMember && record.GetRebuilding() != nil && record.GetRebuilding().GetAside() != op.GetRebuild().GetAside():
		if err := t.expel(ctx, survey, node); err != nil {
			return err
		}
		return t.recordRebuild(ctx, op, &storage.StepRebuild{Step: &storage.StepRebuild_Forget_{Forget: &storage.StepRebuild_Forget{}}})
	}
	return decide.RebuildWaits(survey, op)
}

// expel takes a member and its alarms out of etcd. It asks only the others, since that one may hang.
func (t *Term) expel(ctx context.Context, survey *health.Survey, node *storage.Node) error {
	others := otherVoters(survey.State, node)
	client, err := t.dialEtcd(survey.State, others...)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx = t.patientWith(ctx, bundle.Etcd, others...)
	members, err := client.Members(ctx)
	if err != nil {
		return err
	}
	if member, present := etcd.Find(members, peerURL(node)); present {
		if _, err := t.CheckRebuild(ctx, survey, node); err != nil {
			return fmt.Errorf("a safe moment: %w", err)
		}
		if survey.Node(node.GetName()).Runs(bundle.Etcd) && !member.Learner {
			t.moveEtcdLeader(ctx, survey, node, members)
		}
		if err := client.Remove(ctx, member); err != nil {
			return err
		}
		t.Log.Info("removed an etcd member, to rebuild it", "node", node.GetName())
	}
	return client.DisarmOrphans(ctx)
}
