package leader

import (
	"slices"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/leader/internal/decide"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// sessions holds the latest stream of each node, by node ID.
type sessions struct {
	mu     sync.Mutex
	latest map[string]*Session
	// changed counts the changes to any of them.
	changed watch.Value[uint64]
}

// Session is one node's stream.
type Session struct {
	all         *sessions
	term        *Term
	node, id    string
	replaced    chan struct{}
	wake        watch.Signal
	logRequests chan *pb.LogRequest
	// published is the hash of the bundle for which it was last woken. Only publish touches it.
	published string
	// seen is guarded by all.mu.
	seen health.Observation
}

// Connect begins a node's session with its first report. A node has one at most: the newer stream
// wins, since the older is most likely that of a host that lost power.
func (t *Term) Connect(node *storage.Node, report *pb.Report) *Session {
	all := &t.sessions
	session := &Session{
		all: all, node: node.GetName(), id: node.GetId(), replaced: make(chan struct{}), wake: watch.NewSignal(),
		logRequests: make(chan *pb.LogRequest), term: t,
	}
	report = session.tidy(report)

	all.mu.Lock()
	defer all.mu.Unlock()
	if old := all.latest[node.GetId()]; old != nil {
		close(old.replaced)
		session.seen = old.seen
	}
	session.see(true, report)
	if all.latest == nil {
		all.latest = map[string]*Session{}
	}
	all.latest[node.GetId()] = session
	all.changed.Set(all.changed.Get() + 1)
	return session
}

// Replaced closes when the node opens another stream.
func (s *Session) Replaced() <-chan struct{} { return s.replaced }

// Woken receives a value when the node's bundle may have changed, or the node was removed.
func (s *Session) Woken() <-chan struct{} { return s.wake }

// LogRequests receives those that should be sent to the node.
func (s *Session) LogRequests() <-chan *pb.LogRequest { return s.logRequests }

// Wake makes Woken receive.
func (s *Session) Wake() { s.wake.Raise() }

// Report records what the node says of itself.
func (s *Session) Report(report *pb.Report) {
	report = s.tidy(report)
	s.update(func() { s.see(s.seen.Connected, report) })
}

// see dates what has changed by this leader's clock, so the node's does not matter.
func (s *Session) see(connected bool, report *pb.Report) {
	before, now := health.Node{Observation: s.seen}, time.Now()
	if report.GetProgress() != 0 && report.GetProgress() != s.seen.Report.GetProgress() && s.seen.Report != nil {
		s.seen.Progressed = now
	}
	s.seen.Connected, s.seen.Report, s.seen.LastSeen = connected, report, time.Time{}
	if !connected {
		s.seen.LastSeen = now
	}
	if after := (health.Node{Observation: s.seen}); decide.CatchesUp(&before) && !decide.CatchesUp(&after) {
		s.seen.EtcdLost = now
	}
}

// Close ends the session. The last report stays.
func (s *Session) Close() {
	s.update(func() { s.see(false, s.seen.Report) })
}

func (s *Session) update(change func()) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	change()
	s.all.changed.Set(s.all.changed.Get() + 1)
}

// tidy makes a report what its readers assume, whatever the node sent.
func (s *Session) tidy(report *pb.Report) *pb.Report {
	if report == nil {
		return &pb.Report{}
	}
	for _, repair := range report.GetRepairs() {
		repair.Node = s.node
	}
	for _, certificate := range report.GetCertificates() {
		certificate.Node = s.node
	}
	slices.Sort(report.GetApplier().GetReadyNodes())
	s.term.blankFailures(report)
	return report
}

// observation returns what was last heard from a node, by ID.
func (s *sessions) observation(id string) health.Observation {
	s.mu.Lock()
	defer s.mu.Unlock()
	if session := s.latest[id]; session != nil {
		return session.seen
	}
	return health.Observation{}
}

func (s *sessions) connected(id string) bool { return s.live(id) != nil }

// live returns a node's session, or nil if it has ended.
func (s *sessions) live(id string) *Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if session := s.latest[id]; session != nil && session.seen.Connected {
		return session
	}
	return nil
}
