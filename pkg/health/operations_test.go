package health_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAWorkerThatAChangeSilencedKeepsTheClusterFromConverging(t *testing.T) {
	r, s := broughtUp(t, "")
	next := testca.Must(config.Set(testca.Must(r.Newest(s)), []string{"nodePools.default.kubelet.config.maxPods=9"}))
	p := testca.Must(plan.Make(s, r, next, plan.Set))
	s = tc.Apply(s, append(p.Uploads, p.Accept)...)
	now, w1 := tc.Start(), allWell(r, s)["id-w1"]
	survey := func() *health.Survey {
		h := allWell(r, s)
		h["id-w1"] = w1
		return health.Take(s, r, h.of, tc.Start(), now)
	}
	for range 10 {
		if now = now.Add(time.Hour); len(s.Unfinished()) > 0 {
			step := tc.Step(survey().Decide(s.Operation(2)).Step)
			step.Time = timestamppb.New(now)
			s = tc.Apply(s, step)
		}
		if state.HasMoved(s.Operation(2), "w1") && w1.Connected {
			w1.Connected, w1.LastSeen = false, now
		}
	}
	status := testca.Must(survey().Status("c1", nil))
	if s.Operation(2).GetState() != pb.OperationState_OPERATION_STATE_REVERTED || status.GetConverged() ||
		!strings.Contains(status.GetProblems()[0].GetMessage(), "fell silent under operation 2") {
		t.Errorf("the operation is %s, and the status %v", s.Operation(2).GetState(), status)
	}
	if reasons, _, err := survey().Outstanding(); err != nil || len(reasons) != 1 || !strings.Contains(reasons[0], "on w1") {
		t.Errorf("the cluster is said to match its config but for %q: %v", reasons, err)
	}
	// It came back, and has since been switched off.
	if w1.LastSeen = now; !testca.Must(survey().Status("c1", nil)).GetConverged() {
		t.Error("a later absence is blamed on the change")
	}
}

func TestANodeletThatIsTooOldIsNamed(t *testing.T) {
	r, s := broughtUp(t, "rollout: {soak: 1m}")
	h := allWell(r, s)
	for format, want := range map[uint32]string{0: "upgrade its package", 3: "has not yet applied"} {
		h.report("w1").AppliedHash, h.report("w1").BundleFormat = "older", format
		if got := health.Take(s, r, h.of, tc.Start(), tc.Start()).Node("w1").Problem.GetMessage(); !strings.Contains(got, want) {
			t.Errorf("with format %d: got %q", format, got)
		}
	}
}
