package leader

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// RemovedByOperator is the reason that a node hears after `ctl node remove`.
const RemovedByOperator = "an operator removed it"

// Absence is how a controller goes.
type Absence bool

// The absences. A member that is stopped still counts towards the size of the quorum.
const (
	Stopped Absence = false
	Removed Absence = true
)

// QuorumWithout returns why raft or etcd would have no quorum without a controller. It asks every
// member now, since a decision like this should not rest on old reports.
func (t *Term) QuorumWithout(ctx context.Context, s state.State, target *storage.Node, absence Absence) []string {
	controllers := s.Controllers()
	inEtcd := make([]bool, len(controllers))
	var probes sync.WaitGroup
	for i, node := range controllers {
		if state.VotesInEtcd(node) {
			probes.Go(func() { inEtcd[i] = t.etcdAnswers(ctx, s, node) })
		}
	}
	inRaft, _ := t.Monitor.Probe(ctx)
	probes.Wait()

	raft, etcd := ballot{name: "raft"}, ballot{name: "etcd"}
	etcdRuns := s.EtcdHasRun()
	self, _ := t.Monitor.Member(target)
	for i, node := range controllers {
		member, isMember := t.Monitor.Member(node)
		// The successor of a sole voter is promoted for the occasion.
		promoted := absence == Removed && target.GetName() == t.Name && isMember && inRaft[node.GetId()].CaughtUp
		if (member.Voter || promoted) && self.Voter {
			raft.count(node, target, absence, inRaft[node.GetId()].Reachable())
		}
		if state.VotesInEtcd(node) && state.VotesInEtcd(target) {
			etcd.count(node, target, absence, inEtcd[i])
		}
		etcdRuns = etcdRuns || inEtcd[i]
	}
	reasons := raft.verdict(target)
	if etcdRuns {
		reasons = append(reasons, etcd.verdict(target)...)
	}
	return reasons
}

func (t *Term) etcdAnswers(ctx context.Context, s state.State, node *storage.Node) bool {
	client, err := t.dialEtcd(s, node)
	if err != nil {
		return false
	}
	defer client.Close()
	_, err = client.Members(ctx)
	return err == nil
}

// ballot counts the voters of raft or of etcd. It is empty if the target has no vote there.
type ballot struct {
	name          string
	counted       bool
	size, healthy int
	down          []string
}

func (b *ballot) count(node, target *storage.Node, absence Absence, answers bool) {
	b.counted = true
	gone := node == target || state.Leaving(node)
	if !gone || absence == Stopped && node == target {
		b.size++
	}
	if !gone && answers {
		b.healthy++
	} else if !gone {
		b.down = append(b.down, node.GetName())
	}
}

func (b *ballot) verdict(target *storage.Node) []string {
	if !b.counted || b.healthy > b.size/2 {
		return nil
	}
	reason := fmt.Sprintf("%s would lose quorum without %s: %d of %d voters would answer", b.name, target.GetName(), b.healthy, b.size)
	if len(b.down) > 0 {
		reason += " (down: " + strings.Join(b.down, ", ") + ")"
	}
	return []string{reason}
}
