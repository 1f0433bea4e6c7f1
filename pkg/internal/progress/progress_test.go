package progress_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/progress"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const refused = "GET https://10.0.0.2:6443/readyz: dial tcp 10.0.0.2:6443: connect: connection refused"

// watcher keeps a tracker's time, and all its steps.
type watcher struct {
	progress.Tracker
	elapsed time.Duration
	steps   []string
	last    progress.Frame
}

func (w *watcher) see(s progress.Snapshot) {
	w.last = w.See(time.Unix(1e9, 0).Add(w.elapsed), s)
	for _, step := range w.last.Steps {
		w.steps = append(w.steps, fmt.Sprintf("%d %s", w.elapsed/time.Second, step))
	}
}

// watch looks once a second.
func (w *watcher) watch(seconds int, at func(second int) progress.Snapshot) {
	for second := range seconds {
		w.see(at(second))
		w.elapsed += time.Second
	}
}

func (w *watcher) rows() (rows []string) {
	for _, row := range w.last.Rows {
		rows = append(rows, fmt.Sprintf("%c %s: %s", ".~+!"[row.State], row.Name, row.Text))
	}
	return rows
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func waiting(status *pb.Status, nodes int) progress.Snapshot {
	goal := client.Goal{Condition: pb.Condition_CONDITION_READY, Nodes: nodes}
	return progress.Snapshot{Status: status, Condition: goal.Condition, Nodes: nodes, Blockers: goal.Blockers(status)}
}

// cluster has the controllers c1 and c2.
func cluster(workers, healthy int, problems ...*pb.Problem) *pb.Status {
	return &pb.Status{
		Name: "prod", Api: true, Controllers: []*pb.Controller{{Name: "c1"}, {Name: "c2"}}, Problems: problems,
		Nodes:      &pb.NodeCounts{Enrolled: uint32(2 + workers), Converged: uint32(healthy)},
		Components: []*pb.Component{{Name: "coredns"}, {Name: "mine", State: "failed"}},
	}
}

func problem(node, component, message string) *pb.Problem {
	return &pb.Problem{Blocks: pb.Condition_CONDITION_CONVERGED, Node: node, Component: component, Message: message}
}

func following(phase, waitingFor string, reached *pb.PhaseProgress) progress.Snapshot {
	return progress.Snapshot{Status: cluster(5000, 5002), Operation: &pb.Operation{
		Id: 2, State: pb.OperationState_OPERATION_STATE_RUNNING, Phase: phase, WaitingFor: waitingFor, Progress: reached,
	}}
}

// replay gives the statuses of a lab: the bring-up of three controllers and two workers, and then the start of a change to
// an apiserver's flag. Its controllers are of a release that reports no PhaseProgress.
func replay(t *testing.T, each func(at time.Duration, status *pb.Status) (more bool)) {
	data, err := os.ReadFile("testdata/lab.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var record struct {
			MS     int
			Status json.RawMessage
		}
		status := &pb.Status{}
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatal(err)
		}
		if err := protojson.Unmarshal(record.Status, status); err != nil {
			t.Fatal(err)
		}
		if !each(time.Duration(record.MS)*time.Millisecond, status) {
			return
		}
	}
}

func TestARealBringUpIsToldInSteps(t *testing.T) {
	var w watcher
	replay(t, func(at time.Duration, status *pb.Status) bool {
		if ops := status.GetOperations(); len(ops) > 0 && ops[0].GetId() == 2 {
			return false
		}
		w.elapsed = at
		if w.see(waiting(status, 5)); len(w.last.Causes) > 0 {
			t.Errorf("after %s it shows %q", at, w.last.Causes)
		}
		if at == 8618*time.Millisecond {
			expect(t, w.rows(), "~ c1: starting kube-scheduler", "~ c2: starting kube-apiserver", ". c3: waiting for its turn to join etcd",
				"~ workers: 2 of 2 healthy, waiting for their Nodes to be Ready", "~ addons: waiting for coredns, kube-proxy")
		}
		return true
	})
	expect(t, w.steps, "6 c1: kube-apiserver is up", "6 workers: 2 of 2 healthy", "7 Kubernetes answers", "8 c2: etcd has joined",
		"11 c1: ready", "14 c3: etcd has joined", "17 c2: kube-apiserver is up", "17 c2: ready", "21 c3: kube-apiserver is up", "21 c3: ready",
		"21 kube-proxy: available")
	expect(t, w.rows(), "+ c1: ready", "+ c2: ready", "+ c3: ready", "+ workers: 2 of 2 healthy", "~ addons: waiting for coredns")
}

