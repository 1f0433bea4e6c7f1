package store

import (
	"context"

	"github.com/hashicorp/raft"
)

// AddLearner adds a replica that gets the log and has no vote.
func (s *Store) AddLearner(ctx context.Context, id, address string) error {
	return await(ctx, s.raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(address), 0, peerTimeout))
}

// Promote gives a replica its vote at once, so it should have caught up.
func (s *Store) Promote(ctx context.Context, member Member) error {
	return await(ctx, s.raft.AddVoter(raft.ServerID(member.ID), raft.ServerAddress(member.Address), 0, peerTimeout))
}

// Remove takes a replica out.
func (s *Store) Remove(ctx context.Context, id string) error {
	return await(ctx, s.raft.RemoveServer(raft.ServerID(id), 0, peerTimeout))
}

// HandOver makes another voter the leader, without the pause of an election by timeout.
func (s *Store) HandOver(ctx context.Context, to Member) error {
	return await(ctx, s.raft.LeadershipTransferToServer(raft.ServerID(to.ID), raft.ServerAddress(to.Address)))
}
