package robustness

import (
	"slices"
	"sync"
	"time"
)

type action string

const (
	setConfig   action = "set"
	getConfig   action = "get"
	createToken action = "create"
	listTokens  action = "list"
	revokeToken action = "revoke"
	enrol       action = "enrol"
)

type outcome string

const (
	acknowledged outcome = "acknowledged"
	// refused is a definite no: a stale if_revision, or a token that is spent or revoked.
	refused outcome = "refused"
	// unknown may have happened, may happen later, or never.
	unknown outcome = "unknown"
)

// event is one request as its client saw it, from its first attempt to its last.
type event struct {
	client     int
	start, end time.Duration
	action     action
	outcome    outcome

	// timeout is the value of rollout.timeout that was set or read. No two writes have the same.
	timeout time.Duration
	// revision is the one that a write made, or that a read saw.
	revision, ifRevision uint32

	// token is an ID. It is empty if its creation got no answer.
	token string
	// node is the host that enrols, or those that a revocation says the token enrolled.
	node string
	// uses has an entry for each token in a list.
	uses map[string]uint32
}

// history is safe for concurrent use.
type history struct {
	began  time.Time
	mu     sync.Mutex
	events []event
}

func (h *history) now() time.Duration { return time.Since(h.began) }

// record adds an event that has just ended.
func (h *history) record(e event) {
	e.end = h.now()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, e)
}

func (h *history) all() []event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.events)
}

// count returns how many events with an outcome began at or after a time, by action.
func (h *history) count(wanted outcome, since time.Duration) map[action]int {
	h.mu.Lock()
	defer h.mu.Unlock()
	counts := map[action]int{}
	for _, e := range h.events {
		if e.outcome == wanted && e.start >= since {
			counts[e.action]++
		}
	}
	return counts
}
