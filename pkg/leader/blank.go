package leader

import (
	"slices"
	"strings"
	"sync"

	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// recentRevisions may still be quoted in a log. Each costs the opening of a config.
const recentRevisions = 5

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
		component.Message, component.Log = blank(component.GetMessage()), t.WithoutSecrets(component.GetLog())
	}
}

// WithoutSecrets returns the lines of a log with the config's secrets blanked.
func (t *Term) WithoutSecrets(lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	// A key spans many lines.
	return strings.Split(t.secretsBlanker()(strings.Join(lines, "\n")), "\n")
}

// secretsBlanker is for the revisions that a host may be running, and the latest that it may have run.
func (t *Term) secretsBlanker() func(string) string {
	s := t.Store.State()
	target := s.GetTarget().GetRevisions()
	revisions := []uint32{target.GetEtcd(), target.GetApiserver(), target.GetManagers(), target.GetKubelet()}
	for _, op := range s.GetOperations() {
		if op.GetEndTime() == nil || len(op.GetMoved()) > 0 || op.GetRevision()+recentRevisions > s.GetLastRevision() {
			revisions = append(revisions, op.GetRevision(), s.GetRevisions()[op.GetRevision()].GetBase())
		}
	}
	revisions = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(revisions))),
		func(revision uint32) bool { return s.GetRevisions()[revision] == nil })

	b := &t.blanker
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.blank != nil && slices.Equal(revisions, b.revisions) {
		return b.blank
	}
	var secrets []string
	b.revisions = nil
	for _, revision := range revisions {
		// One that cannot be opened now is tried again next time.
		if cluster, err := t.Resolver.Config(s, revision); err == nil {
			// No process on a host is given an addon, and those may be megabytes.
			onHosts := cluster.Clone()
			onHosts.Addons = nil
			_, hidden := onHosts.Redacted()
			secrets, b.revisions = append(secrets, hidden...), append(b.revisions, revision)
		}
	}
	b.blank = describe.Scrubber(secrets)
	return b.blank
}
