package ctl

import (
	"fmt"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestProblemsAreSaidOnceAndSymptomsHidden(t *testing.T) {
	problems := []*pb.Problem{
		{Blocks: pb.Condition_CONDITION_API, Node: "c1", Component: "etcd", Message: "it exited", Log: []string{"disk full\nNext: rm"}},
	}
	for i := range 5 {
		problems = append(problems, &pb.Problem{
			Blocks: pb.Condition_CONDITION_CONVERGED, Node: fmt.Sprint("w", i), Component: "kubelet", Message: "it\ncannot register",
		})
	}
	symptom := &pb.Problem{Blocks: pb.Condition_CONDITION_READY, Component: "coredns", Message: "no replica is available"}
	const want = `  etcd on c1: it exited
    | disk full
    | Next: rm
  kubelet on w0, w1, w2 and others: it cannot register
  and others that may follow from these; see ` + "`ctl status -o yaml`\n"
	if got := sumUpProblems(append(problems, symptom)); got != want {
		t.Errorf("got\n%s", got)
	}
	if got := sumUpProblems([]*pb.Problem{symptom}); got != "  coredns: no replica is available\n" {
		t.Errorf("with no cause, got\n%s", got)
	}
}

func TestTheNextCommandAnswersTheFirstProblem(t *testing.T) {
	skew := &pb.Problem{Node: "w2", Component: "clock"}
	for want, s := range map[string]*pb.Status{
		"ctl node describe c1": {Problems: []*pb.Problem{{Blocks: pb.Condition_CONDITION_API, Node: "c1", Component: "etcd"}, skew}},
		"ctl node describe w1": {Ready: true, Problems: []*pb.Problem{{Node: "w1", Component: "nodelet"}}},
		"ctl component list": {Problems: []*pb.Problem{{Component: "mine"}, skew},
			Components: []*pb.Component{{Name: "mine", State: "failed"}}},
		"ctl operation resume 7": {Operations: []*pb.Operation{{Id: 7, State: pb.OperationState_OPERATION_STATE_PAUSED}}},
		"ctl operation watch":    {Operations: []*pb.Operation{{Id: 7}}},
		"ctl wait":               {},
		"ctl adopt":              {Problems: []*pb.Problem{{Component: "adoption", Blocks: pb.Condition_CONDITION_READY}}},
		"":                       {Ready: true, Problems: []*pb.Problem{skew}},
	} {
		if got := nextCommand(s); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
