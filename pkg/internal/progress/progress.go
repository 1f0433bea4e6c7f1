// Package progress says in plain words how far a cluster or an operation has come. Snapshots go in, and rows and steps
// come out. A step is told once, however its cause flaps, and a raw error only once it is late or waiting will not mend it.
//
// It has no I/O and no clock. Its text may hold anything that a node has sent, so whoever prints it must make it safe.
package progress

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Snapshot is what is known at one moment. Any part may be absent.
type Snapshot struct {
	// Status is the latest that was had.
	Status *pb.Status
	// Silence says why the latest call got no answer.
	Silence string

	// Condition and Nodes are the goal of a wait, and Blockers what keeps Status from it.
	Condition pb.Condition
	Nodes     int
	Blockers  []*pb.Problem

	// Operation is the one that is followed.
	Operation *pb.Operation

	// Title and Awaited describe work that is neither a wait nor an operation. Awaited is a clause.
	Title, Awaited string
}

// State is how a row stands.
type State int

// The states.
const (
	// Idle is a row that nothing is asked of yet.
	Idle State = iota
	Busy
	Done
	// Troubled is a row that is late or has a fault.
	Troubled
)

// Row is a controller, the workers or the addons.
type Row struct {
	Name, Text string
	State      State
}

// Frame is all there is to show of one moment.
type Frame struct {
	Title, Phase string
	Rows         []Row
	// Waiting is what the rows do not say, if anything.
	Waiting string
	// Causes are the raw errors that are due now.
	Causes []string
	// Steps are for a log: what has happened since the last frame, and the causes that have come due.
	Steps []string
	// Detail is the first thing in the way, as the cluster words it.
	Detail string
}

// Tracker remembers what has been told, and for how long things have stood. The zero value is ready for use.
type Tracker struct {
	now time.Time
	// moved is when something last came closer.
	moved time.Time
	// stage names the phase that clocks and told are about.
	stage  string
	clocks map[string]*clock
	// told counts the lines under each key. awaited holds the milestones that were seen to be ahead.
	told    map[string]int
	awaited map[string]bool
	// counts are the latest figures of things that only advance.
	counts map[string]string
	// changing are the controllers that the phase was last at.
	changing []string
	frame    Frame
}

// See returns the frame for a snapshot. Call it with the same one again as time passes, for what has turned late.
func (t *Tracker) See(now time.Time, s Snapshot) Frame {
	if t.clocks == nil {
		t.clocks, t.told, t.awaited, t.counts = map[string]*clock{}, map[string]int{}, map[string]bool{}, map[string]string{}
		t.moved = now
	}
	t.now, t.frame = now, Frame{Title: title(s), Detail: detail(s), Causes: failureOf(s.Operation)}
	t.seePhase(s)
	if m := ofInner.FindStringSubmatch(s.Operation.GetWaitingFor()); m != nil {
		// The operation that rotates every key has a phase for each, and the rotation has phases of its own.
		t.frame.Phase += ": " + m[1]
		t.step(t.frame.Phase, t.frame.Phase)
	}
	if s.Silence != "" {
		// The rows would be those of a moment that has passed.
		t.weigh([]wait{{
			subject: silence, words: "waiting for a controller to answer", cause: "controlplane-d: " + s.Silence, grace: silenceGrace,
		}})
		return t.frame
	}
	waits := waitsOf(s)
	if s.Status != nil {
		t.seeControllers(s)
		t.seeWorkers(s)
		t.seeAddons(s, waits)
	}
	t.weigh(waits)
	return t.frame
}

func title(s Snapshot) string {
	switch name := cmp.Or(s.Status.GetName(), "the cluster"); {
	case s.Operation != nil:
		return fmt.Sprintf("Operation %d: %s", s.Operation.GetId(), s.Operation.GetSummary())
	case s.Condition == pb.Condition_CONDITION_API:
		return "Waiting for the API of " + name
	case s.Condition != pb.Condition_CONDITION_UNSPECIFIED:
		return "Waiting for " + name + " to be " + describe.Word(s.Condition)
	}
	return s.Title
}

