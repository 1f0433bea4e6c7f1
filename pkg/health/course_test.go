package health_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	pause  = pb.Control_CONTROL_PAUSE
	resume = pb.Control_CONTROL_RESUME
	abort  = pb.Control_CONTROL_ABORT

	workersOnly = "nodePools.default.kubelet.config.maxPods=9"
)

// fleet is a cluster of c1 and some workers, whose hosts take their bundles only when they are told to catch up.
type fleet struct {
	*testing.T
	resolver *desired.Resolver
	state    state.State
	heard    heard
	now      time.Time
}

func newFleet(t *testing.T, workers int) *fleet {
	f := &fleet{T: t, now: tc.Start()}
	f.resolver, f.state = broughtUp(t, "rollout: {maxUnavailable: 2}")
	for i := 2; i <= workers; i++ {
		f.apply(tc.Enroll(f.state, tc.Worker(fmt.Sprint("w", i), 100+i)))
	}
	f.catchUp()
	return f
}

func (f *fleet) catchUp() {
	f.heard = allWell(f.resolver, f.state)
	f.heard.applier().ReadyNodes = nil
}

func (f *fleet) survey() *health.Survey {
	survey := health.Take(f.state, f.resolver, f.heard.of, tc.Start(), f.now)
	survey.Tasks = map[health.Task]error{}
	for _, op := range f.state.Unfinished() {
		survey.Tasks[health.TaskOf(op)] = nil
	}
	return survey
}

// apply returns the ID of the newest operation.
func (f *fleet) apply(commands ...*storage.Command) uint32 {
	for _, command := range commands {
		command.Time = timestamppb.New(f.now)
	}
	f.state = tc.Apply(f.state, commands...)
	return uint32(len(f.state.GetOperations()))
}

func (f *fleet) change(assignments ...string) uint32 {
	next := testca.Must(config.Set(testca.Must(f.resolver.Newest(f.state)), assignments))
	p := testca.Must(plan.Make(f.state, f.resolver, next, plan.Set))
	return f.apply(append(p.Uploads, p.Accept)...)
}

func (f *fleet) rotate(key string, overlap *durationpb.Duration) uint32 {
	return f.apply(testca.Must(plan.Rotate(f.state, f.resolver, key, plan.RotationOptions{Overlap: overlap}, f.now)).Command)
}

func (f *fleet) start(op *storage.Operation) uint32 {
	return f.apply(&storage.Command{Action: &storage.Command_StartOperation{StartOperation: &storage.StartOperation{Operation: op}}})
}

func (f *fleet) control(id uint32, how pb.Control) {
	f.apply(&storage.Command{Action: &storage.Command_ControlOperation{ControlOperation: &storage.ControlOperation{Id: id, Control: how}}})
}

// step takes the engine's next step, which there must be.
func (f *fleet) step(id uint32) {
	f.Helper()
	decision := f.survey().Decide(f.state.Operation(id))
	if decision.Step == nil {
		f.Fatalf("operation %d waits in %q for %s", id, f.phase(id), decision.Waiting)
	}
	f.apply(tc.Step(decision.Step))
}

// phase is empty once the operation has ended.
func (f *fleet) phase(id uint32) string {
	return f.survey().Operation(f.state.Operation(id)).GetPhase()
}

// reach lets the hosts keep up, until a phase is about to take its first step.
func (f *fleet) reach(id uint32, phase string) {
	f.Helper()
	for f.catchUp(); f.phase(id) != phase; f.catchUp() {
		if f.phase(id) == "" {
			f.Fatalf("operation %d has ended without %q: %v", id, phase, f.course(id))
		}
		f.step(id)
	}
}

// course also checks that its dry runs leave the state alone.
func (f *fleet) course(id uint32) *pb.Course {
	f.Helper()
	before := testca.Must(f.state.Marshal())
	course := f.survey().Course(f.state.Operation(id))
	if !bytes.Equal(before, testca.Must(f.state.Marshal())) {
		f.Fatal("the state was changed")
	}
	return course
}

// want takes the nodes that are done, changing and pending, and then the start of all that is awaited.
func (f *fleet) want(id uint32, places string, awaited ...string) {
	f.Helper()
	c := f.course(id)
	got := fmt.Sprint(c.GetDone(), c.GetChanging(), c.GetPending())
	if got != places || !slices.EqualFunc(c.GetAwaited(), awaited, func(p *pb.Problem, want string) bool {
		return strings.HasPrefix(strings.TrimSpace(health.Describe(p)), want)
	}) {
		f.Errorf("in %q got %s awaiting %v, want %s awaiting %q", f.phase(id), got, c.GetAwaited(), places, awaited)
	}
}

