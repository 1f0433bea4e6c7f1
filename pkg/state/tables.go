package state

import (
	"iter"
	"maps"
	"slices"

	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Node returns the node with this name, or nil.
func (s State) Node(name string) *storage.Node { return s.GetNodes()[name] }

// NodeCount returns how many nodes are enrolled.
func (s State) NodeCount() int { return len(s.GetNodes()) }

// RemovedNode returns what is remembered of the removed node with this ID, or nil.
func (s State) RemovedNode(id string) *storage.RemovedNode { return s.GetRemovedNodes()[id] }

// AllRemovedNodes yields the removed nodes with their IDs, in no particular order.
func (s State) AllRemovedNodes() iter.Seq2[string, *storage.RemovedNode] {
	return maps.All(s.GetRemovedNodes())
}

// RemovedIDs returns the IDs of the removed nodes, sorted.
func (s State) RemovedIDs() []string { return slices.Sorted(maps.Keys(s.GetRemovedNodes())) }

// RemovedNodeCount returns how many removed nodes are remembered.
func (s State) RemovedNodeCount() int { return len(s.GetRemovedNodes()) }

// JoinToken returns the join token with this ID, or nil.
func (s State) JoinToken(id string) *storage.JoinToken { return s.GetJoinTokens()[id] }

// AllJoinTokens yields the join tokens with their IDs, in no particular order.
func (s State) AllJoinTokens() iter.Seq2[string, *storage.JoinToken] {
	return maps.All(s.GetJoinTokens())
}
