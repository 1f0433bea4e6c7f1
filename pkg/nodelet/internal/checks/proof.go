package checks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// roundPause spares an apiserver that a whole wave is asking.
	roundPause = 500 * time.Millisecond
	// soakPause is the pace once every check has passed, while the soak lasts.
	soakPause = 2 * time.Second
	// baselinePatience rides out the restart of another host's apiserver. electionPatience covers a controller
	// manager that an earlier change has made exit, sit out a back-off, win its Lease again and fill its caches.
	baselinePatience = 10 * time.Second
	electionPatience = time.Minute
	// recovery is how long after an apiserver is replaced its clients may still be backing off from its predecessor.
	// An informer waits up to a minute to list again, and a controller may need two of them in turn.
	recovery = 150 * time.Second
)

// Baseline records what works under one bundle, of all that the next will be checked for. It returns
// nil if that is nothing. unhealthy names the host's components that are so.
func (h Host) Baseline(ctx context.Context, before, next *pb.Spec, unhealthy []string) *storage.Baseline {
	pending := Scope(before, next)
	if len(pending) == 0 {
		return nil
	}
	if h.OldAPIServer != nil {
		pending = append(pending, Admission)
	}
	baseline := &storage.Baseline{Time: timestamppb.Now(), Unhealthy: unhealthy}
	p := &prober{Host: h, spec: before, baseline: baseline, recording: true}
	defer p.close(ctx)
	for began, try := time.Now(), 1; ; try++ {
		for name, err := range p.round(ctx, pending) {
			// The bundle has just come from the leader, so that is asked for whatever this moment shows.
			if err == nil || name == Leader {
				baseline.Checks = append(baseline.Checks, name)
			}
		}
		pending = slices.DeleteFunc(pending, func(name string) bool { return slices.Contains(baseline.GetChecks(), name) })
		// A check that fails by chance is never made of the change. A host that is known to be sick is not kept waiting for its cure.
		patient := next.GetTrial() != nil && len(unhealthy) == 0
		if !patient || !worthRetrying(pending, try, time.Since(began)) && !h.awaitsRecovery(pending) || !watch.Sleep(ctx, roundPause) {
			break
		}
	}
	if slices.Contains(pending, Lease) {
		// Whatever else passed lives on what the kubelet and kube-proxy remember, which a restart wipes.
		baseline.Checks = []string{Leader}
		if before.GetKubelet().GetServer() != next.GetKubelet().GetServer() {
			// The controllers have gone first, and may have stopped answering to the old address.
			baseline.Checks = append(baseline.Checks, Lease)
		}
	}
	slices.Sort(baseline.Checks)
	return baseline
}

func worthRetrying(failed []string, tries int, spent time.Duration) bool {
	switch {
	case slices.Contains(failed, Lease), slices.Contains(failed, Admission):
		return spent < baselinePatience
	case slices.Contains(failed, Workloads):
		return spent < electionPatience
	}
	return len(failed) > 0 && tries < 2
}

// awaitsRecovery reports whether some checks that failed may only need time to get over a restart of the host's apiserver.
func (h Host) awaitsRecovery(failed []string) bool {
	manifest, err := os.Stat(filepath.Join(h.Root, bundle.ManifestPath(bundle.APIServer)))
	if err != nil || slices.Contains(failed, Lease) || slices.Contains(failed, Admission) {
		return false
	}
	left := recovery - time.Since(manifest.ModTime())
	awaited := slices.DeleteFunc(slices.Clone(failed), func(name string) bool {
		return name != Workloads && (name != Services && name != DNS || !slices.Contains(h.Worked, name))
	})
	if left <= 0 || left > recovery || len(awaited) == 0 {
		return false
	}
	// Each new text counts as progress, so this wait takes nothing from the time that the change has.
	const step = 10 * time.Second
	h.Waiting(fmt.Sprintf("giving Kubernetes up to %s more to recover from its apiserver's restart, so that the change can be held to: %s",
		left.Truncate(step)+step, strings.Join(awaited, ", ")))
	return true
}

// Failure is the first check that a host has yet to pass.
type Failure struct {
	Check string
	Err   error
}

// Final reports whether waiting will not mend it.
func (f *Failure) Final() bool { return f != nil && errors.Is(f.Err, errFinal) }

// Proof holds a host to a baseline. It is for one goroutine.
type Proof struct {
	prober
	// try is the prober's round, but for tests of the timing.
	try func(context.Context, []string) map[string]error
	// failure is the result of the last round, which stands until next.
	failure *Failure
	next    time.Time
	// working is since when every round has passed, and passed is when the soak was over too.
	working, passed time.Time
	// isolated is true if the kubelet reached no apiserver before a trial, and has not since.
	isolated bool
}

// Prove returns the proof of the step from one bundle to the next. before is nil if it is no longer known.
func (h Host) Prove(baseline *storage.Baseline, before, next *pb.Spec) *Proof {
	p := &Proof{prober: prober{Host: h, spec: next, baseline: baseline, waitsForEviction: mayEvict(before.GetKubelet(), next.GetKubelet())}}
	p.try, p.isolated = p.round, next.GetTrial() != nil && !slices.Contains(baseline.GetChecks(), Lease)
	return p
}

// Run returns what the host has yet to pass, or nil. Once it has passed, only another start of the kubelet has it checked again.
func (p *Proof) Run(ctx context.Context) *Failure {
	if !p.passed.IsZero() && p.kubeletStart().Before(p.passed) {
		return nil
	}
	if !p.passed.IsZero() {
		p.passed, p.working, p.next = time.Time{}, time.Time{}, time.Time{}
	}
	if time.Now().Before(p.next) {
		return p.failure
	}
	results := p.try(ctx, p.baseline.GetChecks())
	if i := slices.IndexFunc(inOrder, func(name string) bool { return results[name] != nil }); i >= 0 {
		p.failure, p.working, p.next = &Failure{inOrder[i], results[inOrder[i]]}, time.Time{}, time.Now().Add(roundPause)
		return p.failure
	}
	if p.working.IsZero() {
		p.working = time.Now()
	}
	if soak := p.spec.GetSoak().AsDuration(); p.spec.GetTrial() != nil && time.Since(p.working) < soak {
		p.failure, p.next = &Failure{Soak, fmt.Errorf("the host works, and must go on doing so for %s", soak)}, time.Now().Add(soakPause)
		return p.failure
	}
	// The change may be what mends it.
	p.isolated = p.isolated && p.try(ctx, []string{Lease})[Lease] != nil
	p.failure, p.passed = nil, time.Now()
	return nil
}

// Interrupt has the soak begin again, because a process is unhealthy.
func (p *Proof) Interrupt() { p.working = time.Time{} }

// Isolated reports whether the host can prove nothing about the cluster, since its kubelet was and is out of touch with it.
func (p *Proof) Isolated() bool { return p.isolated }

// Passed returns when the host passed, or the zero time.
func (p *Proof) Passed() time.Time { return p.passed }

// Close removes what the checks have put in the cluster.
func (p *Proof) Close(ctx context.Context) { p.close(ctx) }

// ReachesAPIServer reports whether the kubelet's Lease can be read through the address in a bundle.
func (h Host) ReachesAPIServer(ctx context.Context, spec *pb.Spec) bool {
	return (&prober{Host: h, spec: spec}).round(ctx, []string{Lease})[Lease] == nil
}
