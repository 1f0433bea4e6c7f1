package leader

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// publish wakes the sessions whose bundles a write has changed. Were each to look for itself, every
// join would wake every node.
func (t *Term) publish(ctx context.Context) {
	for nodes := 0; ; {
		t.sessions.mu.Lock()
		// Read after the sessions are fixed, the state knows each of their nodes, or has removed it.
		s, changed := t.Store.Watch()
		all := slices.Collect(maps.Values(t.sessions.latest))
		maps.DeleteFunc(t.sessions.latest, func(id string, session *Session) bool { return s.Node(session.node).GetId() != id })
		t.sessions.mu.Unlock()

		began := time.Now()
		t.wakeChanged(s, all)
		rest := restAfter(time.Since(began))
		// Only joins and removals come in bursts.
		if s.NodeCount() != nodes && !watch.Sleep(ctx, rest) {
			return
		}
		nodes = s.NodeCount()
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// wakeBatch is how many sessions are looked at before any of them is woken: enough to tell what share of the fleet a write concerns.
const wakeBatch = 256

// wakeChanged has the first bundles go out while the rest are rendered. The sessions are in no order, so each batch is a fair sample.
func (t *Term) wakeChanged(s state.State, all []*Session) {
	var seen, woken int
	for batch := range slices.Chunk(all, wakeBatch) {
		seen += len(batch)
		due := slices.DeleteFunc(batch, func(session *Session) bool {
			node, before := s.Node(session.node), session.published
			if node.GetId() != session.id {
				return false
			}
			if b, err := t.Resolver.Bundle(s, node); err == nil {
				session.published = b.Hash
			}
			return session.published == before
		})
		woken += len(due)
		t.crowd.Store(int64(woken * len(all) / seen))
		for _, session := range due {
			session.Wake()
		}
	}
}

// reportTime is several times what one report costs the leader.
const reportTime = 200 * time.Microsecond

// ReportDelay returns how long a node should hold the answer to a bundle, so that the answers of a
// large fleet neither delay the bundles of the rest nor arrive all at once. The applier's bundle lists
// every node, and since the next comes only after its answer, it waits as if they all had woken.
func (t *Term) ReportDelay(s state.State, node *storage.Node) time.Duration {
	spread := time.Duration(t.crowd.Load()) * reportTime
	if node.GetName() == s.GetApplier() {
		spread = time.Duration(s.NodeCount()) * reportTime
	}
	return spread/2 + rand.N(spread+1)
}
