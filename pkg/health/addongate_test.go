package health_test

import (
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAnOperationAnswersOnlyForTheAddonsThatItChanges(t *testing.T) {
	addon := func(name, needs string) string {
		manifest := "{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}"
		return "\n- {name: " + name + ", dependsOn: [" + needs + "], manifest: '" + manifest + "'}"
	}
	r, first := broughtUp(t, "addons:"+addon("web", "db")+addon("db", "disks")+addon("disks", ""))
	change := func(s state.State, name string, revertible bool) state.State {
		command := tc.Change(s)
		last := command.GetAddRevision().GetOperation().GetPhases()[1]
		last.Addons, last.Revertible = []string{name}, revertible
		return tc.Apply(s, command)
	}
	atGate := func(name string, revertible bool) state.State {
		return stepped(change(first, name, revertible), 2,
			&storage.StepOperation{Step: &storage.StepOperation_EndPhase_{EndPhase: &storage.StepOperation_EndPhase{}}},
			&storage.StepOperation{Step: &storage.StepOperation_Move_{Move: &storage.StepOperation_Move{All: true}}})
	}
	pending := func(name, message string) *pb.AddonStatus {
		return &pb.AddonStatus{Name: name, State: pb.AddonState_ADDON_STATE_PENDING, Message: message}
	}
	var (
		waiting     = []*pb.AddonStatus{pending("web", "Eyewall waits for a webhook")}
		hook        = []*pb.AddonStatus{pending("web", "waits for a hook to end")}
		untried     = []*pb.AddonStatus{pending("web", "not yet applied")}
		unavailable = []*pb.AddonStatus{{Name: "web", State: pb.AddonState_ADDON_STATE_APPLIED, Message: "0 of 1"}}
		behind      = []*pb.AddonStatus{
			pending("db", "waits for addon disks, which failed"), {Name: "disks", State: pb.AddonState_ADDON_STATE_FAILED},
			pending("web", "waits for addon db, which is not ready"),
		}
		installs, updates, other = atGate("web", false), atGate("web", true), atGate("coredns", true)
		late                     = tc.Timeout + time.Second
	)
	for name, c := range map[string]struct {
		state  state.State
		addons []*pb.AddonStatus
		after  time.Duration
		want   string
	}{
		"its own waits":                     {installs, waiting, tc.Timeout, "waits web: Eyewall waits"},
		"a new one waits too long":          {installs, waiting, late, "pauses timed out after 1m0s, web: Eyewall waits"},
		"an updated one waits too long":     {updates, waiting, late, "reverts timed out"},
		"its own is behind a failure":       {installs, behind, 0, "ends addon web: waits for addon db"},
		"another waits":                     {other, waiting, 0, "ends ."},
		"another is not yet looked over":    {other, untried, 0, "waits web: not yet"},
		"another is never looked over":      {other, untried, late, "ends ."},
		"Eyewall's own is pending":          {other, []*pb.AddonStatus{pending("eyewall", "it waits for etcd")}, late, "reverts"},
		"its mending has just come":         {change(updates, "web", true), waiting, time.Second, "waits"},
		"its mending is queued":             {change(updates, "web", true), waiting, 5 * time.Second, "pauses a newer change takes over"},
		"its hook runs":                     {change(installs, "web", true), hook, tc.Timeout, "waits"},
		"something else is queued":          {change(updates, "db", true), waiting, tc.Timeout, "waits"},
		"new pods' mending is queued":       {change(installs, "web", true), unavailable, 30 * time.Second, "pauses a newer change"},
		"the timeout would bring back pods": {change(updates, "web", true), unavailable, tc.Timeout, "waits"},
	} {
		h, op := allWell(r, c.state), c.state.Operation(2)
		h.applier().Addons = append(h.applier().Addons, c.addons...)
		began := op.GetWaveTime().AsTime()
		decision := health.Take(c.state, r, h.of, began, began.Add(c.after)).Decide(op)
		got := "waits " + decision.Waiting
		switch step := decision.Step; {
		case step.GetEndPhase() != nil:
			got = "ends " + step.GetEndPhase().GetRefused().GetMessage() + "."
		case step.GetPause() != nil:
			got = "pauses " + step.GetPause().GetMessage()
		case step.GetRevert() != nil:
			got = "reverts " + step.GetRevert().GetMessage()
		case step != nil:
			got = step.String()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: it %s, want %q", name, got, c.want)
		}
	}

	h := allWell(r, first)
	h.applier().Addons = waiting
	if reasons, _, err := health.Take(first, r, h.of, tc.Start(), tc.Start()).Outstanding(); err != nil || len(reasons) != 1 {
		t.Errorf("an addon has waited since the bring-up, and all that is outstanding is %q: %v", reasons, err)
	}
}
