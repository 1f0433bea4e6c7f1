package leader

import (
	"slices"
	"strings"
	"sync"

	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// blanker knows the secrets of some revisions.
type blanker struct {
	mu        sync.Mutex
	revisions []uint32
	blank     func(string) string
}

// blankFailures takes the config's secrets out of what failed processes wrote. A viewer may read that, and an operation stores
// it unsealed. The report of a host where all is well has no such text, and costs nothing.
func (t *Term) blankFailures(report *pb.Report) {
	quotes := func(c *pb.ComponentStatus) bool { return len(c.GetLog()) > 0 }
	if report.GetFailedHash() == "" && !slices.ContainsFunc(report.GetComponents(), quotes) {
		return
	}
	blank := t.secretsBlanker()
	report.ApplyError = blank(report.GetApplyError())
	for _, component := range report.GetComponents() {
		if component.Message = blank(component.GetMessage()); quotes(component) {
			// A key spans many lines.
			component.Log = strings.Split(blank(strings.Join(component.GetLog(), "\n")), "\n")
		}
	}
}

// secretsBlanker is for the revisions that a host may be running, and the latest even if it was undone.
func (t *Term) secretsBlanker() func(string) string {
	s := t.Store.State()
	target := s.GetTarget().GetRevisions()
	revisions := []uint32{s.GetLastRevision(), target.GetEtcd(), target.GetApiserver(), target.GetManagers(), target.GetKubelet()}
	for _, op := range s.GetOperations() {
		if op.GetEndTime() == nil || len(op.GetMoved()) > 0 {
			revisions = append(revisions, op.GetRevision())
		}
	}
	revisions = slices.Compact(slices.Sorted(slices.Values(revisions)))

	b := &t.blanker
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Equal(revisions, b.revisions) {
		var secrets []string
		for _, revision := range revisions {
			// One that cannot be opened has been sent to no host.
			if cluster, err := t.Resolver.Config(s, revision); err == nil {
				// No process on a host is given an addon, and those may be megabytes.
				onHosts := cluster.Clone()
				onHosts.Addons = nil
				_, hidden := onHosts.Redacted()
				secrets = append(secrets, hidden...)
			}
		}
		b.revisions, b.blank = revisions, describe.Scrubber(secrets)
	}
	return b.blank
}