func TestARealChangeUnderAnOlderControllerIsToldInSteps(t *testing.T) {
	var w watcher
	var last progress.Snapshot
	replay(t, func(at time.Duration, status *pb.Status) bool {
		if ops := status.GetOperations(); len(ops) > 0 && ops[0].GetId() == 2 {
			w.elapsed, last = at, progress.Snapshot{Status: status, Operation: ops[0]}
			w.see(last)
		}
		return true
	})
	w.elapsed += 2 * time.Second
	w.see(last)
	expect(t, w.steps, "23 phase: hosts", "26 c1: stopping the old kube-apiserver", "42 c2: stopping the old kube-apiserver")
	expect(t, w.rows(), ". c1: healthy", "~ c2: stopping the old kube-apiserver", ". c3: healthy", ". workers: 2 of 2 healthy")
}

func TestACauseAppearsOnceItIsLateOrWillNotMend(t *testing.T) {
	for _, test := range []struct {
		problem *pb.Problem
		row     string
		// told is when, and as what, the cause is told. It is empty for never.
		told string
	}{
		{problem("c2", "kube-apiserver", refused), "c2: starting kube-apiserver", "45 late"},
		{problem("c2", "etcd", "container etcd exited with code 2: unknown flag"), "c2: etcd has failed", "5 problem"},
		{problem("c2", "kubelet", "the kubelet failed (exit status 1)"), "c2: kubelet has failed", "5 problem"},
		{problem("c2", "etcd", "waiting for the image e:1; if that lasts, check its name"), "c2: waiting for the image e:1", "15 problem"},
		{problem("c2", "etcd", "it did not start; it is tried again, or remove it with `ctl node remove`"), "c2: etcd has failed", "5 problem"},
		{problem("c2", "nodelet", "write /etc/kubernetes/a: no space left on device"), "c2: cannot apply its configuration", "5 problem"},
		{problem("c2", "nodelet", "etcd does not start: it exited with code 2"), "c2: cannot apply its configuration", "5 problem"},
		{problem("c2", "nodelet", "not connected; check that it runs"), "c2: waiting for nodelet to connect", "20 problem"},
		{problem("c2", "runtime", "dial unix /run/c.sock: no such file"), "c2: waiting for the container runtime", "5 problem"},
		{problem("c2", "kubelet", "its Node is missing; the kubelet cannot register it: Unauthorized"), "c2: waiting for its Node", "45 late"},
		{problem("c2", "novelty", "words of a later release"), "c2: running the novelty check", "45 late"},
		{problem("c2", "soak", "10m to go"), "c2: soaking", ""},
		{problem("w1", "kubelet", "the kubelet failed (exit status 1)"), "workers: 0 of 1 healthy", "5 problem"},
		{problem("", "coredns", "0 of 2 available"), "addons: waiting for coredns", "45 late"},
		{problem("", "coredns", "0 of 2 available; Pod a: ImagePullBackOff"), "addons: waiting for coredns", "15 problem"},
		{problem("", "mine", "Kubernetes refuses it"), "addons: waiting for mine", "15 problem"},
	} {
		var w watcher
		w.watch(300, func(int) progress.Snapshot { return waiting(cluster(1, 1, test.problem), 0) })
		mark := "! "
		if test.told == "" {
			mark = "~ "
			expect(t, slices.Concat(w.steps, w.last.Causes))
		} else if len(w.steps) != 1 || !strings.HasPrefix(w.steps[0], test.told) || !strings.HasSuffix(w.steps[0], test.problem.GetMessage()) {
			t.Errorf("%v was told as %q, want %s", test.problem, w.steps, test.told)
		}
		if !slices.ContainsFunc(w.rows(), func(row string) bool { return strings.HasPrefix(row, mark+test.row) }) {
			t.Errorf("%v has the rows %q", test.problem, w.rows())
		}
	}
}

