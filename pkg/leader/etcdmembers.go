package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	// learnerPatience is how long a learner may take to start. etcd has room for one, so a dead one
	// blocks every other join. It doubles with each setback, for hosts that pull images slowly.
	learnerPatience = 45 * time.Second
	// setbackPause lets the others go first.
	setbackPause = time.Minute
	// farewell is how long a live controller's apiserver has to stop before its etcd member goes.
	farewell = 5 * time.Second
)

func peerURL(node *storage.Node) string { return render.EtcdPeerURL(desired.Addresses(node)[0]) }

// dialEtcd connects to the members on these controllers.
func (t *Term) dialEtcd(s state.State, nodes ...*storage.Node) (*etcd.Client, error) {
	trusted, pair, err := t.Resolver.AdminClient(s, state.EtcdCA, time.Now())
	if err != nil {
		return nil, err
	}
	var endpoints []string
	for _, node := range nodes {
		endpoints = append(endpoints, render.EtcdClientURL(desired.Addresses(node)[0]))
	}
	return etcd.Dial(endpoints, trusted, pair)
}

// etcdVoters returns the full members that are staying.
func etcdVoters(s state.State) []*storage.Node {
	return slices.DeleteFunc(s.Controllers(), func(node *storage.Node) bool { return !state.VotesInEtcd(node) || state.Leaving(node) })
}

// tendEtcd takes the next step towards etcd having exactly the controllers as its members. Each step
// starts from what etcd itself says, so one whose record was lost with a leader is found again.
func (t *Term) tendEtcd(ctx context.Context, survey *health.Survey) error {
	node, step := t.nextEtcdStep(survey)
	if step == nil {
		return nil
	}
	client, err := t.dialEtcd(survey.State, etcdVoters(survey.State)...)
	if err != nil {
		return err
	}
	defer client.Close()
	members, err := client.Members(ctx)
	if err != nil && (survey.State.EtcdHasRun() || !state.Leaving(node)) {
		return err
	}
	command, err := step(ctx, etcdStep{survey: survey, node: node, client: client, members: members})
	if command != nil {
		return t.propose(ctx, command)
	}
	if errors.Is(err, etcd.ErrNotYet) {
		return nil
	}
	return err
}

// etcdStep is what a step works with.
type etcdStep struct {
	survey  *health.Survey
	node    *storage.Node
	client  *etcd.Client
	members []etcd.Member
}

// nextEtcdStep puts removals before joins, and finishes one join before it begins the next.
func (t *Term) nextEtcdStep(survey *health.Survey) (*storage.Node, func(context.Context, etcdStep) (*storage.Command, error)) {
	controllers := survey.State.Controllers()
	find := func(matches func(*storage.Node) bool) *storage.Node {
		if i := slices.IndexFunc(controllers, matches); i >= 0 {
			return controllers[i]
		}
		return nil
	}
	if node := find(state.Leaving); node != nil {
		return node, t.removeMember
	}
	if node := find(func(n *storage.Node) bool { return n.GetController().GetEtcd().GetSoleSurvivor() }); node != nil {
		return node, t.confirmSurvivor
	}
	if node := find(func(n *storage.Node) bool { return n.GetController().GetEtcd().GetLearner() }); node != nil {
		return node, t.promoteLearner
	}
	// A voter that has yet to apply its bundle may be about to restart.
	if find(func(n *storage.Node) bool {
		seen := survey.Node(n.GetName())
		return state.VotesInEtcd(n) && seen.Connected && (!seen.Applied || !seen.Runs(bundle.Etcd))
	}) != nil {
		return nil, nil
	}
	if node := find(func(n *storage.Node) bool {
		setback := n.GetController().GetSetback()
		// Two voters survive no failure in etcd either, so a controller first earns its vote in raft.
		member, _ := t.Monitor.Member(n)
		return member.Voter && n.GetController().GetEtcd() == nil && survey.Node(n.GetName()).Problem == nil &&
			!setback.GetFinal() && survey.Now.Sub(setback.GetTime().AsTime()) > setbackPause
	}); node != nil {
		return node, t.addLearner
	}
	return nil, nil
}

