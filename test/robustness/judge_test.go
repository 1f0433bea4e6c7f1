package robustness

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// shownObjects bounds the visualisations, since one bug tends to spoil many tokens.
const shownObjects = 3

// judgeLinearizable fails on any verdict but Ok: a search that ran out of time has shown nothing.
func judgeLinearizable(t *testing.T, events []event) {
	t.Helper()
	failed := 0
	for _, o := range objects(events) {
		verdict, info := porcupine.CheckOperationsVerbose(o.model, o.operations, loopback.Patience)
		if verdict == porcupine.Ok {
			continue
		}
		var page bytes.Buffer
		check(t, porcupine.Visualize(o.model, info, &page))
		t.Errorf("porcupine's verdict on the history of %s is %s; see %s", o.name, verdict, keep(t, o.name+"-*.html", page.Bytes()))
		if failed++; failed == shownObjects {
			return
		}
	}
}

// ending is what the cluster holds after the last fault.
type ending struct {
	config, tokens event
	nodes          []*pb.Node
}

// losses names each acknowledged write that the ending lacks.
func losses(events []event, end ending) (found []string) {
	revoking := map[string]bool{}
	for _, e := range events {
		revoking[e.token] = revoking[e.token] || e.action == revokeToken
	}
	for _, e := range events {
		if e.outcome != acknowledged {
			continue
		}
		_, listed := end.tokens.uses[e.token]
		switch {
		case e.action == setConfig && (e.revision > end.config.revision || e.revision == end.config.revision && e.timeout != end.config.timeout):
			found = append(found, fmt.Sprintf("revision %d is lost", e.revision))
		case e.action == createToken && !listed && !revoking[e.token]:
			found = append(found, fmt.Sprintf("token %s is lost", e.token))
		case e.action == revokeToken && listed:
			found = append(found, fmt.Sprintf("the revocation of token %s is lost", e.token))
		case e.action == enrol && !slices.ContainsFunc(end.nodes, func(n *pb.Node) bool {
			return n.GetName() == e.node && n.GetJoinTokenId() == e.token
		}):
			found = append(found, fmt.Sprintf("node %s is lost", e.node))
		}
	}
	return found
}

// excesses names what happened more than once. It also sees requests whose answers were lost.
func excesses(events []event, end ending) (found []string) {
	holders := map[string]string{}
	for _, node := range end.nodes {
		if node.GetRole() != pb.NodeRole_NODE_ROLE_WORKER {
			continue
		}
		if first, used := holders[node.GetJoinTokenId()]; used {
			found = append(found, fmt.Sprintf("the one-use token %s enrolled both %s and %s", node.GetJoinTokenId(), first, node.GetName()))
		}
		holders[node.GetJoinTokenId()] = node.GetName()
	}

	unclaimed, unanswered := maps.Clone(end.tokens.uses), 0
	for _, e := range events {
		if e.action == createToken && e.outcome == unknown {
			unanswered++
		}
		delete(unclaimed, e.token)
	}
	if len(unclaimed) > unanswered {
		found = append(found,
			fmt.Sprintf("no client was given the tokens %v, and only %d creations went unanswered", slices.Sorted(maps.Keys(unclaimed)), unanswered))
	}
	return found
}