func detail(s Snapshot) string {
	switch op := s.Operation; {
	case s.Silence != "":
		return "waiting for controlplane-d: " + s.Silence
	case op.GetWaitingFor() != "":
		return fmt.Sprintf("%s (%s): waiting for %s", describe.Word(op.GetState()), op.GetPhase(), op.GetWaitingFor())
	case len(s.Blockers) > 0:
		return "waiting for " + health.Describe(s.Blockers[0])
	case s.Awaited != "":
		return "waiting, since " + s.Awaited
	}
	return ""
}

// seePhase starts afresh with each phase of an operation, which takes the same hosts through the same steps again.
func (t *Tracker) seePhase(s Snapshot) {
	op := s.Operation
	if op == nil {
		// A wait passes the bring-up by, whose phases say less than the rows do.
		for _, op := range s.Status.GetOperations() {
			if op.GetState() == pb.OperationState_OPERATION_STATE_RUNNING && op.GetKind() != kind.BringUp && op.GetPhase() != "" {
				phase := fmt.Sprintf("operation %d (%s), phase: %s", op.GetId(), op.GetSummary(), op.GetPhase())
				t.frame.Phase = cmp.Or(t.frame.Phase, phase)
				t.step(phase, phase)
			}
		}
		return
	}
	switch op.GetState() {
	case pb.OperationState_OPERATION_STATE_QUEUED:
		t.frame.Phase = "queued"
	case pb.OperationState_OPERATION_STATE_REVERTING:
		t.frame.Phase = "undoing the phase: " + op.GetPhase()
	default:
		if op.GetPhase() != "" {
			t.frame.Phase = "phase: " + op.GetPhase()
		}
	}
	if t.frame.Phase == t.stage {
		return
	}
	// A phase ends as its last wave passes, so no snapshot shows that wave as done.
	if op.GetFailure() == nil && slices.Contains([]pb.OperationState{
		pb.OperationState_OPERATION_STATE_RUNNING, pb.OperationState_OPERATION_STATE_WAITING, pb.OperationState_OPERATION_STATE_SUCCEEDED,
	}, op.GetState()) {
		for _, name := range t.changing {
			t.step(name+" done", name+": done")
		}
		if t.awaited[workers] {
			t.step("workers done", "workers: done")
		}
	}
	t.stage, t.changing = t.frame.Phase, nil
	clear(t.clocks)
	clear(t.counts)
	delete(t.awaited, workers)
	failureTold := t.told[failure]
	clear(t.told)
	t.told[failure] = failureTold
	if op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING && op.GetFailure() != nil {
		t.step(failure, "failed: "+op.GetFailure().GetMessage())
	}
	if t.stage != "" && op.GetState() != pb.OperationState_OPERATION_STATE_QUEUED {
		t.step(t.stage, t.stage)
	}
}

// failure is the key of the one line that outlasts a phase.
const failure = "failure"

// step tells of progress, once for each key.
func (t *Tracker) step(key, line string) {
	if t.tell(key, 1, line) {
		t.moved = t.now
	}
}

// tell adds a line unless the key has had its share.
func (t *Tracker) tell(key string, share int, line string) bool {
	if t.told[key] >= share {
		return false
	}
	t.told[key]++
	t.frame.Steps = append(t.frame.Steps, line)
	return true
}

// milestone tells of something that is reached, if it was seen to be ahead. So what held from the start is no step.
func (t *Tracker) milestone(line string, ahead, reached bool) {
	if ahead {
		t.awaited[line] = true
	} else if reached && t.awaited[line] {
		delete(t.awaited, line)
		t.step(line, line)
	}
}

// count takes a figure that has changed as progress, although it earns no line.
func (t *Tracker) count(key, figure string) {
	if t.counts[key] != figure {
		t.counts[key], t.moved = figure, t.now
	}
}
