package decide

import (
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/quorum"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// secondVoterProbation is how long a lone second controller must be healthy before it votes. Two
// voters survive no failure, so one that came and went would take the first down with it.
const secondVoterProbation = time.Minute

// Peer is a controller as raft and its probes show it.
type Peer struct {
	Record *storage.Node
	// Leads is true for the leader itself.
	Leads         bool
	Member, Voter bool
	// Since is when it began to answer every probe. It is zero while it does not answer.
	Since    time.Time
	CaughtUp bool
}

// RaftStep is what to do next to raft's members, in the order of its fields.
type RaftStep struct {
	// Add joins with no vote.
	Add     *storage.Node
	Promote []*storage.Node
	// HandOver is true if the leader is leaving, and must first give its place to another.
	HandOver bool
	Remove   *storage.Node
}

// Raft makes raft's members follow the controllers' records.
func Raft(peers []Peer, now time.Time) (step RaftStep) {
	var ready []*storage.Node
	var voters int
	var provenSecond bool
	for _, peer := range peers {
		switch {
		case peer.Voter:
			voters++
		case state.Leaving(peer.Record):
		case !peer.Member && !peer.Since.IsZero():
			return RaftStep{Add: peer.Record}
		case peer.Member && peer.CaughtUp:
			ready = append(ready, peer.Record)
			provenSecond = provenSecond || now.Sub(peer.Since) >= secondVoterProbation
		}
	}
	for _, peer := range peers {
		switch {
		case !state.Leaving(peer.Record):
		case peer.Leads:
			step.HandOver = true
		case peer.Member && step.Remove == nil:
			step.Remove = peer.Record
		}
	}
	// A sole voter that is leaving needs its successor now.
	if voters+len(ready) >= 3 || provenSecond || step.HandOver {
		step.Promote = ready
	}
	return step
}

// Votes returns each controller's part in raft and etcd, for the question whether target may undergo an
// action. inEtcd holds, by node ID, whether each member of etcd answers.
func Votes(s state.State, peers []Peer, inEtcd map[string]bool, target *storage.Node, action quorum.Action) (votes []quorum.Controller) {
	// Where etcd has never run, it has no quorum to lose.
	etcdRuns := s.EtcdHasRun() || slices.ContainsFunc(peers, func(peer Peer) bool { return inEtcd[peer.Record.GetId()] })
	leaderGoes := action == quorum.Remove && slices.ContainsFunc(peers, func(peer Peer) bool { return peer.Leads && peer.Record == target })
	for _, peer := range peers {
		// The successor of a sole voter is promoted for the occasion.
		promoted := leaderGoes && peer.Member && peer.CaughtUp
		votes = append(votes, quorum.Controller{
			Name: peer.Record.GetName(), Leaving: state.Leaving(peer.Record),
			Raft: quorum.VoteOf(peer.Voter || promoted, !peer.Since.IsZero()),
			Etcd: quorum.VoteOf(etcdRuns && state.VotesInEtcd(peer.Record), inEtcd[peer.Record.GetId()]),
		})
	}
	return votes
}
