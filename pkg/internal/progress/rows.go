package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// listedProblems is how many problems a status has for one condition, at most.
	listedProblems = 20
	// countSteps is how many lines a count gets on its way to the end.
	countSteps = 4
)

// bringsUp reports whether hosts are on their way up, as opposed to passing through a change.
func (s Snapshot) bringsUp() bool {
	return s.Condition != pb.Condition_CONDITION_UNSPECIFIED || s.Operation.GetKind() == kind.BringUp
}

// counts reports whether a problem matters here. Nodes seem not Ready for a moment whenever the applier's apiserver restarts.
func (s Snapshot) counts(p *pb.Problem) bool {
	return p.GetBlocks() != pb.Condition_CONDITION_UNSPECIFIED && p.GetBlocks() <= max(s.Condition, pb.Condition_CONDITION_CONVERGED)
}

// of returns what a node waits for, with what is earliest on its way first.
func (s Snapshot) of(node string) (waits []wait) {
	if s.Operation.GetWaitingFor() != "" {
		// The operation may be newer than the status.
		if w := ofOperation(s, s.Operation); w.node == node {
			return []wait{w}
		}
	}
	for _, p := range s.Status.GetProblems() {
		if p.GetNode() == node && s.counts(p) {
			waits = append(waits, ofHost(p))
		}
	}
	slices.SortStableFunc(waits, func(a, b wait) int { return cmp.Compare(a.place, b.place) })
	return waits
}

// cut reports whether the status may have left problems out. Those of joining controllers come after the workers'.
func (s Snapshot) cut() bool {
	listed := 0
	for _, p := range s.Status.GetProblems() {
		if p.GetBlocks() == pb.Condition_CONDITION_CONVERGED {
			listed++
		}
	}
	// One more may be missing as a repeat of why Kubernetes does not answer.
	return listed >= listedProblems-1
}

func (t *Tracker) seeControllers(s Snapshot) {
	phase := s.Operation.GetProgress()
	for _, name := range phase.GetControllersDone() {
		t.step(name+" done", name+": done")
	}
	if phase != nil {
		t.changing = phase.GetControllersChanging()
	}
	for _, controller := range s.Status.GetControllers() {
		name := controller.GetName()
		waits := s.of(name)
		row := Row{Name: name, Text: "healthy"}
		changing := slices.Contains(phase.GetControllersChanging(), name)
		switch {
		case slices.Contains(phase.GetControllersDone(), name) && (len(waits) == 0 || waits[0].grace == 0):
			// Its turn is over, and the status may be a moment older.
			row.Text, row.State = "done", Done
		case len(waits) > 0:
			w := waits[0]
			if w.words == applying && len(waits) > 1 && waits[1].place <= atAPIServer && !waits[1].queued {
				// Each step of a join comes as a new configuration, and the row would seem to go back.
				w = waits[1]
			}
			if row.Text = w.words; !w.queued {
				row.State = Busy
			}
		case changing:
			row.Text, row.State = "changing", Busy
		case s.bringsUp():
			if row.State = Done; s.Condition == pb.Condition_CONDITION_READY && s.Status.GetApi() && !s.cut() {
				row.Text = "ready"
			}
		}
		t.frame.Rows = append(t.frame.Rows, row)
		if changing {
			t.step(name+" changing", name+": changing")
		}
		t.seeMilestones(s, name, waits)
	}
	if s.bringsUp() {
		t.milestone("Kubernetes answers", !s.Status.GetApi(), s.Status.GetApi())
	}
}

func (t *Tracker) seeMilestones(s Snapshot, name string, waits []wait) {
	at := arrived
	if len(waits) > 0 {
		at = waits[0].place
	}
	joins := slices.ContainsFunc(waits, func(w wait) bool { return w.joining && w.place == atEtcd })
	t.milestone(name+": etcd has joined", joins, at > atEtcd && !s.cut())
	if !s.bringsUp() {
		return
	}
	starts := slices.ContainsFunc(waits, func(w wait) bool { return w.place == atAPIServer })
	t.milestone(name+": kube-apiserver is up", starts, at > atAPIServer && !s.cut())
	if s.Condition == pb.Condition_CONDITION_READY {
		t.milestone(name+": ready", at < arrived, s.Status.GetApi() && !s.cut())
	} else {
		t.milestone(name+": healthy", at < arrived, !s.cut())
	}
}

