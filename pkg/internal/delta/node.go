package delta

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

type shape byte

const (
	scalar shape = iota
	mapping
	list
)

// node is a value, with how much of it may be shown.
type node struct {
	shape shape
	// value and isString are a scalar's.
	value    string
	isString bool
	exposure exposure
	children []field
	// sum is equal for equal values. It is never shown.
	sum [sha256.Size]byte
	// size is roughly its length on one line.
	size int
}

// field is a child. The items of a list have no keys.
type field struct {
	key string
	*node
}

// fromJSON hides what it cannot read.
func fromJSON(data []byte) *node {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return build(string(data), sealed)
	}
	return build(value, scrubbed)
}

func build(value any, e exposure) *node {
	n := &node{exposure: e}
	switch value := value.(type) {
	case map[string]any:
		n.shape = mapping
		for _, key := range slices.Sorted(maps.Keys(value)) {
			n.children = append(n.children, field{key, build(value[key], exposureOf(value, key, e))})
		}
	case []any:
		n.shape = list
		for i, item := range value {
			if i > 0 && awaitsSecret(value[i-1], item) {
				n.children = append(n.children, field{node: build(item, sealed)})
			} else {
				n.children = append(n.children, field{node: build(item, e)})
			}
		}
	case string:
		n.value, n.isString = value, true
		if holdsSecret(value) {
			n.exposure = sealed
		}
	case nil:
		n.value = "null"
	default:
		n.value = fmt.Sprint(value)
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%d %t %s", n.shape, n.isString, n.value)
	n.size = len(n.value) + 2
	for _, child := range n.children {
		fmt.Fprintf(hash, "%d %s%s", len(child.key), child.key, child.sum[:])
		n.size += len(child.key) + 2 + child.size
	}
	hash.Sum(n.sum[:0])
	return n
}

func (n *node) is(s shape) bool { return n != nil && n.shape == s }

// isText reports whether n is worth comparing line by line. Of a secret, not even the lines are told apart.
func (n *node) isText() bool {
	return n.is(scalar) && n.exposure < private && strings.Contains(strings.TrimSuffix(n.value, "\n"), "\n")
}

func (n *node) lines() []line {
	if n.exposure >= private {
		return []line{{n.value, hidden}}
	}
	return scrubText(n.value)
}

func (n *node) sums() []string {
	sums := make([]string, len(n.children))
	for i, item := range n.children {
		sums[i] = string(item.sum[:])
	}
	return sums
}

// byName returns the items of a list under their names, or nil unless each has one of its own that may be shown.
func (n *node) byName() []field {
	named, seen := make([]field, 0, len(n.children)), map[string]bool{}
	for _, item := range n.children {
		i := slices.IndexFunc(item.children, func(f field) bool { return f.key == "name" && f.isString && f.exposure < private })
		if i < 0 || seen[item.children[i].value] {
			return nil
		}
		name := item.children[i].value
		named, seen[name] = append(named, field{name, item.node}), true
	}
	return named
}
