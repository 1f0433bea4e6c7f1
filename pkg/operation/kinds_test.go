package operation_test

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAKindThatTheEngineHasNeverHeardOfRuns(t *testing.T) {
	w := settledWorld(3, 2)
	w.state = tc.Apply(w.state, &storage.Command{Action: &storage.Command_StartOperation{StartOperation: &storage.StartOperation{
		Operation: &storage.Operation{Kind: "repaint", Exclusive: true, Phases: []*storage.Phase{task.Phase("mix the paint", "mix"), {
			Name: "hosts", Order: storage.Order_ORDER_ROLLING, Gate: storage.Gate_GATE_HEALTHY, Timeout: durationpb.New(tc.Timeout),
			Target: &storage.Target{Revisions: &storage.Revisions{Kubelet: newRevision}},
		}}},
	}}})
	w.snapshot = "the paint"
	waiting := w.run()
	w.snapshot = ""
	if got := waiting + ", " + w.run(); got != "all RUNNING, c1 c2 c3 w1 w2 SUCCEEDED" {
		t.Errorf("got %s", got)
	}
}

func TestWhichWorkerIsTheCanary(t *testing.T) {
	var (
		checking = operation.Node{Healthy: true, Checks: true}
		older    = operation.Node{Healthy: true}
		isolated = operation.Node{Healthy: true, Checks: true, Isolated: true}
		limping  = operation.Node{Checks: true}
		down     = operation.Node{}
	)
	for name, c := range map[string]struct {
		w1, w2 operation.Node
		wave   []string
	}{
		"one that checks, before one with an old nodelet": {older, checking, []string{"w2"}},
		"one in touch, before one that is isolated":       {isolated, older, []string{"w2"}},
		"a healthy one, before one with a sick pod":       {limping, older, []string{"w2"}},
		"one with a sick pod, if there is no better":      {down, limping, []string{"w2"}},
		"none, if none could tell":                        {down, down, nil},
	} {
		s, nodes := newWorld(0, 2).state, []operation.Node{c.w1, c.w2}
		for i, name := range []string{"w1", "w2"} {
			nodes[i].Name, nodes[i].Presence, nodes[i].Affected, nodes[i].Applied = name, operation.Connected, true, true
		}
		move := operation.Next(s, s.Operation(1), operation.View{Nodes: nodes}).Step.GetMove()
		if !slices.Equal(move.GetWave(), c.wave) || len(move.GetNodes()) == 0 {
			t.Errorf("%s: got %v", name, move)
		}
	}
}

func TestAFaultFromBeforeTheChangeFailsNoGate(t *testing.T) {
	s := newWorld(1, 0).state
	node := operation.Node{Name: "c1", Controller: true, Presence: operation.Connected, Affected: true, Applied: true}
	node.Problem = &pb.Failure{Message: "a pod of the user's keeps exiting"}
	next := func() operation.Decision {
		return operation.Next(s, s.Operation(1), operation.View{Now: tc.Start(), Nodes: []operation.Node{node}})
	}
	s = tc.Apply(s, tc.Step(next().Step))
	if decision := next(); decision.Step != nil {
		t.Errorf("before the node has passed: %v", decision.Step)
	}
	if node.Passed = true; next().Step.GetEndPhase() == nil {
		t.Errorf("once it has: %+v", next())
	}
}

func TestAFaultThatAnotherOperationLeftIsNotExcused(t *testing.T) {
	s := newWorld(0, 2).state
	nodes := []operation.Node{
		{Name: "w1", Presence: operation.Connected, Affected: true, Applied: true, Healthy: true, Problem: &pb.Failure{Message: "w1 fails"}},
		{Name: "w2", Presence: operation.Connected, Affected: true, Applied: true, Healthy: true},
	}
	next := func() operation.Decision {
		return operation.Next(s, s.Unfinished()[0], operation.View{Now: tc.Start(), Nodes: nodes})
	}
	s = tc.Apply(s, tc.Step(next().Step))
	giveWay := &storage.StepOperation_GiveWay_{GiveWay: &storage.StepOperation_GiveWay{}}
	s = tc.Apply(s, tc.Change(s), tc.Step(&storage.StepOperation{Id: 1, Steps: s.Operation(1).GetSteps(), Step: giveWay}))
	nodes[0].Healthy, nodes[0].Passed = false, true
	s = tc.Apply(s, tc.Step(next().Step))
	s = tc.Apply(s, tc.Step(next().Step))
	if decision := next(); decision.Waiting != "w1 fails" {
		t.Errorf("got %+v", decision)
	}
}

func TestAWorkerThatCannotBeDrainedHoldsUpNoUpgrade(t *testing.T) {
	s := tc.Bare(0, 1)
	command := tc.Change(s)
	op := operation.Upgrade("", newRevision, tc.Config("").Rollout, 1, operation.Crossing{Kubernetes: true})
	op.Phases, command.GetAddRevision().Operation = op.GetPhases()[4:], op
	s = tc.Apply(s, command)
	for _, isolated := range []bool{false, true} {
		node := operation.Node{Name: "w1", Presence: operation.Connected, Affected: true, Applied: true, Healthy: true, Isolated: isolated}
		if step := operation.Next(s, s.Operation(1),
			operation.View{Nodes: []operation.Node{node}}).Step; (step.GetEndPhase() != nil) != isolated {
			t.Errorf("isolated %t: got %v", isolated, step)
		}
	}
}