func TestACrashLoopIsToldOnceAndOneExitNever(t *testing.T) {
	for crashes, want := range map[int][]string{1: nil, 9: {"8 problem: etcd on c2: container etcd exited with code 1"}} {
		var w watcher
		w.watch(40, func(second int) progress.Snapshot {
			message := "container etcd has not started yet"
			if second%4 == 0 && second/4 < crashes {
				message = "container etcd exited with code 1"
			}
			return waiting(cluster(0, 1, problem("c2", "etcd", message)), 0)
		})
		expect(t, w.steps, want...)
	}
}

func TestALateStepThatKeepsChangingItsWordsHasFewLines(t *testing.T) {
	var w watcher
	w.watch(600, func(second int) progress.Snapshot {
		return waiting(cluster(0, 1, problem("c2", "kube-apiserver", "hook "+strings.Repeat("x", second)+" failed")), 0)
	})
	if len(w.steps) != 3 || len(w.last.Causes) != 1 {
		t.Errorf("it said %q, and shows %q", w.steps, w.last.Causes)
	}
}

func TestADownloadIsShownAndIsLateOnlyOnceItStops(t *testing.T) {
	var w watcher
	w.watch(120, func(second int) progress.Snapshot {
		message := fmt.Sprintf("Downloading the kubelet v1: %d.0 of 100.0 MB (%[1]d%%)", min(second, 60))
		return waiting(cluster(0, 1, problem("c2", "nodelet", message)), 0)
	})
	var want []string
	for second := 0; second <= 60; second += 15 {
		want = append(want, fmt.Sprintf("%d c2: downloading the kubelet v1: %[1]d.0 of 100.0 MB (%[1]d%%)", second))
	}
	expect(t, w.steps, append(want, "105 late: nodelet on c2: Downloading the kubelet v1: 60.0 of 100.0 MB (60%)")...)
}

func TestSilenceIsExplainedOnceItOutlastsAnElection(t *testing.T) {
	var w watcher
	w.watch(100, func(int) progress.Snapshot {
		return progress.Snapshot{Status: cluster(0, 2), Silence: "connection refused"}
	})
	expect(t, w.steps, "2 waiting for a controller to answer", "10 problem: controlplane-d: connection refused")
	expect(t, w.rows())
}

func TestNodesThatHaveYetToJoinAreToldOnce(t *testing.T) {
	var w watcher
	w.watch(30, func(second int) progress.Snapshot { return waiting(cluster(second/10, 2), 5) })
	expect(t, w.steps, "2 waiting for more nodes to join: 2 of 5 have")
	expect(t, []string{w.last.Waiting}, "waiting for more nodes to join: 4 of 5 have")
}

func TestACauseIsNotRepeatedByTheOperationThatWaitsForIt(t *testing.T) {
	var w watcher
	status := cluster(0, 1, problem("c2", "etcd", "it exited"), problem("", "operation 1", "bring up the cluster: etcd on c2: it exited"))
	w.watch(200, func(int) progress.Snapshot { return waiting(status, 0) })
	expect(t, w.steps, "5 problem: etcd on c2: it exited")
}

func TestFiveThousandWorkersComeUpInFourLines(t *testing.T) {
	var w watcher
	w.watch(251, func(second int) progress.Snapshot {
		var problems []*pb.Problem
		for i := second * 20; i < min(5000, second*20+20); i++ {
			problems = append(problems, problem(fmt.Sprint("w", i), "kubelet", refused))
		}
		return waiting(cluster(5000, 2+second*20, problems...), 5002)
	})
	expect(t, w.steps, "63 workers: 1260 of 5000 healthy", "125 workers: 2500 of 5000 healthy", "188 workers: 3760 of 5000 healthy",
		"250 workers: 5000 of 5000 healthy")
}

func TestAJoinDoesNotSeemToGoBackAtEachNewConfiguration(t *testing.T) {
	var w watcher
	w.see(waiting(cluster(0, 1, problem("c2", "nodelet", "has not yet applied its desired state"), problem("c2", "etcd", "is a learner")), 0))
	expect(t, w.rows(), "+ c1: ready", "~ c2: joining etcd", "+ addons: applied")
}

