package checks

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func wantError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", name, err, want)
	}
}

func TestScope(t *testing.T) {
	const host = "leader lease node kubelet-api pods services"
	trial := func(spec *pb.Spec) { spec.Trial = &pb.Trial{Id: "1/0"} }
	before := &pb.Spec{
		Kubelet: &pb.Kubelet{RestartHash: "a"}, Requirements: &pb.Requirements{NetworkProvider: "routed"},
		StaticPods: []*pb.StaticPod{
			{Name: bundle.APIServer, Probe: &pb.Endpoint{Url: "https://192.0.2.1:6443/readyz"}},
			{Name: bundle.Scheduler, Hash: "h1", Manifest: []byte("hash: h1")},
		},
		Files:   []*pb.File{{Path: "/etc/kubernetes/extra/kube-scheduler/config"}},
		Applier: &pb.Applier{Addons: []*pb.Addon{{Name: bundle.CoreAddon}, {Name: "coredns"}, {Name: "mine"}}},
	}
	changed := [][]byte{[]byte("{}")}
	for name, c := range map[string]struct {
		change func(*pb.Spec)
		want   string
	}{
		"nothing":                  {func(*pb.Spec) {}, ""},
		"a controller on trial":    {trial, host + " dns admission"},
		"a host with no apiserver": {func(s *pb.Spec) { trial(s); s.StaticPods = nil }, host + " dns"},
		"a scheduler's new keys": {func(s *pb.Spec) {
			trial(s)
			s.StaticPods[1].Hash, s.StaticPods[1].Manifest = "h2", []byte("hash: h2")
		}, host + " dns admission"},
		"its new config":            {func(s *pb.Spec) { trial(s); s.Files[0].Content = []byte("x") }, host + " dns admission workloads"},
		"the network is turned off": {func(s *pb.Spec) { trial(s); s.Requirements = nil }, host + " admission"},
		"a kubelet that goes back":  {func(s *pb.Spec) { s.Kubelet.RestartHash = "b" }, "pods"},
		"an addon":                  {func(s *pb.Spec) { s.Applier.Addons[2].Objects = changed }, "services dns"},
		"a bootstrap token":         {func(s *pb.Spec) { s.Applier.Addons[0].Objects = changed }, ""},
		"an addon, while another goes": {func(s *pb.Spec) {
			s.Applier.Addons = []*pb.Addon{{Name: bundle.CoreAddon}, {Name: "mine", Objects: changed}}
		}, ""},
	} {
		next := proto.CloneOf(before)
		c.change(next)
		if got := strings.Join(Scope(before, next), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOnlyNewThresholdsAreWaitedFor(t *testing.T) {
	const thresholds = `"evictionHard": {"memory.available": "5%"}`
	before := &pb.Kubelet{Config: []byte("{" + thresholds + "}")}
	for next, want := range map[*pb.Kubelet]bool{
		{Config: []byte(`{"maxPods": 9, ` + thresholds + "}")}:                         false,
		{Config: []byte(`{"evictionHard": {"memory.available": "95%"}}`)}:              true,
		{Config: before.GetConfig(), Args: []string{"--system-reserved=memory=100Gi"}}: true,
	} {
		if mayEvict(before, next) != want {
			t.Errorf("%v: want %t", next, want)
		}
	}
}

func TestALeaseCountsOnlyIfThisKubeletRenewedItLately(t *testing.T) {
	now := time.Now()
	for want, c := range map[string]struct{ renewed, started time.Duration }{
		"":                 {time.Second, time.Minute},
		"since it started": {6 * time.Second, 5 * time.Second},
		"expire":           {time.Minute, time.Hour},
	} {
		lease := coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: now.Add(-c.renewed)}, LeaseDurationSeconds: new(int32(40))}
		wantError(t, "the Lease", renewed(lease, now.Add(-c.started), now), want)
	}
}

func TestANodeIsHeldToWhatWasGood(t *testing.T) {
	node := func(ready, pressure corev1.ConditionStatus) *corev1.Node {
		return &corev1.Node{Status: corev1.NodeStatus{
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}, {Type: corev1.NodeDiskPressure, Status: pressure}},
			Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("3")},
		}}
	}
	sound, sick := node("True", "False"), node("False", "True")
	wantError(t, "as before", nodeHolds(sound, goodConditions(sound), 3), "")
	wantError(t, "sick before", nodeHolds(sick, goodConditions(sick), 0), "")
	wantError(t, "not Ready", nodeHolds(sick, goodConditions(sound), 0), "Ready has turned False")
	wantError(t, "pressure", nodeHolds(node("True", "True"), goodConditions(sound), 0), "DiskPressure has turned True")
	wantError(t, "no room", nodeHolds(sound, goodConditions(sound), 4), "room for 3 pods")
}

func TestWhichPodsAreWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		pod                  corev1.Pod
		wasReady, readyAgain bool
		want                 string
	}{
		"one that was ready":     {wasReady: true, want: "has not been ready"},
		"until it has been":      {wasReady: true, readyAgain: true},
		"not one that was not":   {},
		"nor one being deleted":  {pod: corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}}, wasReady: true},
		"nor a Job's that ended": {pod: corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed}}, wasReady: true},
		"nor one past its deadline": {
			pod: corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "DeadlineExceeded"}}, wasReady: true,
		},
		"an eviction is final": {
			pod: corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted"}}, wasReady: true, readyAgain: true,
			want: errFinal.Error(),
		},
	} {
		c.pod.UID = "a"
		were := map[bool][]string{true: {"a"}}[c.wasReady]
		wantError(t, name, podsReturned([]corev1.Pod{c.pod}, were, map[string]bool{"a": c.readyAgain}), c.want)
	}
}

func TestAProofOverTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started, failing := time.Now(), map[string]error{}
		host := Host{KubeletAge: func() (time.Duration, bool) { return time.Since(started), true }}
		proof := host.Prove(&storage.Baseline{Checks: []string{DNS, Lease}}, nil, &pb.Spec{Trial: &pb.Trial{}, Soak: durationpb.New(time.Minute)})
		proof.try = func(context.Context, []string) map[string]error { return failing }
		after := func(pause time.Duration, broken []string, want string) {
			t.Helper()
			time.Sleep(pause)
			clear(failing)
			for _, name := range broken {
				failing[name] = errors.New("broken")
			}
			got := ""
			if failure := proof.Run(t.Context()); failure != nil {
				got = failure.Check
			}
			if got != want {
				t.Errorf("at %s the host waits for %q, want %q", time.Since(started), got, want)
			}
		}
		after(0, []string{DNS, Lease}, Lease)
		after(time.Second, nil, Soak)
		after(50*time.Second, []string{DNS}, DNS)
		after(20*time.Second, nil, Soak)
		after(time.Minute, nil, "")
		// A later fault is no fault of the change, unless the kubelet has started again.
		after(time.Minute, []string{Lease}, "")
		started = time.Now()
		after(time.Second, []string{Lease}, Lease)
	})
}

func TestAHostThatAChangeReconnectsIsNoLongerIsolated(t *testing.T) {
	for _, lease := range []error{nil, errors.New("refused")} {
		proof := Host{}.Prove(&storage.Baseline{Checks: []string{Leader}}, nil, &pb.Spec{Trial: &pb.Trial{}})
		proof.try = func(_ context.Context, names []string) map[string]error {
			return map[string]error{names[0]: map[string]error{Lease: lease}[names[0]]}
		}
		if failure := proof.Run(t.Context()); failure != nil || proof.Isolated() != (lease != nil) {
			t.Errorf("with the Lease at %v: got %v, isolated %t", lease, failure, proof.Isolated())
		}
	}
}

func TestAHostWithNoLeaseIsHeldToOneOnlyAtANewAddress(t *testing.T) {
	host := Host{Root: t.TempDir(), CheckKubelet: func(context.Context) (bool, error) { return true, nil }}
	before := &pb.Spec{Kubelet: &pb.Kubelet{Server: "https://a:6443"}}
	for server, want := range map[string]string{"https://a:6443": "leader", "https://b:6443": "leader lease"} {
		next := &pb.Spec{Kubelet: &pb.Kubelet{Server: server}, Trial: &pb.Trial{}}
		if got := strings.Join(host.Baseline(t.Context(), before, next, []string{"sick"}).GetChecks(), " "); got != want {
			t.Errorf("at %s: got %q", server, got)
		}
	}
}
