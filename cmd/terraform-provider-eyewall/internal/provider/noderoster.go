package provider

import (
	"context"
	"sync"
)

// roster is what the nodes of one run know of each other. Terraform creates and destroys them in parallel, in one process.
type roster struct {
	mu sync.Mutex
	// moves are by the ID of an enrolment.
	moves map[string]move
	// turns are by the name of a cluster. Each holds a value while one of its controllers is drained and removed.
	turns map[string]chan struct{}
}

type move int

const (
	unmoved move = iota
	arrived
	leaving
	// left is for a host whose resource is destroyed. It may still be enrolled, as the last controller is.
	left
)

func newRoster() *roster { return &roster{moves: map[string]move{}, turns: map[string]chan struct{}{}} }

func (r *roster) move(id string) move {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.moves[id]
}

// change makes a move, unless the enrolment has made one that stands against it.
func (r *roster) change(id string, to move, unless func(move) bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if unless(r.moves[id]) {
		return false
	}
	r.moves[id] = to
	return true
}

// arrive refuses an enrolment that this run destroys.
func (r *roster) arrive(id string) bool { return r.change(id, arrived, move.goes) }

// leave refuses an enrolment that this run has created a resource for.
func (r *roster) leave(id string) bool {
	return r.change(id, leaving, func(m move) bool { return m == arrived })
}

func (r *roster) finish(id string, destroyed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.moves[id] = unmoved; destroyed {
		r.moves[id] = left
	}
}

func (m move) goes() bool { return m == leaving || m == left }

// takeTurn waits until no other controller of the cluster is on its way out.
func (r *roster) takeTurn(ctx context.Context, cluster string) (release func(), err error) {
	r.mu.Lock()
	if r.turns[cluster] == nil {
		r.turns[cluster] = make(chan struct{}, 1)
	}
	turn := r.turns[cluster]
	r.mu.Unlock()
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
