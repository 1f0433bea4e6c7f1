package document

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The tags of scalars.
const (
	StringTag = "!!str"
	NullTag   = "!!null"
	BoolTag   = "!!bool"
	IntTag    = "!!int"
	FloatTag  = "!!float"
	BinaryTag = "!!binary"
)

// String returns a node that holds exactly s.
func String(s string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: StringTag, Style: yaml.DoubleQuotedStyle, Value: s}
}

// Mapping returns a mapping of alternating keys and values.
func Mapping(content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: content}
}

// List returns a list of items.
func List(items ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Content: items}
}

// IsNull reports whether n is absent, empty or null.
func IsNull(n *yaml.Node) bool { return n == nil || n.Kind == yaml.ScalarNode && n.Tag == NullTag }

// Pairs yields the keys and values of a mapping, and nothing for any other node.
func Pairs(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if n == nil || n.Kind != yaml.MappingNode {
			return
		}
		for i := 0; i+1 < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

// Get follows keys through nested mappings. It returns nil if one is absent.
func Get(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		i := indexOf(n, key)
		if i < 0 {
			return nil
		}
		n = n.Content[i+1]
	}
	return n
}

// Scalar returns the text at the end of keys, or "" if there is none.
func Scalar(n *yaml.Node, keys ...string) string {
	if n = Get(n, keys...); IsNull(n) {
		return ""
	}
	return n.Value
}

// Put sets a key of a mapping. A nil value removes the key.
func Put(mapping *yaml.Node, key string, value *yaml.Node) {
	switch i := indexOf(mapping, key); {
	case i >= 0 && value == nil:
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	case i >= 0:
		mapping.Content[i+1] = value
	case value != nil:
		mapping.Content = append(mapping.Content, String(key), value)
	}
}

func indexOf(n *yaml.Node, key string) int {
	if n != nil && n.Kind == yaml.MappingNode {
		for i := 0; i+1 < len(n.Content); i += 2 {
			if n.Content[i].Value == key {
				return i
			}
		}
	}
	return -1
}

// Child returns the path of a key beneath path, fit for a message. It cuts the key at "=", because
// {TOKEN=secret} is a mapping whose key holds the secret.
func Child(path, key string) string {
	const longest = 320 // The longest label key has 317 characters.
	if name, _, found := strings.Cut(key, "="); found {
		key = name + "=..."
	}
	if len(key) > longest {
		key = key[:40] + "..."
	}
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		key = strconv.QuoteToASCII(key)
	}
	if path == "" {
		return key
	}
	return path + "." + key
}

// Item returns the path of a list's item.
func Item(path string, index int) string { return path + "[" + strconv.Itoa(index) + "]" }
