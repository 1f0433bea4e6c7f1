package ctl

import (
	"fmt"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestProblemsAreSaidOnceAndSymptomsCounted(t *testing.T) {
	problems := []*pb.Problem{{Blocks: pb.Condition_CONDITION_API, Node: "c1", Component: "etcd", Message: "it exited", Log: []string{"disk full"}}}
	for i := range 5 {
		problems = append(problems, &pb.Problem{Blocks: pb.Condition_CONDITION_CONVERGED, Node: fmt.Sprint("w", i), Component: "kubelet", Message: "it\ncannot register"})
	}
	symptom := &pb.Problem{Blocks: pb.Condition_CONDITION_READY, Component: "coredns", Message: "no replica is available"}
	const want = `  etcd on c1: it exited
    | disk full
  kubelet on w0, w1, w2, and 2 more: it cannot register
  and 1 that may follow from these; ` + "`ctl status -o yaml` has all\n"
	if got := sumUpProblems(append(problems, symptom)); got != want {
		t.Errorf("got\n%s", got)
	}
	if got := sumUpProblems([]*pb.Problem{symptom}); got != "  coredns: no replica is available\n" {
		t.Errorf("with no cause, got\n%s", got)
	}
}
