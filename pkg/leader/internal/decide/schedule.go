package decide

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// lastOverlapDay is left between the end of an unattended rotation's overlap and the old authority's expiry.
	lastOverlapDay = 24 * time.Hour
	// retryAfter keeps a rotation that was undone from restarting things again and again.
	retryAfter = 24 * time.Hour
	// soonestRetry does so however little life is left.
	soonestRetry = 20 * time.Minute
	week         = 7 * 24 * time.Hour
)

// Rotation is one that the leader should start by itself.
type Rotation struct {
	Key string
	// Overlap is nil for the key's default.
	Overlap *durationpb.Duration
	Cause   string
}

// DueRotation returns that of a key which has leaked, has reached its age, or would expire. It returns nil if there is none.
func DueRotation(s state.State, cluster *config.Cluster, now time.Time) *Rotation {
	switch {
	case s.GetTokenLeaked():
		return &Rotation{state.BootstrapToken, durationpb.New(0), "a compromised node was removed"}
	case s.Rotating(state.BootstrapToken) == nil && !now.Before(health.NextTokenRotation(s, cluster)):
		return &Rotation{state.BootstrapToken, nil, "on schedule"}
	}
	for _, name := range desired.Authorities() {
		end, err := desired.Expiry(s, name)
		due := err == nil && end.Sub(now) < health.AuthorityRenewal && s.Rotating(name) == nil && !triedLately(s, name, now, end)
		if due && !waitsForWindow(cluster.Maintenance, now, end) {
			overlap := overlapUntil(cluster.Maintenance, now.Add(desired.PodsWait(s, name, now)), end)
			return &Rotation{name, durationpb.New(overlap), "it expires on " + end.Format(time.DateOnly)}
		}
	}
	return nil
}

// triedLately reports whether a rotation was undone too recently for another. An inherited authority may have only hours left, and then
// the tries come closer together.
func triedLately(s state.State, name string, now, expiry time.Time) bool {
	newest, pause := s.NextGeneration(name)-1, retryAfter
	if left := expiry.Sub(now); left > 0 {
		pause = min(retryAfter, max(soonestRetry, left/4))
	}
	return newest != desired.Signer(s, name) && now.Sub(s.Key(name, newest).GetCreateTime().AsTime()) < pause
}

// waitsForWindow reports whether the restarts that replace a certificate can be left to a window that has yet to open.
func waitsForWindow(m config.Maintenance, now, expiry time.Time) bool {
	return !m.IsOpen(now) && m.Opens(now).Before(expiry.Add(-lastOverlapDay))
}

// overlapUntil keeps an old authority for as long as it can, so nothing stops working that would not have anyway.
// Dropping it restarts things too, so with windows the overlap ends as one of its last week opens.
func overlapUntil(m config.Maintenance, now, expiry time.Time) time.Duration {
	last := expiry.Add(-min(lastOverlapDay, max(0, expiry.Sub(now)/2)))
	for from := last; last.Sub(from) <= week && from.After(now); from = from.Add(-time.Hour) {
		if opens := m.Opens(from); opens.After(from) && !opens.After(last) {
			return opens.Sub(now)
		}
	}
	return max(0, last.Sub(now))
}

// Restarts returns the processes to restart because they have not reloaded a certificate. They do not
// queue behind another operation, which may well restart them itself.
func Restarts(survey *health.Survey) []string {
	if slices.ContainsFunc(survey.State.Unfinished(), state.Restarts) {
		return nil
	}
	return survey.Stale()
}

// DueRestarts returns the Restarts that cannot or need not wait for a window.
func DueRestarts(survey *health.Survey, m config.Maintenance) []string {
	stale := Restarts(survey)
	if len(stale) == 0 || m.IsOpen(survey.Now) || rotationWaits(survey) {
		return stale
	}
	urgent := map[string]bool{}
	for i := range survey.Nodes {
		for _, served := range survey.Nodes[i].Report.GetCertificates() {
			if served.GetState() == pb.CertificateState_CERTIFICATE_STATE_STALE &&
				!waitsForWindow(m, survey.Now, served.GetExpireTime().AsTime()) {
				urgent[state.Restart(survey.Nodes[i].Record.GetName(), served.GetComponent())] = true
			}
		}
	}
	return slices.DeleteFunc(stale, func(process string) bool { return !urgent[process] })
}

// rotationWaits reports whether a rotation cannot go on until every process serves its certificate.
func rotationWaits(survey *health.Survey) bool {
	return slices.ContainsFunc(survey.State.Unfinished(), func(op *storage.Operation) bool {
		end, overlaps := operation.OverlapEnd(op)
		return state.CurrentPhase(op).GetGate() == storage.Gate_GATE_SERVED || overlaps && !survey.Now.Before(end)
	})
}
