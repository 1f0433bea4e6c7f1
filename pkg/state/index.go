package state

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// index holds the nodes in each order by which they are looked up, so that no join walks a large cluster.
// Its slices are never modified.
type index struct {
	sorted [orders][]*storage.Node
	// controllers are in the order in which they joined.
	controllers []*storage.Node
}

const (
	byName = iota
	byKey
	byFirstAddress
	byLastAddress
	bySubnet
	orders
)

// compareIn orders two nodes. No two nodes of a state are equal in any order.
func compareIn(order int) func(a, b *storage.Node) int {
	return [orders]func(a, b *storage.Node) int{
		byName:         func(a, b *storage.Node) int { return strings.Compare(a.GetName(), b.GetName()) },
		byKey:          func(a, b *storage.Node) int { return bytes.Compare(a.GetKeyHash(), b.GetKeyHash()) },
		byFirstAddress: func(a, b *storage.Node) int { return strings.Compare(address(a, 0), address(b, 0)) },
		byLastAddress:  func(a, b *storage.Node) int { return strings.Compare(address(a, 1), address(b, 1)) },
		bySubnet:       func(a, b *storage.Node) int { return cmp.Compare(a.GetSubnet(), b.GetSubnet()) },
	}[order]
}

func address(node *storage.Node, i int) string {
	return node.GetAddresses()[min(i, len(node.GetAddresses())-1)]
}

func newIndex(nodes map[string]*storage.Node) *index {
	x := &index{}
	for order := range orders {
		x.sorted[order] = slices.SortedFunc(maps.Values(nodes), compareIn(order))
	}
	x.findControllers()
	return x
}

func (x *index) findControllers() {
	x.controllers = slices.DeleteFunc(slices.Clone(x.sorted[byName]), func(node *storage.Node) bool { return node.GetController() == nil })
	slices.SortStableFunc(x.controllers, func(a, b *storage.Node) int { return a.GetJoinTime().AsTime().Compare(b.GetJoinTime().AsTime()) })
}

// find returns the node that equals probe in an order, or nil.
func (x *index) find(order int, probe *storage.Node) *storage.Node {
	if i, found := slices.BinarySearchFunc(x.sorted[order], probe, compareIn(order)); found {
		return x.sorted[order][i]
	}
	return nil
}

// replace takes out one node and puts in another. Either may be nil.
func (x *index) replace(old, node *storage.Node) {
	for order, nodes := range x.sorted {
		if i := slices.Index(nodes, old); i >= 0 {
			nodes = slices.Concat(nodes[:i], nodes[i+1:])
		}
		if node != nil {
			i, _ := slices.BinarySearchFunc(nodes, node, compareIn(order))
			nodes = slices.Concat(nodes[:i], []*storage.Node{node}, nodes[i:])
		}
		x.sorted[order] = nodes
	}
	if old.GetController() != nil || node.GetController() != nil {
		x.findControllers()
	}
}

// indexed returns the state's index. One that was put together by hand has none, and gets a new one each time.
func (s State) indexed() *index {
	if s.index == nil {
		return newIndex(s.GetNodes())
	}
	return s.index
}

// successor returns a shallow copy of s, to be changed.
func (s State) successor() State { return State{shallow(s.State), new(*s.indexed())} }

// setNode replaces a node's record in a successor, or with nil removes it.
func (s State) setNode(name string, node *storage.Node) {
	s.index.replace(s.GetNodes()[name], node)
	if s.Nodes = with(s.GetNodes(), name, node); node == nil {
		delete(s.Nodes, name)
	}
}
