package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/quota"
	"github.com/eyewall-k8s/eyewall/pkg/leader/internal/decide"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// yieldWait is how long the virtual IP has to leave a member. It stays if no other apiserver is ready, which must not stop a cure.
const yieldWait = 15 * time.Second

func startCommand(op *storage.Operation, audit string) *storage.Command {
	return &storage.Command{Audit: audit, Action: &storage.Command_StartOperation{StartOperation: &storage.StartOperation{Operation: op}}}
}

// surveyWith judges the cluster by one look at etcd, whatever other looks have ended since.
func (t *Term) surveyWith(seen *pb.EtcdStatus) *health.Survey {
	survey := t.Survey()
	survey.Etcd = seen
	return survey
}

// startDueDefragmentation takes the state from before the look.
func (t *Term) startDueDefragmentation(ctx context.Context, before state.State, seen *pb.EtcdStatus) {
	// A look that began during a cure may show the alarm that the cure then cleared.
	stale := decide.Defragmenting(before, true) != nil
	if stale || before.Adopting() || !decide.NeedsCure(seen) && !slices.ContainsFunc(seen.GetMembers(), quota.WorthDefragmenting) {
		return
	}
	t.upkeep.starting.Lock()
	defer t.upkeep.starting.Unlock()
	survey := t.surveyWith(seen)
	cluster, err := t.Resolver.Newest(survey.State)
	if err != nil {
		return
	}
	op, cause := decide.DueDefragmentation(survey, cluster.Rollout)
	if op == nil {
		return
	}
	t.Log.Info("starting to "+op.GetSummary(), "cause", cause)
	if err := t.propose(ctx, startCommand(op, op.GetSummary()+": "+cause)); err != nil && ctx.Err() == nil {
		t.Log.Warn("cannot "+op.GetSummary(), "error", err)
	}
}

// PlanDefragmentation plans what an operator asks for. Unless that is under way already, it hands start the command for it.
func (t *Term) PlanDefragmentation(ctx context.Context, compact bool, start func(*storage.Command) error) (*pb.DefragmentationPlan, error) {
	if has := t.Store.State().GetFormat(); has < quota.Format {
		return nil, format.Refuse("a defragmentation", quota.Format, has)
	}
	seen := t.EtcdStatus(ctx)
	t.upkeep.starting.Lock()
	defer t.upkeep.starting.Unlock()
	survey := t.surveyWith(seen)
	cluster, err := t.Resolver.Newest(survey.State)
	if err != nil {
		return nil, err
	}
	op := decide.Defragmenting(survey.State, true)
	if op == nil && !decide.NeedsCure(seen) {
		op = decide.Defragmenting(survey.State, false)
	}
	if op != nil {
		return describeDefragmentation(cluster.Name, op, seen), nil
	}
	if op, err = decide.AskedDefragmentation(survey, cluster.Rollout, compact); err != nil {
		return nil, refusal.Precondition.Errorf("no defragmentation was started: %v", err)
	}
	audit := op.GetSummary() + ": " + strings.Join(op.GetDefragmentation().GetMembers(), ", ")
	return describeDefragmentation(cluster.Name, op, seen), start(startCommand(op, audit))
}

func describeDefragmentation(cluster string, op *storage.Operation, seen *pb.EtcdStatus) *pb.DefragmentationPlan {
	d, plan := op.GetDefragmentation(), &pb.DefragmentationPlan{Cluster: cluster, Summary: op.GetSummary(), UnderWay: op.GetId()}
	for _, phase := range op.GetPhases() {
		plan.Phases = append(plan.Phases, phase.GetName())
	}
	for _, name := range d.GetMembers() {
		if member := memberNamed(seen, name); member != nil {
			plan.Members = append(plan.Members, member)
		}
	}
	switch {
	case len(d.GetMembers()) == 0:
	case len(seen.GetMembers()) == 1:
		plan.Consequences = append(plan.Consequences, "every request to Kubernetes waits while the only member rewrites its file")
	default:
		plan.Consequences = append(plan.Consequences, "requests to one apiserver at a time wait while its member rewrites its file")
	}
	if d.GetYieldVirtualIp() {
		plan.Consequences = append(plan.Consequences, "the virtual IP leaves each controller before its turn, which closes its connections")
	}
	if d.GetCompact() {
		plan.Consequences = append(plan.Consequences, "etcd's history is dropped, so a watch that lags, or a list in pages, starts again")
	}
	return plan
}

func memberNamed(seen *pb.EtcdStatus, name string) *pb.EtcdMemberStatus {
	if i := slices.IndexFunc(seen.GetMembers(), func(m *pb.EtcdMemberStatus) bool { return m.GetName() == name }); i >= 0 {
		return seen.GetMembers()[i]
	}
	return nil
}

