package state

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/tidwall/btree"

	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// index holds what grows with the cluster, in each order by which it is looked up. The trees are copied on write, so a change
// costs one path from the root. Only a successor's index is modified.
type index struct {
	// lean says that the state has no maps beside the tables.
	lean bool

	nodes            table[storage.Node]
	byKey, byAddress btree.Map[string, *storage.Node]
	// controllers are in the order in which they joined. The slice is never modified.
	controllers []*storage.Node

	removed table[storage.RemovedNode]
	// removedByName is by name and then by ID.
	removedByName btree.Map[string, *storage.RemovedNode]
	// forgettable has the IDs of the removed nodes that age alone will end, oldest first.
	forgettable btree.Map[string, string]

	// claimed has each subnet that a node has or a removed node had, and vacated those that only removed nodes had.
	claimed btree.Map[uint32, claims]
	vacated btree.Map[uint32, struct{}]

	// tokens is empty unless lean, since a state that has just been founded may be given others.
	tokens table[storage.JoinToken]
}

type claims struct{ nodes, removed int32 }

// degree is low, since a write copies whole nodes of a tree.
const degree = 8

func newTree[K string | uint32, V any]() btree.Map[K, V] { return *btree.NewMap[K, V](degree) }

func newIndex(s *storage.State) *index {
	x := &index{
		nodes: newTable[storage.Node](), byKey: newTree[string, *storage.Node](), byAddress: newTree[string, *storage.Node](),
		removed: newTable[storage.RemovedNode](), removedByName: newTree[string, *storage.RemovedNode](), forgettable: newTree[string, string](),
		claimed: newTree[uint32, claims](), vacated: newTree[uint32, struct{}](), tokens: newTable[storage.JoinToken](),
	}
	for _, name := range slices.Sorted(maps.Keys(s.GetNodes())) {
		x.setNode(name, s.GetNodes()[name])
	}
	for id, removed := range s.GetRemovedNodes() {
		x.setRemoved(id, removed)
	}
	return x
}

// indexed returns the state's index. One that was put together by hand has none, and gets a new one each time.
func (s State) indexed() *index {
	if s.index == nil {
		return newIndex(s.State)
	}
	return s.index
}

// fork returns a copy that may be modified. Copy writes to its receiver, so it is not called on x, which others are reading.
func (x *index) fork() *index {
	y := *x
	y.nodes.rows, y.byKey, y.byAddress = *y.nodes.rows.Copy(), *y.byKey.Copy(), *y.byAddress.Copy()
	y.removed.rows, y.removedByName, y.forgettable = *y.removed.rows.Copy(), *y.removedByName.Copy(), *y.forgettable.Copy()
	y.claimed, y.vacated, y.tokens.rows = *y.claimed.Copy(), *y.vacated.Copy(), *y.tokens.rows.Copy()
	return &y
}

// setNode relies on no two nodes having the same key or address.
func (x *index) setNode(name string, node *storage.Node) {
	old := x.nodes.set(name, node)
	if old != nil {
		x.byKey.Delete(string(old.GetKeyHash()))
		for _, address := range old.GetAddresses() {
			x.byAddress.Delete(address)
		}
		x.claim(old.GetSubnet(), claims{nodes: -1})
	}
	if node != nil {
		x.byKey.Set(string(node.GetKeyHash()), node)
		for _, address := range node.GetAddresses() {
			x.byAddress.Set(address, node)
		}
		x.claim(node.GetSubnet(), claims{nodes: 1})
	}
	if old.GetController() != nil || node.GetController() != nil {
		x.controllers = slices.DeleteFunc(slices.Clone(x.controllers), func(other *storage.Node) bool { return other == old })
		if node.GetController() != nil {
			x.controllers = append(x.controllers, node)
			slices.SortFunc(x.controllers, byJoining)
		}
	}
}

func (x *index) setRemoved(id string, removed *storage.RemovedNode) {
	if old := x.removed.set(id, removed); old != nil {
		x.removedByName.Delete(nameKey(old.GetName(), id))
		x.forgettable.Delete(timeKey(old.GetRemoveTime().AsTime(), id))
		x.claim(old.GetSubnet(), claims{removed: -1})
	}
	if removed == nil {
		return
	}
	x.removedByName.Set(nameKey(removed.GetName(), id), removed)
	if barred := removed.GetBarEndTime() != nil && !removed.GetUnbarred(); !barred && !removed.GetPermanent() {
		x.forgettable.Set(timeKey(removed.GetRemoveTime().AsTime(), id), id)
	}
	x.claim(removed.GetSubnet(), claims{removed: 1})
}

func nameKey(name, id string) string { return name + "\x00" + id }

func timeKey(t time.Time, id string) string { return t.UTC().Format("20060102150405.000000000") + id }

// namesakes yields the removed nodes that had a name, by ID.
func (x *index) namesakes(name string) iter.Seq[*storage.RemovedNode] {
	return func(yield func(*storage.RemovedNode) bool) {
		x.removedByName.Ascend(nameKey(name, ""), func(_ string, removed *storage.RemovedNode) bool {
			return removed.GetName() == name && yield(removed)
		})
	}
}

// forgettableBefore returns the IDs of those that were removed before a time.
func (x *index) forgettableBefore(t time.Time) (ids []string) {
	end := timeKey(t, "")
	for key, id := range x.forgettable.Scan {
		if key >= end {
			break
		}
		ids = append(ids, id)
	}
	return ids
}

func (x *index) claim(subnet uint32, change claims) {
	was, _ := x.claimed.Get(subnet)
	now := claims{was.nodes + change.nodes, was.removed + change.removed}
	if now == (claims{}) {
		x.claimed.Delete(subnet)
	} else {
		x.claimed.Set(subnet, now)
	}
	if now.nodes == 0 && now.removed > 0 {
		x.vacated.Set(subnet, struct{}{})
	} else if was.nodes == 0 && was.removed > 0 {
		x.vacated.Delete(subnet)
	}
}

// firstUnclaimed returns the lowest subnet that no node has and no removed node had.
func (x *index) firstUnclaimed() uint32 {
	// Up to the first gap, each subnet is its place in the tree.
	afterGap := func(i int) bool {
		subnet, _, _ := x.claimed.GetAt(i)
		return subnet != uint32(i)
	}
	count := x.claimed.Len()
	if count == 0 || !afterGap(count-1) {
		return uint32(count)
	}
	return uint32(sort.Search(count, afterGap))
}

func byName(a, b *storage.Node) int { return strings.Compare(a.GetName(), b.GetName()) }

func byJoining(a, b *storage.Node) int {
	return cmp.Or(a.GetJoinTime().AsTime().Compare(b.GetJoinTime().AsTime()), byName(a, b))
}