// workerCounts takes the controllers from the counts of all nodes. The workers that problems name bound the result.
func workerCounts(s Snapshot) (total, healthy int, unready bool) {
	counts := s.Status.GetNodes()
	total, healthy = max(0, int(counts.GetEnrolled())-len(s.Status.GetControllers())), int(counts.GetConverged())
	status := Snapshot{Status: s.Status}
	for _, controller := range s.Status.GetControllers() {
		if !slices.ContainsFunc(status.of(controller.GetName()), func(w wait) bool { return !w.joining }) {
			healthy--
		}
	}
	sick := 0
	for _, p := range s.Status.GetProblems() {
		switch {
		case p.GetNode() == "", isController(s.Status, p.GetNode()):
		case p.GetBlocks() == pb.Condition_CONDITION_READY:
			unready = unready || s.counts(p)
		case s.counts(p):
			sick++
		}
	}
	return total, max(0, min(healthy, total-sick)), unready
}

func (t *Tracker) seeWorkers(s Snapshot) {
	if m := hostsDone.FindStringSubmatch(s.Operation.GetWaitingFor()); m != nil {
		done, _ := strconv.Atoi(m[1])
		total, _ := strconv.Atoi(m[2])
		t.frame.Phase += fmt.Sprintf(", %d of %d hosts done", done, total)
		t.count("hosts", m[1])
		t.countUp("hosts", done, total, "done")
	}
	total, healthy, unready := workerCounts(s)
	if total == 0 {
		return
	}
	row := Row{Name: "workers", Text: fmt.Sprintf("%d of %d healthy", healthy, total)}
	done, changing := min(total, int(s.Operation.GetProgress().GetWorkersDone())), s.Operation.GetProgress().GetWorkersChanging()
	switch {
	case done > 0 || changing > 0:
		row.Text, row.State = fmt.Sprintf("%d of %d done, %d changing", done, total, changing), Busy
		t.awaited[workers] = true
		t.step("workers changing", "workers: changing")
		t.count("workers done", strconv.Itoa(done))
		t.countUp("workers", done, total, "done")
	case !s.bringsUp():
	case healthy < total:
		row.State = Busy
	case unready:
		row.Text, row.State = row.Text+", waiting for their Nodes to be Ready", Busy
	default:
		row.State = Done
	}
	t.frame.Rows = append(t.frame.Rows, row)
	if s.Condition >= pb.Condition_CONDITION_CONVERGED {
		expected := max(total, s.Nodes-len(s.Status.GetControllers()))
		if t.awaited["healthy workers"] = t.awaited["healthy workers"] || healthy < expected; t.awaited["healthy workers"] {
			t.countUp("workers", healthy, expected, "healthy")
		}
		// Workers that arrive one by one are progress, and those that flap are not.
		if best, _ := strconv.Atoi(t.counts["healthy"]); healthy > best {
			t.count("healthy", strconv.Itoa(healthy))
		}
	}
}

// countUp tells of a count each time that it first passes a quarter.
func (t *Tracker) countUp(what string, count, total int, are string) {
	key := what + " " + are + " quarters"
	if quarters := count * countSteps / max(1, total); quarters > t.told[key] {
		t.told[key], t.moved = quarters, t.now
		t.frame.Steps = append(t.frame.Steps, fmt.Sprintf("%s: %d of %d %s", what, count, total, are))
	}
}

func (t *Tracker) seeAddons(s Snapshot, waits []wait) {
	var names []string
	for _, w := range waits {
		if w.subject == addons {
			names = append(names, w.component)
		}
	}
	row := Row{Name: "addons", Text: "waiting for " + strings.Join(names, ", "), State: Busy}
	switch {
	case len(names) > 0:
	case s.Condition < pb.Condition_CONDITION_CONVERGED:
		return
	case !s.Status.GetApi():
		row.Text, row.State = "waiting for Kubernetes", Idle
	default:
		row.Text, row.State = "applied", Done
	}
	t.frame.Rows = append(t.frame.Rows, row)
	if s.Condition == pb.Condition_CONDITION_READY {
		// A DaemonSet is available on no Nodes at all, too.
		settled := s.Status.GetNodes().GetReady() >= max(s.Status.GetNodes().GetConnected(), uint32(s.Nodes))
		for _, c := range s.Status.GetComponents() {
			t.milestone(c.GetName()+": available", slices.Contains(names, c.GetName()), settled && c.GetState() == "available")
		}
	}
}
