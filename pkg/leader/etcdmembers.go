package leader

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/leader/internal/decide"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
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
		endpoints = append(endpoints, etcdEndpoint(s, node))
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
	if survey.State.Adopting() {
		return t.releaseController(ctx, survey.State)
	}
	action, node := decide.Etcd(survey, t.peers(survey.State, t.Monitor.Health))
	step := map[decide.EtcdAction]func(context.Context, etcdStep) (*storage.Command, error){
		decide.RemoveMember: t.removeMember, decide.ConfirmSurvivor: t.confirmSurvivor,
		decide.PromoteLearner: t.promoteLearner, decide.AddLearner: t.addLearner,
	}[action]
	if step == nil {
		return nil
	}
	// Each try costs a key and a handshake, which a slow host would otherwise spend all its time on.
	began := time.Now()
	defer func() { watch.Sleep(ctx, min(patience.Rest(0, time.Since(began)), tick)) }()
	ctx = t.patientWith(ctx, bundle.Etcd, etcdVoters(survey.State)...)
	client, err := t.dialEtcd(survey.State, etcdVoters(survey.State)...)
	if err != nil {
		return err
	}
	defer client.Close()
	members, err := client.Members(ctx)
	if err != nil && (survey.State.EtcdHasRun() || !state.Leaving(node)) {
		t.etcdSilent.Set(time.Now())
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

func (t *Term) addLearner(ctx context.Context, step etcdStep) (*storage.Command, error) {
	if err := t.mendPeerURL(ctx, step.survey.State, step.client, step.members); err != nil {
		return nil, err
	}
	// A learner that an earlier leader added, and did not live to record, comes first.
	node, members := step.node, step.members
	for _, other := range step.survey.State.Controllers() {
		if _, added := etcd.Find(members, peerURL(other)); added && other.GetController().GetEtcd() == nil {
			if other.GetController().GetRebuilding() != nil && !step.survey.Node(other.GetName()).Applied {
				// It may still have its old data.
				continue
			}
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
	return decide.UpdateController(node, func(c *storage.Controller) {
		c.Etcd = &storage.EtcdMember{InitialCluster: strings.Join(initial, ","), Learner: true, AddTime: timestamppb.Now()}
		c.Rebuilding = nil
	}), nil
}

// addSecondLearner returns nil if there is none to add, or etcd will not have it. It then joins in its turn.
func (t *Term) addSecondLearner(ctx context.Context, step etcdStep) *storage.Command {
	s := step.survey.State
	if step.node = decide.SecondLearner(step.survey, t.peers(s, t.Monitor.Health)); step.node == nil {
		return nil
	}
	// A member that has seen two learners does not restart with room for one, so no rollback may lead there.
	for number := range s.GetRevisions() {
		if cluster, err := t.Resolver.Config(s, number); err != nil || !render.EtcdTakesTwoLearners(cluster) {
			return nil
		}
	}
	command, err := t.addLearner(ctx, step)
	if err != nil {
		t.Log.Debug("etcd takes no second learner", "node", step.node.GetName(), "error", err)
	}
	return command
}

func (t *Term) promoteLearner(ctx context.Context, step etcdStep) (*storage.Command, error) {
	member, present := etcd.Find(step.members, peerURL(step.node))
	var err error
	if present && member.Learner && member.Name != "" {
		// Not sooner: a member starts only if the list in its flags is the present one.
		if command := t.addSecondLearner(ctx, step); command != nil {
			return command, nil
		}
		err = step.client.Promote(ctx, member)
		member.Learner = err != nil
	}
	if present && !member.Learner {
		t.Log.Info("promoted an etcd learner", "node", step.node.GetName())
		return decide.UpdateController(step.node, func(c *storage.Controller) { c.Etcd.Learner, c.Setback = false, nil }), nil
	}

	// No learner gets on while etcd itself has no leader, so its time begins anew, as it does with a term.
	survey := *step.survey
	if silent := t.etcdSilent.Get(); silent.After(survey.Since) {
		survey.Since = silent
	}
	failure := decide.FailedJoin(&survey, step.node, present, member.Name != "")
	if failure == nil {
		return nil, err
	}
	if present {
		if err := step.client.Remove(ctx, member); err != nil {
			return nil, err
		}
	}
	t.Log.Warn(failure.GetMessage(), "node", step.node.GetName())
	return decide.UpdateController(step.node, func(c *storage.Controller) { c.Etcd, c.Setback = nil, failure }), nil
}

// confirmSurvivor drops the flag that made the member forget the others, before any is added again.
func (t *Term) confirmSurvivor(ctx context.Context, step etcdStep) (*storage.Command, error) {
	if len(step.members) > 1 {
		return nil, nil
	}
	if err := step.client.DisarmOrphans(ctx); err != nil {
		return nil, err
	}
	t.Log.Info("etcd runs again, as one member", "node", step.node.GetName())
	return decide.UpdateController(step.node, func(c *storage.Controller) { c.Etcd.SoleSurvivor = false }), nil
}

// removeMember also ends the removal, once the controller is out of raft too.
func (t *Term) removeMember(ctx context.Context, step etcdStep) (*storage.Command, error) {
	node, seen := step.node, step.survey.Node(step.node.GetName())
	if member, present := etcd.Find(step.members, peerURL(node)); present {
		if decide.StillStopping(step.survey, node) {
			return nil, nil
		}
		if seen.Runs(bundle.Etcd) && !member.Learner {
			t.moveEtcdLeader(ctx, step.survey, node, step.members)
		}
		if err := step.client.Remove(ctx, member); err != nil {
			return nil, err
		}
		t.Log.Info("removed an etcd member", "node", node.GetName())
	}
	if _, isMember := t.Monitor.Member(node); isMember {
		return nil, nil
	}
	if len(step.members) > 0 {
		if err := step.client.DisarmOrphans(ctx); err != nil {
			return nil, err
		}
	}
	return finishRemoval(node), nil
}

func finishRemoval(node *storage.Node) *storage.Command {
	return &storage.Command{Action: &storage.Command_RemoveNode{RemoveNode: &storage.RemoveNode{
		Name: node.GetName(), Id: node.GetId(), Reason: RemovedByOperator, Permanent: true, Finish: true,
	}}}
}
