package api

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/peer"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// maxNodeCalls is a node's stream, those of hosts that lost power before it, and the few calls that it makes beside it.
	maxNodeCalls = 8
	// maxOperatorCalls is far more than any script runs side by side.
	maxOperatorCalls = 128
	// An address may fail failedJoinBurst joins at once, and one more each failedJoinPause.
	failedJoinBurst = 20
	failedJoinPause = time.Second
	// refusalPause comes before each refusal past that, so a client that retries in a loop cannot spend
	// the controller's time on handshakes. A person does not notice it.
	refusalPause = 200 * time.Millisecond
	// maxFailingAddresses bounds the memory that strangers can take.
	maxFailingAddresses = 10000
)

// limits keeps one caller from taking what the others need.
type limits struct {
	mu       sync.Mutex
	calls    map[identity.Identity]int
	failures map[netip.Addr]*rate.Limiter
}

func newLimits() *limits {
	return &limits{calls: map[identity.Identity]int{}, failures: map[netip.Addr]*rate.Limiter{}}
}

// begin counts a call or a stream against its identity, over all connections. A controller forwards for many, and has no limit.
func (l *limits) begin(who identity.Identity) (end func(), err error) {
	limit := maxOperatorCalls
	if who.Role == identity.Node {
		limit = maxNodeCalls
	} else if !who.Role.Operates() {
		return func() {}, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls[who] >= limit {
		return nil, refusal.Exhausted.Errorf("%s has %d calls and streams open, which is the most for one identity; let some end", who, limit)
	}
	l.calls[who]++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.calls[who]--; l.calls[who] == 0 {
			delete(l.calls, who)
		}
	}, nil
}

// turns admits as many calls at a time as it has room for, to work that can take many times a request's size in memory.
type turns chan struct{}

func inTurn[T any](ctx context.Context, t turns, work func() (T, error)) (result T, err error) {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return work()
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

func addressOf(ctx context.Context) netip.Addr {
	if p, ok := peer.FromContext(ctx); ok {
		if tcp, ok := p.Addr.(*net.TCPAddr); ok {
			return tcp.AddrPort().Addr()
		}
	}
	return netip.Addr{}
}

// screenJoin turns away a token that this replica does not know to be good, if its address has failed
// too often, before that costs the leader or raft anything. A good token passes, since many hosts can share an address.
func (l *limits) screenJoin(address netip.Addr, s state.State, candidate *pb.Candidate) error {
	if !l.failedTooOften(address) {
		return nil
	}
	if presented, err := identity.ParseJoinToken(candidate.GetToken()); err == nil {
		// A host whose answer was lost has used its token up, and may still finish.
		token, err := s.FindToken(presented.ID, presented.SecretHash())
		if err == nil && (state.TokenStateAt(token, time.Now()) == state.TokenValid ||
			s.Node(candidate.GetName()).GetJoinTokenId() == token.GetId()) {
			return nil
		}
	}
	return refusal.Exhausted.Errorf("too many joins from %s have failed, and this token is not valid either; "+
		"make one with `ctl join-token create`", address)
}

// screenReissue is screenJoin for durable credentials. Their failures count as failed joins.
func (l *limits) screenReissue(address netip.Addr, s state.State, request *pb.ReissueRequest) error {
	if !l.failedTooOften(address) {
		return nil
	}
	if _, _, err := durableHolder(s, request); err != nil {
		return refusal.Exhausted.Errorf("too many joins or renewals from %s have failed, and %v", address, err)
	}
	return nil
}

func (l *limits) failedTooOften(address netip.Addr) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failures[address] != nil && l.failures[address].Tokens() < 1
}

func (l *limits) noteFailedJoin(address netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failures[address] == nil {
		if len(l.failures) >= maxFailingAddresses {
			clear(l.failures)
		}
		l.failures[address] = rate.NewLimiter(rate.Every(failedJoinPause), failedJoinBurst)
	}
	l.failures[address].Allow()
}
