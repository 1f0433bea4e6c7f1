package quorum_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/eyewall-k8s/eyewall/pkg/internal/quorum"
)

// cluster reads a word for each of c1, c2...: its votes in raft and in etcd as u, d or -, and then l if it is leaving.
func cluster(text string) (controllers []quorum.Controller) {
	votes := map[byte]quorum.Vote{'u': quorum.Up, 'd': quorum.Down}
	for i, word := range strings.Fields(text) {
		controllers = append(controllers, quorum.Controller{
			Name: fmt.Sprint("c", i+1), Raft: votes[word[0]], Etcd: votes[word[1]], Leaving: strings.HasSuffix(word, "l"),
		})
	}
	return controllers
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		cluster     string
		action      quorum.Action
		names, lost string
	}{
		{"uu uu uu", quorum.Stop, "c1", ""},
		{"uu uu ud", quorum.Stop, "c1", "etcd"},
		{"uu uu du", quorum.Stop, "c1", "raft"},
		{"uu uu dd", quorum.Stop, "c3", ""},
		{"uu", quorum.Stop, "c1", "raft etcd"},
		{"uu uu", quorum.Stop, "c2", "raft etcd"},
		{"uu --", quorum.Stop, "c2", ""},
		{"uu uu uul", quorum.Stop, "c1", "raft etcd"},
		{"uu uu", quorum.Remove, "c2", ""},
		{"uu uu dd", quorum.Remove, "c1", "raft etcd"},
		{"uu uu dd", quorum.Remove, "c3", ""},
		{"uu uu uu dd dd", quorum.Remove, "c1", "raft etcd"},
		{"-u", quorum.Restart, "c1", ""},
		{"-u -d", quorum.Restart, "c1", ""},
		{"-u -u -d", quorum.Restart, "c1", "etcd"},
		{"-u -d -d", quorum.Restart, "c2", ""},
		{"-u -u -u", quorum.Restart, "c1 c2", "etcd"},
		{"-u -u -u -u -u", quorum.Restart, "c1 c2", ""},
		{"-u -u -u -u", quorum.Restart, "c1 c2", "etcd"},
	} {
		var lost []string
		for _, loss := range quorum.Check(cluster(c.cluster), c.action, strings.Fields(c.names)...) {
			lost = append(lost, loss.System)
		}
		if got := strings.Join(lost, " "); got != c.lost {
			t.Errorf("%+v: loses %q", c, got)
		}
	}
}

func TestALossNamesWhoIsDown(t *testing.T) {
	got := quorum.Check(cluster("uu uu ud"), quorum.Stop, "c1")[0].String()
	if want := "etcd would lose quorum without c1: 1 of 3 voters would answer (down: c3)"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestWhateverMayStopMayAlsoRestartOrGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching(`[ud-][ud-]l?`), 1, 7).Draw(t, "cluster")
		controllers := cluster(strings.Join(words, " "))
		refused := func(action quorum.Action) bool { return len(quorum.Check(controllers, action, "c1")) > 0 }
		if !refused(quorum.Stop) && slices.ContainsFunc([]quorum.Action{quorum.Restart, quorum.Remove}, refused) {
			t.Fatal("c1 may stop, and may not restart or go")
		}
	})
}
