package progress

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// lateAfter is how long nothing may come closer. An apiserver's first start on two busy cores takes half of it.
	lateAfter = 45 * time.Second
	// stuckAfter is how long one controller may stand still while other things go on.
	stuckAfter = 2 * lateAfter
	// faultGrace passes by a process that exits once while what it needs comes up.
	faultGrace = 5 * time.Second
	// retryGrace is for what often fails at first, as an addon does while the pod network comes up.
	retryGrace = 15 * time.Second
	// imageGrace is for a pull's first bytes, after which it shows as a download.
	imageGrace = 15 * time.Second
	// silenceGrace covers an election, and absenceGrace the time from a host's join to the start of its daemons.
	silenceGrace = 10 * time.Second
	absenceGrace = 20 * time.Second
	// settle is how long a wait must last to be worth a line.
	settle = 2 * time.Second
	// forgetAfter outlasts the run of a process between two crashes.
	forgetAfter = 30 * time.Second
	// downloadEvery paces the lines about a download.
	downloadEvery = 15 * time.Second

	// maxCauses are shown at once. A row has maxRepeats lines about one component, and a phase maxNews about other waits.
	maxCauses  = 4
	maxRepeats = 3
	maxNews    = 30
)

// clock says since when something has been in the way.
type clock struct{ since, seen, told time.Time }

func (t *Tracker) clock(key string) *clock {
	if t.clocks[key] == nil {
		t.clocks[key] = &clock{since: t.now}
	}
	t.clocks[key].seen = t.now
	return t.clocks[key]
}

// weigh tells of the waits that last, and gives the causes of those that are late.
func (t *Tracker) weigh(waits []wait) {
	maps.DeleteFunc(t.clocks, func(_ string, c *clock) bool { return t.now.Sub(c.seen) > forgetAfter })
	for _, w := range waits {
		t.announce(w)
	}
	var blamed []string
	// A fault goes before what is merely late, which it may explain.
	for _, faults := range []bool{true, false} {
		for _, w := range waits {
			if faults && w.grace == 0 || !t.due(w, faults) || slices.Contains(blamed, w.subject) || len(blamed) == maxCauses {
				continue
			}
			// Hosts that are in trouble hold up everything else.
			if !faults && len(blamed) > 0 && (w.node == "" || w.queued || w.place == atNode) {
				continue
			}
			blamed = append(blamed, w.subject)
			t.blame(w, faults)
		}
	}
}

// due reports whether a wait has outlasted its grace as a fault, or else whether it is late.
func (t *Tracker) due(w wait, asFault bool) bool {
	if asFault {
		return t.now.Sub(t.clock("fault "+w.node+" "+w.component+" "+w.words).since) >= w.grace
	}
	age := t.now.Sub(t.clock(w.key()).since)
	if w.expected || w.downloads() && t.now.Sub(t.moved) < lateAfter {
		return false
	}
	controller := w.node == w.subject && !w.queued
	return t.now.Sub(t.moved) >= lateAfter || controller && age >= stuckAfter
}

func (w wait) downloads() bool { return strings.HasPrefix(w.words, "downloading ") }

// key is the same for as long as a wait is the same but for its figures.
func (w wait) key() string {
	return w.subject + " " + number.ReplaceAllString(w.component+" "+head(w.words), "")
}

func (t *Tracker) blame(w wait, fault bool) {
	t.frame.Causes = append(t.frame.Causes, w.cause)
	for i, row := range t.frame.Rows {
		if row.Name == w.subject || "the "+row.Name == w.subject {
			t.frame.Rows[i].State = Troubled
		}
	}
	line := "late: " + w.cause
	if fault {
		line = "problem: " + w.cause
	}
	// Many workers with one fault have one line.
	said := "said " + w.subject + number.ReplaceAllString(strings.Replace(w.cause, " on "+w.node+": ", ": ", 1), "")
	if t.told[said] == 0 && t.tell("blamed "+w.subject+" "+w.component, maxRepeats, line) {
		t.told[said]++
	}
}

// announce tells of a wait in plain words.
func (t *Tracker) announce(w wait) {
	line := w.words
	if w.node != "" {
		line = w.node + ": " + line
	}
	if w.node == "" && w.subject != addons || w.subject == workers && w.news {
		t.frame.Waiting = cmp.Or(t.frame.Waiting, line)
	}
	c := t.clock(w.key())
	switch {
	case w.downloads():
		t.count("download "+w.node, w.words)
		// The first words of a download have no figure yet.
		figured := strings.Contains(w.words, ": ")
		if figured && t.now.Sub(c.told) >= downloadEvery && (w.subject != workers || c.told.IsZero()) && t.counts["told "+w.key()] != line {
			c.told, t.counts["told "+w.key()] = t.now, line
			t.frame.Steps = append(t.frame.Steps, line)
		}
	case !w.news && w.subject != silence, t.now.Sub(c.since) < settle:
	case w.node != "":
		// An operation that reports its progress has told of the host already.
		if !t.awaited[w.subject] && !slices.Contains(t.changing, w.node) {
			t.tell("news "+w.subject, 1, line)
		}
	case t.told[w.key()] == 0 && t.tell("news", maxNews, line):
		t.told[w.key()]++
		t.moved = t.now
	}
}

// failureOf keeps the reason for a revert in sight for as long as that takes.
func failureOf(op *pb.Operation) []string {
	if op.GetState() != pb.OperationState_OPERATION_STATE_REVERTING || op.GetFailure() == nil {
		return nil
	}
	return []string{op.GetFailure().GetMessage()}
}