// defragmentMember is the task of one member's phase. A new leader may do a member a second time, which only costs time.
func (t *Term) defragmentMember(ctx context.Context, s state.State, op *storage.Operation) error {
	d := op.GetDefragmentation()
	name := d.GetMembers()[op.GetPhase()]
	node := s.Node(name)
	if !slices.Contains(etcdVoters(s), node) {
		return nil
	}
	waited := time.Since(op.GetWaveTime().AsTime()).Abs()
	if op.GetPhase() > 0 && waited < d.GetPause().AsDuration() {
		return fmt.Errorf("the end of a pause of %s", d.GetPause().AsDuration())
	}
	survey := t.surveyWith(t.EtcdStatus(ctx))
	if host := survey.Node(name); d.GetYieldVirtualIp() && waited < yieldWait && host != nil && host.Report.GetVirtualIp().GetHeld() {
		return fmt.Errorf("the virtual IP to leave %s", name)
	}
	if err := decide.Unfit(survey, d); err != nil {
		return err
	}
	// Each must have caught up with the others, above all the one before.
	for _, other := range etcdVoters(s) {
		if slices.Contains(d.GetMembers(), other.GetName()) && !t.etcdAnswers(ctx, s, other) {
			return fmt.Errorf("etcd on %s to catch up", other.GetName())
		}
	}
	member := memberNamed(survey.Etcd, name)
	if member == nil {
		return nil
	}
	if !t.upkeep.rewriting.TryLock() {
		return errors.New("a snapshot of etcd, or another defragmentation, to end")
	}
	defer t.upkeep.rewriting.Unlock()
	client, err := t.dialEtcd(s, node)
	if err != nil {
		return err
	}
	defer client.Close()
	if last := s.Node(d.GetMembers()[len(d.GetMembers())-1]); member.GetLeader() && last != nil && last != node {
		// Leadership has moved since the plan was made.
		if err := handOver(ctx, client, last); err != nil {
			return fmt.Errorf("etcd on %s to hand over its leadership: %w", name, err)
		}
	}
	t.tasks.update(func(all map[health.Task]error) {
		all[health.TaskOf(op)] = fmt.Errorf("etcd on %s to rewrite its file", name)
	})
	if err := t.rewrite(ctx, survey, client, member, d.GetCompact()); err != nil {
		// Another try would stall the member again, and most likely end the same way.
		failure := &pb.Failure{Message: "on " + name + ": " + err.Error()}
		return t.endEarly(ctx, op, &storage.StepOperation{Step: &storage.StepOperation_Revert{Revert: failure}})
	}
	return nil
}

func handOver(ctx context.Context, leader *etcd.Client, to *storage.Node) error {
	members, err := leader.Members(ctx)
	if heir, found := etcd.Find(members, peerURL(to)); found {
		return leader.StepDown(ctx, heir)
	}
	return err
}

func (t *Term) rewrite(ctx context.Context, survey *health.Survey, client *etcd.Client, member *pb.EtcdMemberStatus, compact bool) error {
	// Compacting to the first revision drops nothing. It waits for a compaction under way, whose remains would be copied.
	revision := int64(1)
	if compact {
		revision = member.GetRevision()
	}
	if err := client.Compact(ctx, revision); err != nil {
		return err
	}
	if now := memberNamed(t.EtcdStatus(ctx), member.GetName()); now.GetSizeBytes() != 0 {
		member = now
	}
	if err := decide.RoomToRewrite(survey, member); err != nil {
		return err
	}
	began := time.Now()
	if err := client.Defragment(ctx); err != nil {
		return err
	}
	took := time.Since(began).Round(time.Millisecond)
	t.Log.Info("defragmented an etcd member", "node", member.GetName(), "took", took, "bytesBefore", member.GetSizeBytes(),
		"bytesAfter", memberNamed(t.EtcdStatus(ctx), member.GetName()).GetSizeBytes())
	return nil
}

// endEarly spares an operation the wait for its timeout, when its task knows that waiting will not help.
func (t *Term) endEarly(ctx context.Context, op *storage.Operation, step *storage.StepOperation) error {
	for ctx.Err() == nil {
		now := t.Store.State().Operation(op.GetId())
		if !samePlace(op, now) || t.Store.State().Blocker(now) != nil {
			break
		}
		step.Id, step.Steps = now.GetId(), now.GetSteps()
		err := t.propose(ctx, &storage.Command{Action: &storage.Command_StepOperation{StepOperation: step}})
		if refusal.KindOf(err) != refusal.Conflict {
			break
		}
	}
	return errors.New("its end")
}

// samePlace reports whether an operation still stands where it stood when its task began.
func samePlace(then, now *storage.Operation) bool {
	return now != nil && now.GetPhase() == then.GetPhase() && now.GetState() == then.GetState()
}

// clearEtcdAlarms is the last task of a cure. NOSPACE stays unless there is room: a few writes would only raise it again.
func (t *Term) clearEtcdAlarms(ctx context.Context, s state.State, op *storage.Operation) error {
	seen := t.EtcdStatus(ctx)
	if err := decide.Unfit(t.surveyWith(seen), op.GetDefragmentation()); err != nil {
		return err
	}
	var answering []*storage.Node
	for _, member := range quota.Voters(seen) {
		if node := s.Node(member.GetName()); node != nil {
			answering = append(answering, node)
		}
	}
	client, err := t.dialEtcd(s, answering...)
	if err != nil {
		return err
	}
	defer client.Close()
	for _, alarm := range seen.GetAlarms() {
		if alarm.GetKind() == quota.NoSpace && !quota.HasRoom(seen) {
			continue
		}
		id, _ := strconv.ParseUint(alarm.GetMemberId(), 16, 64)
		if err := client.Disarm(ctx, etcd.Alarm{Kind: alarm.GetKind(), Member: id}); err != nil {
			return err
		}
		t.Log.Info("cleared an alarm of etcd", "alarm", alarm.GetKind(), "member", alarm.GetMemberId())
	}
	if quota.Alarmed(seen, quota.NoSpace) && !quota.HasRoom(seen) {
		failure := &pb.Failure{Message: "etcd is still full: " + quota.Describe(quota.Fullest(seen)) + "; " + quota.Advice(seen)}
		return t.endEarly(ctx, op, &storage.StepOperation{
			Step: &storage.StepOperation_EndPhase_{EndPhase: &storage.StepOperation_EndPhase{Refused: failure}},
		})
	}
	if decide.NeedsCure(t.EtcdStatus(ctx)) {
		return errors.New("etcd's leader to drop the alarm")
	}
	return nil
}
