package robustness

import (
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func set(value time.Duration, ifRevision uint32, o outcome, revision uint32) event {
	return event{action: setConfig, timeout: value, ifRevision: ifRevision, outcome: o, revision: revision}
}

func get(value time.Duration, revision uint32) event {
	return event{action: getConfig, timeout: value, outcome: acknowledged, revision: revision}
}

func onToken(a action, node string, o outcome) event {
	return event{action: a, token: "t", node: node, outcome: o}
}

func list(uses map[string]uint32) event {
	return event{action: listTokens, outcome: acknowledged, uses: uses}
}

func TestModelTellsGoodHistoriesFromBad(t *testing.T) {
	create := onToken(createToken, "", acknowledged)
	for _, test := range []struct {
		name   string
		legal  bool
		events []event
	}{
		{"a read sees a write", true, []event{set(7, 0, acknowledged, 2), get(7, 2)}},
		{"a stale read", false, []event{set(7, 0, acknowledged, 2), get(firstTimeout, 1)}},
		{"two writes make one revision", false, []event{set(7, 0, acknowledged, 2), set(8, 0, acknowledged, 2)}},
		{"a write happens twice", false, []event{set(7, 0, unknown, 0), get(7, 3)}},
		{"a failed write happens late", true, []event{set(7, 1, unknown, 0), get(firstTimeout, 1), get(7, 2)}},
		{"a failed write never happens", true, []event{set(7, 1, unknown, 0), set(8, 0, acknowledged, 2), get(8, 2)}},
		{"a failed write comes and goes", false, []event{set(7, 0, unknown, 0), get(7, 2), get(firstTimeout, 1)}},
		{"a stale if_revision is refused", true, []event{set(7, 1, acknowledged, 2), set(8, 1, refused, 0)}},
		{"a stale if_revision is taken", false, []event{set(7, 1, acknowledged, 2), set(8, 1, acknowledged, 3)}},
		{"a current if_revision is refused", false, []event{set(7, 1, refused, 0)}},
		{"a token is used once", true,
			[]event{create, onToken(enrol, "a", acknowledged), onToken(enrol, "b", refused), list(map[string]uint32{"t": 1})}},
		{"a token is used twice", false, []event{create, onToken(enrol, "a", acknowledged), onToken(enrol, "b", acknowledged)}},
		{"a failed enrolment spends the token", true, []event{create, onToken(enrol, "a", unknown), onToken(enrol, "b", refused)}},
		{"a fresh token is refused", false, []event{create, onToken(enrol, "a", refused)}},
		{"a revoked token enrols", false, []event{create, onToken(revokeToken, "", acknowledged), onToken(enrol, "a", acknowledged)}},
		{"a revocation forgets its node", false, []event{create, onToken(enrol, "a", acknowledged), onToken(revokeToken, "", acknowledged)}},
		{"a list lacks a token", false, []event{create, list(nil)}},
		{"a list lacks a use", false, []event{create, onToken(enrol, "a", acknowledged), list(map[string]uint32{"t": 0})}},
	} {
		t.Run(test.name, func(t *testing.T) {
			for i := range test.events {
				test.events[i].start, test.events[i].end = time.Duration(2*i), time.Duration(2*i+1)
			}
			legal := !slices.ContainsFunc(objects(test.events), func(o object) bool { return !porcupine.CheckOperations(o.model, o.operations) })
			if legal != test.legal {
				t.Errorf("linearizable is %t, want %t", legal, test.legal)
			}
		})
	}
}

func TestEndingIsJudged(t *testing.T) {
	worker := func(name string) *pb.Node {
		return &pb.Node{Name: name, Role: pb.NodeRole_NODE_ROLE_WORKER, JoinTokenId: "t"}
	}
	for _, test := range []struct {
		event event
		end   ending
		want  string
	}{
		{set(7, 0, acknowledged, 2), ending{config: get(firstTimeout, 1)}, "revision 2 is lost"},
		{onToken(createToken, "", acknowledged), ending{}, "token t is lost"},
		{onToken(revokeToken, "", acknowledged), ending{tokens: list(map[string]uint32{"t": 0})}, "the revocation of token t is lost"},
		{onToken(enrol, "a", acknowledged), ending{}, "node a is lost"},
		{onToken(enrol, "a", unknown), ending{nodes: []*pb.Node{worker("a"), worker("b")}}, "the one-use token t enrolled both a and b"},
		{
			onToken(createToken, "", acknowledged), ending{tokens: list(map[string]uint32{"t": 0, "u": 0})},
			"no client was given the tokens [u], and only 0 creations went unanswered",
		},
	} {
		events := []event{test.event}
		if got := slices.Concat(losses(events, test.end), excesses(events, test.end)); !slices.Equal(got, []string{test.want}) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
