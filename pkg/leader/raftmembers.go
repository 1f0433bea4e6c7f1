package leader

import (
	"context"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// secondVoterProbation is how long a lone second controller must be healthy before it votes. Two
// voters survive no failure, so one that came and went would take the first down with it.
const secondVoterProbation = time.Minute

// tendRaft makes raft's members follow the controllers' records.
func (t *Term) tendRaft(ctx context.Context, survey *health.Survey) error {
	controllers := survey.State.Controllers()
	voters := 0
	var ready []store.Member
	var provenSecond bool
	for _, node := range controllers {
		member, isMember := t.Monitor.Member(node)
		switch seen := t.Monitor.Health(node); {
		case member.Voter:
			voters++
		case state.Leaving(node):
		case !isMember && seen.Reachable():
			t.Log.Info("adding a controller to raft, with no vote", "node", node.GetName())
			return t.Store.AddLearner(ctx, node.GetId(), state.ServerAddress(node))
		case isMember && seen.CaughtUp:
			ready = append(ready, member)
			provenSecond = provenSecond || survey.Now.Sub(seen.Since) >= secondVoterProbation
		}
	}
	leaving := slices.DeleteFunc(controllers, func(node *storage.Node) bool { return !state.Leaving(node) })
	// A sole voter that is leaving needs its successor now.
	if voters+len(ready) >= 3 || provenSecond || len(leaving) > 0 && leaving[0].GetName() == t.Name {
		for _, member := range ready {
			t.Log.Info("giving a controller its vote", "address", member.Address)
			if err := t.Store.Promote(ctx, member); err != nil {
				return err
			}
		}
	}

	for _, node := range leaving {
		if node.GetName() == t.Name {
			if successor, ok := t.Monitor.Successor(); ok {
				return t.Store.HandOver(ctx, successor)
			}
		} else if _, isMember := t.Monitor.Member(node); isMember {
			t.Log.Info("removing a controller from raft", "node", node.GetName())
			return t.Store.Remove(ctx, node.GetId())
		}
	}
	return nil
}
