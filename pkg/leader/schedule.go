package leader

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// lastOverlapDay is left between the end of an unattended rotation's overlap and the old authority's expiry.
const lastOverlapDay = 24 * time.Hour

// NextTokenRotation returns when the schedule replaces the bootstrap token.
func NextTokenRotation(s state.State, cluster *config.Cluster) time.Time {
	return s.Key(state.BootstrapToken, desired.Signer(s, state.BootstrapToken)).GetCreateTime().AsTime().Add(cluster.BootstrapToken.RotateEvery.Std())
}

func (t *Term) retireTokens(survey *health.Survey) *storage.Command {
	if len(survey.State.EndedTokens(survey.Now)) == 0 {
		return nil
	}
	t.Log.Info("deleting a bootstrap token whose overlap has ended")
	return &storage.Command{Action: &storage.Command_RetireTokens{RetireTokens: &storage.RetireTokens{}}}
}

// startDueRotation replaces what has leaked, has reached its age, or would expire.
func (t *Term) startDueRotation(survey *health.Survey) *storage.Command {
	s := survey.State
	cluster, err := t.Resolver.Newest(s)
	switch {
	case err != nil:
		return nil
	case s.GetTokenLeaked():
		return t.rotate(survey, state.BootstrapToken, durationpb.New(0), "a compromised node was removed")
	case s.Rotating(state.BootstrapToken) == nil && !survey.Now.Before(NextTokenRotation(s, cluster)):
		return t.rotate(survey, state.BootstrapToken, nil, "on schedule")
	}
	for _, name := range desired.Authorities() {
		end, err := desired.Expiry(s, name)
		if left := end.Sub(survey.Now); err == nil && left < health.AuthorityRenewal && s.Rotating(name) == nil && !triedLately(s, name, survey.Now) {
			// The old one stays for as long as it can, so nothing stops working that would not have anyway.
			return t.rotate(survey, name, durationpb.New(max(0, left-lastOverlapDay)), "it expires on "+end.Format(time.DateOnly))
		}
	}
	return nil
}

// triedLately keeps a rotation that was undone from restarting things again and again.
func triedLately(s state.State, name string, now time.Time) bool {
	return now.Sub(s.Key(name, s.NextGeneration(name)-1).GetCreateTime().AsTime()) < 24*time.Hour
}

func (t *Term) rotate(survey *health.Survey, name string, overlap *durationpb.Duration, why string) *storage.Command {
	rotation, err := plan.Rotate(survey.State, t.Resolver, name, plan.RotationOptions{Overlap: overlap}, survey.Now)
	if err != nil {
		t.Log.Error("cannot start a rotation", "key", name, "error", err)
		return nil
	}
	t.Log.Info("starting a rotation", "key", name, "cause", why)
	rotation.Command.Audit += ": " + why
	return rotation.Command
}

// restartStale restarts the processes that have not reloaded a certificate. It does not queue behind
// another operation, which may well restart them itself.
func (t *Term) restartStale(survey *health.Survey) *storage.Command {
	stale := survey.Stale()
	if len(stale) == 0 || slices.ContainsFunc(survey.State.Unfinished(), state.Restarts) {
		return nil
	}
	cluster, err := t.Resolver.Newest(survey.State)
	if err != nil {
		return nil
	}
	t.Log.Info("restarting processes that have not reloaded their certificates", "first", stale[0], "count", len(stale))
	op := operation.Restart(survey.State, stale, cluster.Rollout)
	return &storage.Command{Audit: op.GetSummary() + ": " + strings.Join(stale, ", "), Action: &storage.Command_StartOperation{StartOperation: &storage.StartOperation{Operation: op}}}
}
