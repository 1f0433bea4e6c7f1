package health_test

import (
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// stepped takes steps of an operation, whatever its gates would say.
func stepped(s state.State, id uint32, steps ...*storage.StepOperation) state.State {
	for _, step := range steps {
		s = tc.Apply(s, tc.Step(&storage.StepOperation{Id: id, Steps: s.Operation(id).GetSteps(), Step: step.GetStep()}))
	}
	return s
}

func TestAFailedChangeCountsUntilTheClusterMatchesIt(t *testing.T) {
	var (
		end     = &storage.StepOperation{Step: &storage.StepOperation_EndPhase_{EndPhase: &storage.StepOperation_EndPhase{}}}
		all     = &storage.StepOperation{Step: &storage.StepOperation_Move_{Move: &storage.StepOperation_Move{All: true}}}
		pause   = &storage.StepOperation{Step: &storage.StepOperation_Pause{Pause: &pb.Failure{Message: "the cause"}}}
		giveWay = &storage.StepOperation{Step: &storage.StepOperation_GiveWay_{GiveWay: &storage.StepOperation_GiveWay{}}}
	)
	r, first := broughtUp(t, "")
	change := tc.Change(first)
	change.GetAddRevision().GetOperation().GetPhases()[1].Addons = []string{"coredns"}
	begun := tc.Apply(first, change)
	paused := stepped(begun, 2, end, all, pause)
	failed := stepped(paused, 2, giveWay)
	overtaken := stepped(tc.Apply(failed, tc.Change(failed)), 3, end, end)
	unavailable := func(h heard) { h.applier().Addons[0].Available = false }
	refused := func(h heard) { h.applier().Addons[0].State = pb.AddonState_ADDON_STATE_FAILED }

	for name, c := range map[string]struct {
		state   state.State
		arrange func(heard)
		want    string
		rollout uint32
	}{
		"a host cannot take it":             {first, func(h heard) { h.report("w1").ApplyError = "disk full" }, "nodelet on w1: disk full", 0},
		"a host is away":                    {first, func(h heard) { delete(h, "id-w1") }, "", 0},
		"running":                           {begun, unavailable, "operation 2 (change) has yet to end", 2},
		"paused":                            {paused, unavailable, "operation 2 (change) is paused", 2},
		"failed":                            {failed, unavailable, "addon coredns: waits", 0},
		"failed, and mended":                {failed, func(heard) {}, "", 0},
		"failed, and Kubernetes is down":    {failed, func(h heard) { h.applier().ApiError = "refused" }, "revision 2: failed", 0},
		"failed before another change":      {overtaken, unavailable, "addon coredns: waits", 0},
		"failed before another, and mended": {overtaken, func(heard) {}, "", 0},
		"failed before another, and down":   {overtaken, func(h heard) { h.applier().ApiError = "refused" }, "revision 2: failed", 0},
		"left halfway":                      {stepped(begun, 2, pause, giveWay), func(heard) {}, "revision 2: reached only a part", 0},
		"succeeded, and unavailable by now": {stepped(begun, 2, end, end), unavailable, "", 0},
		"succeeded, and refused by now":     {first, refused, "addon coredns: waits", 0},
	} {
		h := allWell(r, c.state)
		c.arrange(h)
		survey := health.Take(c.state, r, h.of, tc.Start(), tc.Start().Add(time.Hour))
		reasons, rollout, err := survey.Outstanding()
		got, converged := strings.Join(reasons, "\n"), testca.Must(survey.Status("c1", nil)).GetConverged()
		if err != nil || !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") || converged != (c.want == "") ||
			rollout.GetId() != c.rollout {
			t.Errorf("%s: got %q and operation %d, and converged is %t: %v", name, got, rollout.GetId(), converged, err)
		}
	}
}