func TestAStatusThatIsCutShortProvesNoJoin(t *testing.T) {
	var w watcher
	w.see(waiting(cluster(30, 32, problem("c2", "etcd", "is a learner, and catching up")), 0))
	var problems []*pb.Problem
	for i := range 20 {
		problems = append(problems, problem(fmt.Sprint("w", i), "kubelet", refused))
	}
	w.see(waiting(cluster(30, 30, problems...), 0))
	if slices.ContainsFunc(w.steps, func(step string) bool { return strings.Contains(step, "c2") }) {
		t.Errorf("it said %q", w.steps)
	}
}

func TestARolloutHasALineForEachControllerAndFewForItsWorkers(t *testing.T) {
	var w watcher
	both := []string{"c1", "c2"}
	for i, name := range both {
		w.watch(10, func(int) progress.Snapshot {
			return following("hosts", "kube-apiserver on "+name+": "+refused,
				&pb.PhaseProgress{ControllersDone: both[:i], ControllersChanging: []string{name}})
		})
	}
	expect(t, w.rows(), "+ c1: done", "~ c2: starting kube-apiserver", ". workers: 5000 of 5000 healthy")
	w.watch(500, func(second int) progress.Snapshot {
		return following("hosts", fmt.Sprintf("kubelet on w%d: %s", second, refused),
			&pb.PhaseProgress{ControllersDone: both, WorkersDone: uint32(second * 10), WorkersChanging: 10})
	})
	expect(t, w.rows(), "+ c1: done", "+ c2: done", "~ workers: 4990 of 5000 done, 10 changing")
	w.watch(5, func(int) progress.Snapshot { return following("addons", "coredns: probe failed: "+refused, nil) })
	expect(t, w.steps, "0 phase: hosts", "0 c1: changing", "10 c1: done", "10 c2: changing", "20 c2: done", "20 workers: changing",
		"145 workers: 1250 of 5000 done", "270 workers: 2500 of 5000 done", "395 workers: 3750 of 5000 done", "520 workers: done",
		"520 phase: addons", "522 waiting for the addon coredns")
}

func TestAControllerThatFailedIsNotDoneAndTheCauseIsToldAtOnce(t *testing.T) {
	var w watcher
	w.see(following("hosts", "", &pb.PhaseProgress{ControllersChanging: []string{"c1"}}))
	back := following("hosts", "", nil)
	back.Operation.State, back.Operation.Failure = pb.OperationState_OPERATION_STATE_REVERTING, &pb.Failure{Message: "unknown flag"}
	w.watch(3, func(int) progress.Snapshot { return back })
	expect(t, w.steps, "0 phase: hosts", "0 c1: changing", "0 failed: unknown flag", "0 undoing the phase: hosts")
	expect(t, w.last.Causes, "unknown flag")
}

func TestWhatAnOperationWaitsFor(t *testing.T) {
	for text, want := range map[string]string{
		"no controller's nodelet is connected to try it": "waiting, since no controller's nodelet is connected to try it",
		"operation 1 (change a) goes first":              "waiting, since operation 1 (change a) goes first",
		"absent nodes: w7; start or remove them":         "waiting for absent nodes: w7; start or remove them",
		"the drain of w1: pod a/b (1 of 3 hosts done)":   "waiting for the drain of w1: pod a/b",
		"an answer from Kubernetes about w1: " + refused: "waiting for an answer from Kubernetes about w1",
		"operation 5 (trust): etcd on c2: " + refused:    "c2: starting etcd",
		"kubelet on w1: " + refused:                      "w1: starting the kubelet",
	} {
		var w watcher
		w.watch(30, func(int) progress.Snapshot { return following("p", text, nil) })
		if got := w.steps[len(w.steps)-1]; got != "2 "+want {
			t.Errorf("%q was told as %q", text, w.steps)
		}
	}
}

func TestARebootOfManyHostsIsCounted(t *testing.T) {
	var w watcher
	w.watch(1000, func(second int) progress.Snapshot {
		return following("reboot", fmt.Sprintf("w%d to return from its reboot (%[1]d of 100 hosts done)", second/10), nil)
	})
	expect(t, w.steps, "0 phase: reboot", "250 hosts: 25 of 100 done", "500 hosts: 50 of 100 done", "750 hosts: 75 of 100 done")
	expect(t, []string{w.last.Phase, w.last.Waiting}, "phase: reboot, 99 of 100 hosts done", "waiting for w99 to return from its reboot")
}
