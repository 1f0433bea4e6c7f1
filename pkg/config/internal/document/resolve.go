package document

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// The limits of every input. The deepest CRDs in common use nest about 40 levels.
const (
	maxDepth       = 100
	maxAliasValues = 100_000
	maxAliasBytes  = 16 << 20
	// maxProblems is as many as are ever printed.
	maxProblems = 100
)

func tooDeep(line int) *Problem {
	return problemf(line, "values are nested more than %d levels deep; check for runaway brackets or aliases", maxDepth)
}

func tooManyValues(line, limit int) *Problem {
	return problemf(line, "the file has more than %d keys and values; check that it is the right file", limit)
}

// resolver replaces aliases by their anchors and merge keys by what they merge, in place.
type resolver struct {
	opts                            Options
	values, aliasValues, aliasBytes int
	// trail leads to the node in hand. A path is spelled out only for a problem.
	trail    []step
	problems []Problem
	fatal    *Problem
}

// step is a mapping's key, or a list's index if key is nil.
type step struct {
	key   *yaml.Node
	index int
}

func (r *resolver) report(n *yaml.Node, format string, args ...any) {
	if len(r.problems) >= maxProblems {
		return
	}
	path := ""
	for _, s := range r.trail {
		if len(path) > 1000 {
			path += "..."
			break
		}
		if s.key != nil {
			path = Child(path, s.key.Value)
		} else {
			path = Item(path, s.index)
		}
	}
	r.problems = append(r.problems, Problem{n.Line, n.Column, path, fmt.Sprintf(format, args...)})
}

// admit counts n against the limits and reports whether work may go on.
func (r *resolver) admit(n *yaml.Node, depth int) bool {
	r.values++
	switch {
	case r.fatal != nil:
	case depth > maxDepth:
		r.fatal = tooDeep(n.Line)
	case r.aliasValues > maxAliasValues || r.aliasBytes > maxAliasBytes:
		r.fatal = problemf(n.Line, "aliases expand to more than %d values or %d MiB; use fewer aliases of aliases",
			maxAliasValues, maxAliasBytes>>20)
	case r.values-r.aliasValues > r.opts.MaxValues:
		r.fatal = tooManyValues(n.Line, r.opts.MaxValues)
	}
	return r.fatal == nil
}

func (r *resolver) resolve(n *yaml.Node, depth int) *yaml.Node {
	if !r.admit(n, depth) {
		return n
	}
	if n.Style&yaml.TaggedStyle != 0 && !standardTag(n.Tag) && !r.opts.loosen() {
		r.report(n, "a value that starts with ! is a YAML tag, and this one is unknown; quote the value")
	}
	switch n.Kind {
	case yaml.AliasNode:
		if r.expand(n.Alias, n, depth); r.fatal == nil {
			return n.Alias
		}
	case yaml.MappingNode:
		r.mapping(n, depth)
	case yaml.SequenceNode:
		for i, item := range n.Content {
			r.trail = append(r.trail, step{index: i})
			n.Content[i] = r.resolve(item, depth+1)
			r.trail = r.trail[:len(r.trail)-1]
		}
	default:
	}
	return n
}

func standardTag(tag string) bool {
	return slices.Contains([]string{StringTag, NullTag, BoolTag, IntTag, FloatTag, BinaryTag, "!!map", "!!seq", "!!merge", "!!timestamp"}, tag)
}

// expand counts what an alias stands for. Its anchor came earlier and is resolved already, unless it encloses the alias.
func (r *resolver) expand(n, alias *yaml.Node, depth int) {
	r.aliasValues++
	r.aliasBytes += len(n.Value)
	if !r.admit(alias, depth) {
		return
	}
	if n.Kind == yaml.AliasNode {
		r.fatal = problemf(alias.Line, "this alias is inside its own anchor; move it out")
		return
	}
	for _, child := range n.Content {
		r.expand(child, alias, depth+1)
	}
}

func (r *resolver) mapping(n *yaml.Node, depth int) {
	content := make([]*yaml.Node, 0, len(n.Content))
	seen := make(map[string]int, len(n.Content)/2)
	var merged []*yaml.Node
	runTogether := depth == 0 && holdsTwoObjects(n)
	for key, value := range Pairs(n) {
		key = r.resolve(key, depth+1)
		if r.fatal == nil && key.Kind != yaml.ScalarNode {
			r.fatal = problemf(key.Line, "a key must be plain text; if {{ }} is a template's placeholder, render the template first")
		}
		r.trail = append(r.trail, step{key: key})
		value = r.resolve(value, depth+1)
		switch first, repeated := seen[key.Value]; {
		case r.fatal != nil:
		case key.Tag == "!!merge":
			merged = append(merged, r.mergeSources(key, value)...)
		case !repeated:
			seen[key.Value] = len(content)
			content = append(content, key, value)
		case r.opts.AllowRepeats && sameScalar(content[first+1], value):
		case runTogether && r.opts.Objects:
			r.report(key, `is given twice, first on line %d; keep one, or put "---" between two objects`, content[first].Line)
		case r.opts.loosen():
			content[first+1] = value
		default:
			r.report(key, "is given twice, first on line %d; keep one", content[first].Line)
		}
		r.trail = r.trail[:len(r.trail)-1]
	}
	// A mapping's own keys win over merged ones, and earlier sources over later ones.
	for _, source := range merged {
		for key, value := range Pairs(source) {
			if _, taken := seen[key.Value]; !taken {
				seen[key.Value] = len(content)
				content = append(content, key, value)
			}
		}
	}
	n.Content = content
}

func (r *resolver) mergeSources(key, value *yaml.Node) []*yaml.Node {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	if slices.ContainsFunc(sources, func(n *yaml.Node) bool { return n.Kind != yaml.MappingNode }) {
		r.report(key, "can merge only mappings; write <<: *anchor, where the anchor is on a mapping")
	}
	return sources
}

func sameScalar(a, b *yaml.Node) bool {
	return a.Kind == yaml.ScalarNode && b.Kind == yaml.ScalarNode && a.Tag == b.Tag && a.Value == b.Value
}
