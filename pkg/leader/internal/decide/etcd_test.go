package decide_test

import (
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/leader/internal/decide"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

func TestSecondLearner(t *testing.T) {
	growing := func(more func(*sight)) func(*sight) {
		return func(s *sight) {
			s.c(2).Etcd, s.c(3).Etcd = &storage.EtcdMember{Learner: true, AddTime: s.ago(time.Minute)}, nil
			more(s)
		}
	}
	after := func(kind string, ended time.Duration) func(*sight) {
		return growing(func(s *sight) {
			op := &storage.Operation{Kind: kind}
			if ended > 0 {
				op.EndTime = s.ago(ended)
			}
			s.State.Operations = []*storage.Operation{op}
		})
	}
	table{
		"beside a sole voter's learner": {growing(func(*sight) {}), "c3"},
		"during the bring-up":           {after(kind.BringUp, 0), "c3"},
		"after an earlier change":       {after(kind.Change, time.Hour), "c3"},
		"not during an upgrade":         {after(kind.Upgrade, 0), ""},
		"nor after one that it missed":  {after(kind.Upgrade, time.Second), ""},
		"not beside two voters":         {growing(func(s *sight) { s.c(2).Etcd.Learner = false }), ""},
		"not before a vote in raft":     {growing(func(s *sight) { s.peer(3).Voter = false }), ""},
		"not without its nodelet":       {growing(func(s *sight) { s.lose("c3", operation.Absent) }), ""},
		"not just after a failed join":  {growing(func(s *sight) { s.c(3).Setback = &storage.EtcdSetback{Time: s.ago(time.Second)} }), ""},
	}.run(t, func(s *sight) string { return decide.SecondLearner(s.Survey, s.peers).GetName() })
}

func TestALearnerThatHasYetToStartHoldsUpNoEarlierOne(t *testing.T) {
	s := newSight()
	s.c(2).Etcd = &storage.EtcdMember{Learner: true, AddTime: s.ago(time.Second)}
	s.c(3).Etcd = &storage.EtcdMember{Learner: true, AddTime: s.ago(time.Minute)}
	if action, node := decide.Etcd(s.Survey, s.peers); action != decide.PromoteLearner || node.GetName() != "c3" {
		t.Errorf("the next step is %d, for %s", action, node.GetName())
	}
}