func (f *fleet) wantControls(id uint32, want ...pb.Control) {
	f.Helper()
	if got := f.course(id).GetControls(); !slices.Equal(got, want) {
		f.Errorf("in %q the controls are %v, want %v", f.phase(id), got, want)
	}
}

func TestACourseFollowsTheWavesAndLeavesOutTheUnaffected(t *testing.T) {
	f := newFleet(t, 4)
	id := f.change(workersOnly)
	for len(f.course(id).GetPending()) == 0 {
		f.want(id, "[] [] []")
		f.step(id)
	}
	f.want(id, "[] [] [w1 w2 w3 w4]")
	f.step(id)
	f.want(id, "[] [w1] [w2 w3 w4]", "nodelet on w1: has not yet applied")
	f.wantControls(id, pause, abort)

	f.control(id, pause)
	f.catchUp()
	f.want(id, "[w1] [] [w2 w3 w4]")
	f.wantControls(id, resume, abort)

	f.control(id, resume)
	f.step(id)
	f.catchUp()
	f.heard.report("w3").Components = []*pb.ComponentStatus{{Name: bundle.Kubelet, Message: "is starting"}}
	f.want(id, "[w1] [w2 w3] [w4]", "kubelet on w3: is starting")

	queued := f.change("kubelet.config.maxPods=8")
	f.want(queued, "[] [] []")
	f.wantControls(queued, pause, abort)

	f.reach(id, "addons")
	f.want(id, "[] [] []")
	f.reach(id, "")
	f.want(id, "[] [] []")
	f.wantControls(id)
	if c := f.course(id); c.GetPhases()[c.GetPhase()] != "addons" || c.GetAbortRefusal() != "" {
		t.Errorf("it ended as %v", c)
	}
}

func TestACourseThatIsUndoneShowsTheWayBack(t *testing.T) {
	f := newFleet(t, 2)
	id := f.rotate(state.KubernetesCA, nil)
	f.step(id)
	f.catchUp()
	f.step(id)
	f.want(id, "[c1] [w1] [w2]", "nodelet on w1")
	f.catchUp()
	f.control(id, abort)
	// Nothing tells w2, which never left, from one that is back.
	f.want(id, "[w2] [] [c1 w1]")
	if c := f.course(id); len(c.GetControls()) > 0 || c.GetAbortRefusal() != "" {
		t.Errorf("on the way back it is %v", c)
	}
	f.step(id)
	f.want(id, "[w2] [c1] [w1]", "nodelet on c1")
	f.reach(id, "")

	// An abort in a wait takes it back into the phase before, which all had passed.
	command := testca.Must(plan.Rotate(f.state, f.resolver, state.KubernetesCA, plan.RotationOptions{}, f.now)).Command
	start := command.GetStartOperation()
	start.Operation = operation.RotateAfterPods(f.state, start.GetOperation().GetRotation(), config.Rollout{}, time.Hour)
	id = f.apply(command)
	f.reach(id, "let pods be restarted")
	f.step(id)
	f.want(id, "[] [] []")
	f.control(id, abort)
	f.step(id)
	f.want(id, "[] [] [c1 w1 w2]")
	f.step(id)
	f.want(id, "[] [c1] [w1 w2]", "nodelet on c1")
	if got := f.course(id).GetPhase(); got != 0 {
		t.Errorf("it is in phase %d", got)
	}
}

func TestARotationsCourseAwaitsWhatItsGateDoes(t *testing.T) {
	f := newFleet(t, 1)
	id := f.rotate(state.KubernetesCA, durationpb.New(time.Hour))
	f.reach(id, "renew the kubelets' certificates")
	f.step(id)
	uncertified := func() {
		f.catchUp()
		f.heard.report("c1").Certificates = []*pb.CertificateStatus{
			{Path: bundle.KubeletClientCertificate, State: pb.CertificateState_CERTIFICATE_STATE_PENDING},
		}
	}
	uncertified()
	f.want(id, "[] [c1] [w1]", "kubelet on c1: has yet to get a certificate")

	f.now = f.now.Add(time.Hour)
	f.step(id)
	if got := f.state.Operation(id).GetState(); got != pb.OperationState_OPERATION_STATE_PAUSED {
		t.Fatalf("after its timeout it is %s", got)
	}
	// The gate opens by itself, so there is nothing to resume.
	f.wantControls(id, pause)
	if got := f.course(id).GetAbortRefusal(); !strings.Contains(got, "cannot be undone") {
		t.Errorf("the refusal is %q", got)
	}

	// It gives way to a change, and keeps its place.
	change := f.change(workersOnly)
	f.step(id)
	if !state.Queued(f.state.Operation(id)) {
		t.Fatalf("it has not given way: %v", f.state.Operation(id))
	}
	uncertified()
	f.want(id, "[] [c1] [w1]", "kubelet on c1")
	f.reach(change, "")

	f.reach(id, "overlap")
	f.step(id)
	f.want(id, "[] [] []")
	f.now = f.now.Add(2 * time.Hour)
	f.reach(id, "erase the old key from raft")
	f.step(id)
	f.want(id, "[] [] []")
}

