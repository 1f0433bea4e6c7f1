package operation_test

import (
	"strings"
	"testing"

	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// run steps until the operation ends or is stuck, and tells what happened.
func (w *world) run() string {
	var story []string
	for idle := 0; idle < 3 && w.op().GetEndTime() == nil; {
		step := w.step()
		switch {
		case step == nil:
			idle, w.now = idle+1, w.now.Add(tc.Timeout*2/3)
			continue
		case step.GetMove().GetAll():
			story = append(story, "all")
		case step.GetGiveWay() != nil:
			story = append(story, "give way")
		case len(step.GetMove().GetNodes()) > 0:
			story = append(story, strings.Join(step.GetMove().GetNodes(), "+"))
		case step.GetRevert() != nil:
			story = append(story, "revert")
		}
		idle = 0
		for _, h := range w.hosts {
			w.catchUp(h)
		}
	}
	return strings.Join(append(story, strings.TrimPrefix(w.op().GetState().String(), "OPERATION_STATE_")), " ")
}

func TestTheOrderOfARollout(t *testing.T) {
	const c1, c2, c3, w1, w2 = 0, 1, 2, 3, 4
	for name, c := range map[string]struct {
		arrange func(*world)
		want    string
	}{
		"controllers, one worker, then waves": {func(*world) {}, "c1 c2 c3 w1 w2+w3 w4 all SUCCEEDED"},
		"an absent worker holds nothing up":   {func(w *world) { w.hosts[w1].absent = true }, "c1 c2 c3 w2 w3+w4 all SUCCEEDED"},
		"a sick worker goes last, ungated":    {func(w *world) { w.hosts[w1].sick = true }, "c1 c2 c3 w2 w3+w4 w1 all SUCCEEDED"},
		"a sick controller goes first":        {func(w *world) { w.hosts[c2].sick = true }, "c2 revert c2 REVERTED"},
		"etcd's leader goes last":             {func(w *world) { w.hosts[c1].leadsEtcd = true }, "c2 c3 c1 w1 w2+w3 w4 all SUCCEEDED"},
		"quorum is not risked":                {func(w *world) { w.hosts[c3].absent = true }, "RUNNING"},
		"a broken controller is the only one": {func(w *world) { w.hosts[c1].allergic = true }, "c1 revert c1 REVERTED"},
		"a broken wave undoes everything": {
			func(w *world) { w.hosts[w2].allergic = true }, "c1 c2 c3 w1 w2+w3 revert c1 c2 c3 w2 w1+w3 REVERTED",
		},
		"a refused addon fails the change": {func(w *world) { w.addons.Refused = &pb.Failure{} }, "c1 c2 c3 w1 w2+w3 w4 all FAILED"},
		"addons that hang pause it":        {func(w *world) { w.addons.Waiting = "no answer" }, "c1 c2 c3 w1 w2+w3 w4 all PAUSED"},
	} {
		w := newWorld(3, 4)
		c.arrange(w)
		if got := w.run(); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestAPausedOperationGoesOnWhenItsGatePasses(t *testing.T) {
	w := newWorld(1, 0)
	w.addons.Waiting = "no answer"
	paused := w.run()
	w.addons = operation.Addons{}
	if got := paused + ", " + w.run(); got != "c1 all PAUSED, SUCCEEDED" {
		t.Errorf("got %s", got)
	}
}

func TestANewLeaderGivesAWaveItsWholeTimeout(t *testing.T) {
	w := newWorld(1, 0)
	w.step()
	w.since = w.now.Add(10 * tc.Timeout)
	w.now = w.since.Add(tc.Timeout)
	if step := w.step(); step != nil {
		t.Fatalf("within the timeout: %v", step)
	}
	w.now = w.now.Add(1)
	if got := w.step().GetRevert().GetMessage(); !strings.Contains(got, "c1 is not well") {
		t.Errorf("after the timeout, the cause is %q", got)
	}
}

// until steps, with every host keeping up, until the named node has just moved in the named phase.
// With no node, it stops when all have.
func (w *world) until(t *testing.T, phase, node string) {
	t.Helper()
	for state.CurrentPhase(w.op()).GetName() != phase || !state.HasMoved(w.op(), node) {
		for _, h := range w.hosts {
			w.catchUp(h)
		}
		if w.step() == nil {
			t.Fatalf("never reached %s in the phase %s: %v", node, phase, w.op())
		}
	}
}

func TestANodeThatHasFailedFailsItsGateWithNoWait(t *testing.T) {
	w := newWorld(3, 0)
	w.loud, w.hosts[0].allergic = true, true
	w.step()
	if step := w.step(); step != nil {
		t.Fatalf("before the node has tried: %v", step)
	}
	w.catchUp(w.hosts[0])
	if got := w.step().GetRevert().GetMessage(); got != "c1 is not well" {
		t.Errorf("the cause is %q", got)
	}
}

func TestAPauseHoldsTheNextNodeUntilResumed(t *testing.T) {
	w := newWorld(3, 0)
	w.until(t, "hosts", "c1")
	w.catchUp(w.hosts[0])
	w.control(pb.Control_CONTROL_PAUSE)
	held := w.run()
	w.control(pb.Control_CONTROL_RESUME)
	if got := held + ", " + w.run(); got != "RUNNING, c2 c3 all SUCCEEDED" {
		t.Errorf("got %s", got)
	}
}

func TestAnAbortFirstTakesBackTheControllerThatIsChanging(t *testing.T) {
	w := newWorld(3, 0)
	w.until(t, "hosts", "c2")
	w.control(pb.Control_CONTROL_ABORT)
	if got := w.run(); got != "c2 c1 REVERTED" {
		t.Errorf("got %s", got)
	}
}

func TestAnUpdatedAddonThatNeverRollsOutUndoesTheChange(t *testing.T) {
	for _, aborted := range []bool{false, true} {
		w := settledWorld(1, 1)
		change := tc.Change(w.state)
		change.GetAddRevision().GetOperation().GetPhases()[1].Revertible = true
		w.state, w.addons.Waiting = tc.Apply(w.state, change), "coredns: 0 of 2"
		w.until(t, "addons", "")
		if aborted {
			w.control(pb.Control_CONTROL_ABORT)
		} else if w.now = w.now.Add(2 * tc.Timeout); !strings.Contains(w.step().GetRevert().GetMessage(), "coredns: 0 of 2") {
			t.Fatalf("past the deadline: %v", w.op())
		}
		if !w.step().GetMove().GetAll() || w.state.TargetOf("c1").GetRevisions().GetAddons() != oldRevision {
			t.Fatalf("aborted %t: the addons did not go back at once", aborted)
		}
		w.addons = operation.Addons{}
		if got := w.run(); got != "c1 w1 REVERTED" || w.state.GetRevision() != oldRevision {
			t.Errorf("aborted %t: got %s, at revision %d", aborted, got, w.state.GetRevision())
		}
	}
}

func TestQuorumCountsEtcdMembersThatTheChangeWouldStop(t *testing.T) {
	for name, test := range map[string]struct {
		c1    operation.Node
		moves bool
	}{
		"a sick controller whose etcd runs keeps it":     {operation.Node{EtcdUp: true, ChangesEtcd: true}, false},
		"but its apiserver can be mended":                {operation.Node{EtcdUp: true}, true},
		"and so can an etcd that is down":                {operation.Node{ChangesEtcd: true}, true},
		"a healthy controller waits":                     {operation.Node{Healthy: true, EtcdUp: true}, false},
		"unless nothing of the control plane is touched": {operation.Node{Healthy: true, EtcdUp: true, Harmless: true}, true},
	} {
		w, c1 := newWorld(3, 0), test.c1
		c1.Name, c1.Controller, c1.Affected, c1.Presence = "c1", true, true, operation.Connected
		decision := operation.Next(w.state, w.op(), operation.View{Nodes: []operation.Node{
			c1,
			{Name: "c2", Controller: true, Affected: true, Presence: operation.Connected, Healthy: true, EtcdUp: true},
			{Name: "c3", Controller: true, Affected: true, Presence: operation.Absent},
		}})
		if moves := decision.Step.GetMove() != nil; moves != test.moves {
			t.Errorf("%s: got %+v", name, decision)
		}
	}
}