func (t *Term) addLearner(ctx context.Context, step etcdStep) (*storage.Command, error) {
	// A learner that an earlier leader added, and did not live to record, comes first.
	node, members := step.node, step.members
	for _, other := range step.survey.State.Controllers() {
		if _, added := etcd.Find(members, peerURL(other)); added && other.GetController().GetEtcd() == nil {
			node = other
		}
	}
	if _, added := etcd.Find(members, peerURL(node)); !added {
		var err error
		if members, err = step.client.AddLearner(ctx, peerURL(node)); err != nil {
			return nil, err
		}
	}
	var initial []string
	for _, member := range members {
		if member.PeerURL == peerURL(node) {
			member.Name = node.GetName()
		}
		initial = append(initial, member.Name+"="+member.PeerURL)
	}
	slices.Sort(initial)
	t.Log.Info("added an etcd learner", "node", node.GetName())
	return updateController(node, func(c *storage.Controller) {
		c.Etcd = &storage.EtcdMember{InitialCluster: strings.Join(initial, ","), Learner: true, AddTime: timestamppb.Now()}
	}), nil
}

func (t *Term) promoteLearner(ctx context.Context, step etcdStep) (*storage.Command, error) {
	member, present := etcd.Find(step.members, peerURL(step.node))
	var err error
	if present && member.Learner && member.Name != "" {
		err = step.client.Promote(ctx, member)
		member.Learner = err != nil
	}
	if present && !member.Learner {
		t.Log.Info("promoted an etcd learner", "node", step.node.GetName())
		return updateController(step.node, func(c *storage.Controller) { c.Etcd.Learner, c.Setback = false, nil }), nil
	}

	record, seen := step.node.GetController(), step.survey.Node(step.node.GetName())
	patience := learnerPatience << min(record.GetSetback().GetCount(), 5)
	began := slices.MaxFunc([]time.Time{record.GetEtcd().GetAddTime().AsTime(), t.since}, time.Time.Compare)
	// One that has its data and runs is only catching up, which takes as long as the data is large.
	hasData := record.GetEtcd().GetStarted() || member.Name != ""
	if present && (step.survey.Now.Sub(began) < patience || hasData && seen.Runs(bundle.Etcd) && !seen.Report.GetFilesOnly()) {
		return nil, err
	}
	if present {
		if err := step.client.Remove(ctx, member); err != nil {
			return nil, err
		}
	}
	message := fmt.Sprintf("its etcd learner did not come up within %s and was removed", patience)
	if seen.Problem != nil {
		message += " (" + seen.Problem.GetComponent() + ": " + seen.Problem.GetMessage() + ")"
	}
	t.Log.Warn(message, "node", step.node.GetName())
	return updateController(step.node, func(c *storage.Controller) {
		c.Etcd, c.Setback = nil, &storage.EtcdSetback{Message: message, Time: timestamppb.Now(), Count: c.GetSetback().GetCount() + 1, Final: hasData}
	}), nil
}

// confirmSurvivor drops the flag that made the member forget the others, before any is added again.
func (t *Term) confirmSurvivor(_ context.Context, step etcdStep) (*storage.Command, error) {
	if len(step.members) > 1 {
		return nil, nil
	}
	t.Log.Info("etcd runs again, as one member", "node", step.node.GetName())
	return updateController(step.node, func(c *storage.Controller) { c.Etcd.SoleSurvivor = false }), nil
}

// removeMember also ends the removal, once the controller is out of raft too.
func (t *Term) removeMember(ctx context.Context, step etcdStep) (*storage.Command, error) {
	node, seen := step.node, step.survey.Node(step.node.GetName())
	if member, present := etcd.Find(step.members, peerURL(node)); present {
		if seen.Connected && !seen.Report.GetFilesOnly() && step.survey.Now.Sub(node.GetController().GetLeaveTime().AsTime()) < farewell {
			return nil, nil
		}
		if seen.Runs(bundle.Etcd) && !member.Learner {
			t.moveEtcdLeader(ctx, step)
		}
		if err := step.client.Remove(ctx, member); err != nil {
			return nil, err
		}
		t.Log.Info("removed an etcd member", "node", node.GetName())
	}
	if _, isMember := t.Monitor.Member(node); isMember {
		return nil, nil
	}
	return &storage.Command{Action: &storage.Command_RemoveNode{RemoveNode: &storage.RemoveNode{
		Name: node.GetName(), Id: node.GetId(), Reason: RemovedByOperator, Permanent: true, Finish: true,
	}}}, nil
}

// moveEtcdLeader spares etcd an election when the step's member goes. A failure costs only that.
func (t *Term) moveEtcdLeader(ctx context.Context, step etcdStep) {
	client, err := t.dialEtcd(step.survey.State, step.node)
	if err != nil {
		return
	}
	defer client.Close()
	for _, other := range etcdVoters(step.survey.State) {
		if to, ok := etcd.Find(step.members, peerURL(other)); ok && step.survey.Node(other.GetName()).Runs(bundle.Etcd) && client.StepDown(ctx, to) == nil {
			return
		}
	}
}
