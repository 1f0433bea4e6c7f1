package decide

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/state"
)

const (
	// lastOverlapDay is left between the end of an unattended rotation's overlap and the old authority's expiry.
	lastOverlapDay = 24 * time.Hour
	// retryAfter keeps a rotation that was undone from restarting things again and again.
	retryAfter = 24 * time.Hour
)

// Rotation is one that the leader should start by itself.
type Rotation struct {
	Key string
	// Overlap is nil for the key's default.
	Overlap *durationpb.Duration
	Cause   string
}

// NextTokenRotation returns when the schedule replaces the bootstrap token.
func NextTokenRotation(s state.State, cluster *config.Cluster) time.Time {
	current := s.Key(state.BootstrapToken, desired.Signer(s, state.BootstrapToken))
	return current.GetCreateTime().AsTime().Add(cluster.BootstrapToken.RotateEvery.Std())
}

// DueRotation returns that of a key which has leaked, has reached its age, or would expire. It returns nil if there is none.
func DueRotation(s state.State, cluster *config.Cluster, now time.Time) *Rotation {
	switch {
	case s.GetTokenLeaked():
		return &Rotation{state.BootstrapToken, durationpb.New(0), "a compromised node was removed"}
	case s.Rotating(state.BootstrapToken) == nil && !now.Before(NextTokenRotation(s, cluster)):
		return &Rotation{state.BootstrapToken, nil, "on schedule"}
	}
	for _, name := range desired.Authorities() {
		end, err := desired.Expiry(s, name)
		triedLately := now.Sub(s.Key(name, s.NextGeneration(name)-1).GetCreateTime().AsTime()) < retryAfter
		if left := end.Sub(now); err == nil && left < health.AuthorityRenewal && s.Rotating(name) == nil && !triedLately {
			// The old one stays for as long as it can, so nothing stops working that would not have anyway.
			return &Rotation{name, durationpb.New(max(0, left-lastOverlapDay)), "it expires on " + end.Format(time.DateOnly)}
		}
	}
	return nil
}

// Restarts returns the processes to restart because they have not reloaded a certificate. They do not
// queue behind another operation, which may well restart them itself.
func Restarts(survey *health.Survey) []string {
	if slices.ContainsFunc(survey.State.Unfinished(), state.Restarts) {
		return nil
	}
	return survey.Stale()
}
