package state

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/reflect/protoreflect"

	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Lean returns s without the maps that grow with the cluster, so that Apply need not copy them. What Apply and Refound make
// of a lean state is lean too. Every method answers as before, but the fields Nodes, RemovedNodes and JoinTokens are nil,
// and their getters build a map on the first call after a change.
func (s State) Lean() State {
	if s.isLean() {
		return s
	}
	lean := State{shallow(s.State), newIndex(s.State)}
	lean.index.lean = true
	for id, token := range s.State.GetJoinTokens() {
		lean.index.tokens.set(id, token)
	}
	lean.Nodes, lean.RemovedNodes, lean.JoinTokens = nil, nil, nil
	return lean
}

// Filled is the inverse of Lean.
func (s State) Filled() State {
	if !s.isLean() {
		return s
	}
	filled := State{shallow(s.State), new(*s.index)}
	filled.index.lean, filled.index.tokens = false, newTable[storage.JoinToken]()
	filled.Nodes, filled.RemovedNodes, filled.JoinTokens = s.GetNodes(), s.GetRemovedNodes(), s.GetJoinTokens()
	return filled
}

func (s State) isLean() bool { return s.index != nil && s.index.lean }

// ProtoReflect makes s a message that has every field, lean or not.
func (s State) ProtoReflect() protoreflect.Message { return s.Filled().State.ProtoReflect() }

// String shows every field, lean or not.
func (s State) String() string { return s.Filled().State.String() }

// Node returns the node with this name, or nil.
func (s State) Node(name string) *storage.Node {
	if s.isLean() {
		return s.index.nodes.get(name)
	}
	return s.State.GetNodes()[name]
}

// NodeCount returns how many nodes are enrolled.
func (s State) NodeCount() int {
	if s.isLean() {
		return s.index.nodes.rows.Len()
	}
	return len(s.State.GetNodes())
}

// GetNodes returns the nodes by name. Node, NodeCount and SortedNodes need no map.
func (s State) GetNodes() map[string]*storage.Node {
	if s.isLean() {
		return s.index.nodes.asMap()
	}
	return s.State.GetNodes()
}

// RemovedNode returns what is remembered of the removed node with this ID, or nil.
func (s State) RemovedNode(id string) *storage.RemovedNode {
	if s.isLean() {
		return s.index.removed.get(id)
	}
	return s.State.GetRemovedNodes()[id]
}

// RemovedNodeCount returns how many removed nodes are remembered.
func (s State) RemovedNodeCount() int {
	if s.isLean() {
		return s.index.removed.rows.Len()
	}
	return len(s.State.GetRemovedNodes())
}

// RemovedIDs returns the IDs of the removed nodes, sorted.
func (s State) RemovedIDs() []string {
	if s.isLean() {
		return s.index.removed.rows.Keys()
	}
	return slices.Sorted(maps.Keys(s.State.GetRemovedNodes()))
}

// AllRemovedNodes yields the removed nodes with their IDs, in no particular order.
func (s State) AllRemovedNodes() iter.Seq2[string, *storage.RemovedNode] {
	if s.isLean() {
		return s.index.removed.rows.Scan
	}
	return maps.All(s.State.GetRemovedNodes())
}

// GetRemovedNodes returns the removed nodes by ID. RemovedNode and AllRemovedNodes need no map.
func (s State) GetRemovedNodes() map[string]*storage.RemovedNode {
	if s.isLean() {
		return s.index.removed.asMap()
	}
	return s.State.GetRemovedNodes()
}

// JoinToken returns the join token with this ID, or nil.
func (s State) JoinToken(id string) *storage.JoinToken {
	if s.isLean() {
		return s.index.tokens.get(id)
	}
	return s.State.GetJoinTokens()[id]
}

// AllJoinTokens yields the join tokens with their IDs, in no particular order.
func (s State) AllJoinTokens() iter.Seq2[string, *storage.JoinToken] {
	if s.isLean() {
		return s.index.tokens.rows.Scan
	}
	return maps.All(s.State.GetJoinTokens())
}

// GetJoinTokens returns the join tokens by ID. JoinToken and AllJoinTokens need no map.
func (s State) GetJoinTokens() map[string]*storage.JoinToken {
	if s.isLean() {
		return s.index.tokens.asMap()
	}
	return s.State.GetJoinTokens()
}

// successor returns a shallow copy of s, to be changed.
func (s State) successor() State { return State{shallow(s.State), s.indexed().fork()} }

// setNode replaces a node's record in a successor, or with nil removes it.
func (s State) setNode(name string, node *storage.Node) {
	if s.index.setNode(name, node); !s.isLean() {
		s.Nodes = changed(s.Nodes, map[string]*storage.Node{name: node})
	}
}

// setRemoved is setNode for several removed nodes.
func (s State) setRemoved(changes map[string]*storage.RemovedNode) {
	for id, removed := range changes {
		s.index.setRemoved(id, removed)
	}
	if !s.isLean() {
		s.RemovedNodes = changed(s.RemovedNodes, changes)
	}
}

// setTokens is setNode for several join tokens.
func (s State) setTokens(changes map[string]*storage.JoinToken) {
	if !s.isLean() {
		s.JoinTokens = changed(s.JoinTokens, changes)
		return
	}
	for id, token := range changes {
		s.index.tokens.set(id, token)
	}
}

// changed returns a copy of m with the changes, of which nil ones delete.
func changed[V any](m, changes map[string]*V) map[string]*V {
	next := maps.Clone(m)
	if next == nil {
		next = map[string]*V{}
	}
	for key, value := range changes {
		if next[key] = value; value == nil {
			delete(next, key)
		}
	}
	return next
}

// table is a tree of records, with the views of it that have been asked for since it changed.
type table[V any] struct {
	rows  btree.Map[string, *V]
	views *views[V]
}

// views are shared by all states in which their table is the same.
type views[V any] struct {
	sortOnce, mapOnce sync.Once
	sorted            []*V
	byKey             atomic.Pointer[map[string]*V]
	lookups           atomic.Int64
}

func newTable[V any]() table[V] { return table[V]{newTree[string, *V](), &views[V]{}} }

// get turns to a map, which is several times as fast, once there have been enough lookups since the last change to pay for one.
func (t *table[V]) get(key string) *V {
	if byKey := t.views.byKey.Load(); byKey != nil {
		return (*byKey)[key]
	}
	if t.views.lookups.Add(1) == int64(t.rows.Len()) {
		return t.asMap()[key]
	}
	value, _ := t.rows.Get(key)
	return value
}

// set returns the record that it replaces, or with nil removes.
func (t *table[V]) set(key string, value *V) (old *V) {
	t.views = &views[V]{}
	if value == nil {
		old, _ = t.rows.Delete(key)
	} else {
		old, _ = t.rows.Set(key, value)
	}
	return old
}

func (t *table[V]) sorted() []*V {
	t.views.sortOnce.Do(func() { t.views.sorted = slices.Clip(t.rows.Values()) })
	return t.views.sorted
}

func (t *table[V]) asMap() map[string]*V {
	t.views.mapOnce.Do(func() {
		byKey := make(map[string]*V, t.rows.Len())
		maps.Insert(byKey, t.rows.Scan)
		t.views.byKey.Store(&byKey)
	})
	return *t.views.byKey.Load()
}
