package nodelet

import (
	"context"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/operation"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// electionOutage outlasts the election of a new leader, and the turn of the last node of a large fleet to find it.
const electionOutage = 25 * time.Second

// outage is a time with no stream to the leader.
type outage struct {
	// heard is when the leader last spoke before it, which tells one outage from the next.
	heard, began time.Time
}

// mustGoBack decides for a host on trial that has no stream to the leader. limit is the trial's revert_after.
func mustGoBack(trial standing, limit time.Duration, cutOff, now time.Time, reachesAPIServer func() bool) bool {
	switch {
	case trial.began.IsZero():
		return false
	case trial.failed:
		return true
	case now.Sub(cutOff) < min(limit, electionOutage) || now.Sub(trial.began) < limit:
		return false
	case trial.pending:
		// A host that is starved may lose its stream too, and is given the time that a gate would give it.
		return operation.Stalled(limit, trial.began, trial.progressed, now)
	}
	// It had passed. Only a host that soon afterwards lost Kubernetes too has reason to blame the change.
	return cutOff.Sub(trial.passed) < limit && !trial.passed.IsZero() && !reachesAPIServer()
}

// Disconnected undoes a change that has cut the host off, or has failed while no server can be told.
// The bundle keeps its version, so nothing older is accepted afterwards.
func (a *agent) Disconnected() {
	if heard := a.link.State.Get().Heard(); a.outage.began.IsZero() || !heard.Equal(a.outage.heard) {
		a.outage = outage{heard, time.Now()}
	}
	on, trial := a.preparation.Get().ready, a.standing.Get()
	limit := on.spec.GetTrial().GetRevertAfter()
	if limit == nil || on.fallback == nil || on.bundle != a.desired.Get().bundle || trial.id != on.spec.GetTrial().GetId() {
		return
	}
	reachesAPIServer := func() bool { return a.checks().ReachesAPIServer(context.Background(), on.spec) }
	if !mustGoBack(trial, limit.AsDuration(), a.outage.began, time.Now(), reachesAPIServer) {
		return
	}
	a.log.Warn("going back to the previous bundle: no server can be reached since the change")
	version := &pb.Bundle{Epoch: on.bundle.GetEpoch(), Serial: on.bundle.GetSerial(), Parts: on.fallback.bundle.GetParts()}
	back := newDesiredState(version, on.fallback.spec, on.fallback.certificates)
	back.wentBack = true
	a.abandoned.Set(trial.id)
	a.desired.Set(back)
}
