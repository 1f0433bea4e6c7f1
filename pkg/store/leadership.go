package store

import (
	"context"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

// Member is one replica.
type Member struct {
	ID      string
	Address string
	Voter   bool
}

// Members returns the replicas, as this one knows them.
func (s *Store) Members() []Member {
	var members []Member
	for _, server := range s.raft.GetConfiguration().Configuration().Servers {
		members = append(members, Member{ID: string(server.ID), Address: string(server.Address), Voter: server.Suffrage == raft.Voter})
	}
	return members
}

// Term returns raft's term.
func (s *Store) Term() uint64 { return s.raft.CurrentTerm() }

// OtherLeader returns the leader, unless it is unknown or this replica, and a channel that closes
// when leadership changes.
func (s *Store) OtherLeader() (leader Member, ok bool, changed <-chan struct{}) {
	leader, changed = s.leader.Watch()
	return leader, leader.ID != "" && leader.ID != s.id, changed
}

// Run calls lead for each term in which this replica leads, once it has applied all earlier
// writes. lead's context ends with the term. Run returns when ctx ends or the replica cannot go on.
func (s *Store) Run(ctx context.Context, lead func(ctx context.Context)) error {
	// One pending observation is enough: each is only a cue to ask raft who leads.
	observations := make(chan raft.Observation, 1)
	observer := raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	})
	s.raft.RegisterObserver(observer)
	defer s.raft.DeregisterObserver(observer)

	endTerm := func() {}
	defer func() { endTerm() }()
	for {
		address, id := s.raft.LeaderWithID()
		if leader := (Member{ID: string(id), Address: string(address), Voter: true}); leader != s.leader.Get() {
			s.leader.Set(leader)
		}
		err, halted := s.fsm.halted.Watch()
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-halted:
		case <-observations:
		case leading := <-s.raft.LeaderCh():
			// Raft may merge a loss and a win into one message, so any message ends the term.
			endTerm()
			if leading {
				endTerm = s.beginTerm(ctx, lead)
			}
		}
	}
}

func (s *Store) beginTerm(ctx context.Context, lead func(ctx context.Context)) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var term sync.WaitGroup
	term.Go(func() {
		// A barrier also fails during a handover, which may itself fail and leave this replica leading.
		for await(ctx, s.raft.Barrier(0)) != nil {
			if !watch.Sleep(ctx, electionTimeout/10) {
				return
			}
		}
		lead(ctx)
	})
	return func() {
		cancel()
		term.Wait()
	}
}
