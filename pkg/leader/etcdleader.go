package leader

import (
	"context"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// spareTimeout bounds how long a rollout waits to spare etcd's leader. Past it, the member hands over as it stops.
const spareTimeout = time.Second

// spareEtcdLeader returns the step to take in place of one that would restart etcd's leader. etcd drops the writes that reach its leader
// during a handover, so a rollout has only one: the leader goes last, and hands over before its host is busy with the restart.
func (t *Term) spareEtcdLeader(
	ctx context.Context, survey *health.Survey, op *storage.Operation, step *storage.StepOperation,
) *storage.StepOperation {
	node := survey.RestartsEtcd(op, step)
	if node == nil || len(etcdVoters(survey.State)) < 2 {
		return step
	}
	ctx, cancel := context.WithTimeout(ctx, spareTimeout)
	defer cancel()
	client, err := t.dialEtcd(survey.State, node)
	if err != nil {
		return step
	}
	defer client.Close()
	if leads, err := client.Leads(ctx); err != nil || !leads {
		return step
	}
	informed := *survey
	informed.EtcdLeader = node.GetName()
	if step = informed.Decide(op).Step; slices.Contains(step.GetMove().GetNodes(), node.GetName()) {
		if members, err := client.Members(ctx); err == nil {
			t.moveEtcdLeader(ctx, survey, node, members)
		}
	}
	return step
}

// moveEtcdLeader spares etcd an election when a node's member goes. A failure costs only that.
// It prefers an heir that is not among those that go later.
func (t *Term) moveEtcdLeader(ctx context.Context, survey *health.Survey, from *storage.Node, members []etcd.Member, later ...string) {
	client, err := t.dialEtcd(survey.State, from)
	if err != nil {
		return
	}
	defer client.Close()
	var staying, going []*storage.Node
	for _, other := range etcdVoters(survey.State) {
		if slices.Contains(later, other.GetName()) {
			going = append(going, other)
		} else {
			staying = append(staying, other)
		}
	}
	for _, other := range append(staying, going...) {
		to, ok := memberOf(survey.State, members, other)
		if ok && other != from && survey.Node(other.GetName()).Runs(bundle.Etcd) && client.StepDown(ctx, to) == nil {
			return
		}
	}
}