func TestWhereAllGoAtOnceATurnLastsUntilTheGateIsContent(t *testing.T) {
	f := newFleet(t, 3)
	id := f.rotate(state.Leaves, nil)
	f.want(id, "[] [] [c1 w1 w2 w3]")
	f.step(id)
	f.catchUp()
	f.heard.report("c1").Certificates = []*pb.CertificateStatus{{Component: bundle.Etcd, State: pb.CertificateState_CERTIFICATE_STATE_STALE}}
	f.heard.report("w1").AppliedHash = "old"
	delete(f.heard, "id-w2")
	f.want(id, "[w3] [c1 w1] [w2]", "etcd on c1: still serves", "nodelet on w1: has not yet applied")

	f = &fleet{T: t, now: tc.Start()}
	f.resolver, f.state = tc.Found(tc.Config(""), 1)
	f.step(1)
	f.want(1, "[] [c1] []", "nodelet on c1: not connected")
}

func TestACourseSaysWhatOnlyTheFirstNodesLack(t *testing.T) {
	f := newFleet(t, 25)
	id := f.rotate(state.Leaves, nil)
	f.step(id)
	if c := f.course(id); len(c.GetChanging()) != 26 || len(c.GetAwaited()) != 20 || c.GetAwaited()[19].GetNode() != c.GetChanging()[19] {
		t.Errorf("got %v", c)
	}
}

func TestTheControlsOfARotationOfEveryKeyReachItsRotations(t *testing.T) {
	f := newFleet(t, 1)
	all := f.start(operation.RotateAll(nil, &storage.RotateAll_Choices{}, nil))
	rotation := f.apply(testca.Must(plan.BeginStep(f.state, f.resolver, f.state.Operation(all), 0, f.now)))
	f.want(all, "[] [] []")
	f.wantControls(all, pause, abort)
	f.control(rotation, pause)
	f.wantControls(all, pause, resume, abort)
	f.control(all, pause)
	f.wantControls(all, resume, abort)
	f.control(rotation, resume)
	f.wantControls(all, pause, resume, abort)
}

func TestTheCourseOfARebootIsItsTurns(t *testing.T) {
	f := newFleet(t, 4)
	id := f.start(operation.Reboot(f.state, []string{"w4", "w3", "w2", "w1", "c1"}, config.Rollout{}))
	turns := func(step *storage.StepMaintenance) {
		step.Id, step.Steps = id, f.state.Operation(id).GetSteps()
		f.apply(&storage.Command{Action: &storage.Command_StepMaintenance{StepMaintenance: step}})
	}
	f.want(id, "[] [] [c1 w1 w2 w3 w4]")
	turns(&storage.StepMaintenance{Turns: []*storage.Turn{{Node: "c1"}, {Node: "w1"}}})
	turns(&storage.StepMaintenance{
		Ended: []*storage.StepMaintenance_Ended{{Node: "c1", Done: true}, {Node: "w1", Missed: "it was away"}},
		Turns: []*storage.Turn{{Node: "w3", Stage: storage.Turn_STAGE_DRAIN}, {Node: "w2", Stage: storage.Turn_STAGE_REBOOT}},
	})
	f.now = f.now.Add(time.Minute)
	f.want(id, "[] [w2 w3] [w4]", "on w2: it has been told to reboot", "on w3: its pods are being evicted")
	f.wantControls(id, pause, abort)
	if got := f.course(id).GetDoneUnnamed(); got != 2 {
		t.Errorf("%d have had their turn, want 2", got)
	}

	for stage, name := range storage.Turn_Stage_name {
		turns(&storage.StepMaintenance{Turns: []*storage.Turn{{Node: "w2", Stage: storage.Turn_Stage(stage)}}})
		if stage != 0 && f.course(id).GetAwaited()[0].GetMessage() == "" {
			t.Errorf("nothing is said of %s", name)
		}
	}
	turns(&storage.StepMaintenance{Turns: []*storage.Turn{{Node: "w2", Stage: storage.Turn_STAGE_REBOOT, Failure: "it did not return"}}})
	f.want(id, "[] [w2 w3] [w4]", "on w2: it did not return", "on w3")
	f.wantControls(id, pause, resume, abort)

	f.control(id, abort)
	f.want(id, "[] [w2 w3] []", "on w2", "on w3")
	f.wantControls(id)

	drain := f.start(operation.Drain("w4", config.Rollout{}))
	f.want(drain, "[] [] [w4]")
	f.wantControls(drain, pause, abort)
	f.apply(tc.Remove("w4"))
	f.want(drain, "[] [] []")
}
