package decide

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// TokenForIdentity returns the rotation that a change of kubelet.identity calls for, or nil.
func TokenForIdentity(s state.State, resolver *desired.Resolver) *Rotation {
	misfits, under := resolver.MisfitTokens(s), s.Rotating(state.BootstrapToken).GetRotation()
	if len(misfits) == 0 || under != nil && under.GetOverlap().AsDuration() == 0 && !slices.Contains(misfits, under.GetGeneration()) {
		return nil
	}
	return &Rotation{state.BootstrapToken, durationpb.New(0), "kubelet.identity has changed"}
}

// Bars returns the step that the bars of removed nodes call for, or nil. A bar's time runs only once it stands,
// since until then the kubelet can renew.
func Bars(survey *health.Survey) *storage.StepBars {
	s, step := survey.State, &storage.StepBars{}
	if s.GetFormat() < state.BarFormat || s.RemovedNodeCount() == 0 {
		return nil
	}
	// A shared token could still get a removed node a certificate from a new authority.
	unshared := survey.Resolver.TokenUnshared(s) && len(survey.Resolver.MisfitTokens(s)) == 0
	oldestCA := s.Key(state.KubernetesCA, s.Generations(state.KubernetesCA)[0]).GetCreateTime().AsTime()
	stand := survey.BarsStand()
	for id, removed := range s.AllRemovedNodes() {
		switch end := removed.GetBarEndTime(); {
		case removed.GetUnbarred():
		case end == nil && stand:
			step.Standing = append(step.Standing, id)
		case end != nil && (survey.Now.After(end.AsTime()) || unshared && oldestCA.After(removed.GetRemoveTime().AsTime())):
			step.Ended = append(step.Ended, id)
		}
	}
	if len(step.GetStanding()) > 0 {
		step.EndTime = timestamppb.New(survey.Now.Add(barLength(s, survey.Resolver, unshared)))
	} else if len(step.GetEnded()) == 0 {
		return nil
	}
	slices.Sort(step.GetStanding())
	slices.Sort(step.GetEnded())
	return step
}

// barLength outlasts any certificate of a kubelet, by a tenth for clocks that differ. The settings may have been
// longer when one was issued. A shared token can get further ones until it is replaced.
func barLength(s state.State, resolver *desired.Resolver, unshared bool) (longest time.Duration) {
	numbers := []uint32{s.GetRevision()}
	for _, revision := range s.GetRevisions() {
		if slices.ContainsFunc(revision.GetChangedPaths(), func(path string) bool { return strings.HasPrefix(path, "certificates.") }) {
			numbers = append(numbers, revision.GetNumber(), revision.GetBase())
		}
	}
	for _, number := range numbers {
		c, err := resolver.Config(s, number)
		if err != nil {
			continue
		}
		length := c.Certificates.KubeletLifetime.Std() / 10 * 11
		if !unshared {
			length += (c.BootstrapToken.RotateEvery + c.BootstrapToken.Overlap).Std()
		}
		longest = max(longest, length)
	}
	return longest
}
