package tfvars

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// arguments are those of a module block, or the values of a variables file.
type arguments struct {
	*report
	filename string
	// prefix is put before an argument's name in messages.
	prefix string
	values *yaml.Node
	// pending holds expressions until they are needed, so that the others cost nothing.
	pending map[string]hclsyntax.Expression
	scope   *scope
	// used holds the arguments that were read.
	used map[string]bool
}

func (r *report) arguments(filename string) *arguments {
	return &arguments{report: r, filename: filename, values: document.Mapping(), used: map[string]bool{}}
}

func (a *arguments) errorf(line int, variable, format string, args ...any) {
	e := config.Error{File: a.filename, Line: line, Field: a.prefix + variable, Message: fmt.Sprintf(format, args...)}
	if !slices.Contains(a.errs, e) {
		a.errs = append(a.errs, e)
	}
}

func (a *arguments) origin(variable string) config.Error {
	at := config.Error{File: a.filename, Field: a.prefix + variable}
	if n := a.get(variable); n != nil {
		at.Line = n.Line
	}
	return at
}

func (a *arguments) noteUnused() {
	for name := range document.Pairs(a.values) {
		if !a.used[name.Value] {
			a.notef("%s%s: has no counterpart in a cluster file", a.prefix, document.Child("", name.Value))
		}
	}
}

func (a *arguments) has(name string) bool { return document.Get(a.values, name) != nil }

// get returns whatever is at a dotted path, or nil.
func (a *arguments) get(path string) *yaml.Node {
	keys := strings.Split(path, ".")
	if expr, ok := a.pending[keys[0]]; ok {
		delete(a.pending, keys[0])
		document.Put(a.values, keys[0], a.scope.evaluate(expr))
	}
	return document.Get(a.values, keys...)
}

// lookup returns the value at a dotted path, or nil if it is absent, null, unknown or of another kind.
func (a *arguments) lookup(path string, kind yaml.Kind) *yaml.Node {
	name, _, _ := strings.Cut(path, ".")
	a.used[name] = true
	return a.expect(a.get(path), path, kind)
}

func (a *arguments) expect(n *yaml.Node, path string, kind yaml.Kind) *yaml.Node {
	switch {
	case document.IsNull(n):
		return nil
	case n.Tag == unknownTag:
		a.errorf(n.Line, path, "%s", n.Value)
	case n.Kind == kind:
		return n
	case kind == yaml.MappingNode:
		a.errorf(n.Line, path, "must be a map; write { key = value }")
	case kind == yaml.SequenceNode:
		a.errorf(n.Line, path, `must be a list; write ["a", "b"]`)
	default:
		a.errorf(n.Line, path, "must be a single value; remove the brackets")
	}
	return nil
}

func (a *arguments) text(path string) string {
	return document.Scalar(a.lookup(path, yaml.ScalarNode))
}

func (a *arguments) flag(path string) (value, stated bool) {
	n := a.lookup(path, yaml.ScalarNode)
	if n == nil {
		return false, false
	}
	if value, stated = document.Bool(n.Value); !stated {
		a.errorf(n.Line, path, "is not a boolean; write true or false")
	}
	return value, stated
}

func (a *arguments) list(path string) []*yaml.Node {
	return a.items(a.lookup(path, yaml.SequenceNode), path)
}

func (a *arguments) items(list *yaml.Node, path string) []*yaml.Node {
	if list == nil {
		return nil
	}
	items := make([]*yaml.Node, len(list.Content))
	for i, item := range list.Content {
		switch {
		case item.Tag == unknownTag:
			a.errorf(item.Line, path, "%s", item.Value)
			return nil
		case !isText(item):
			a.errorf(item.Line, path, `must be a list of text; write ["a", "b"]`)
			return nil
		}
		items[i] = document.String(item.Value)
	}
	return items
}

// count returns a number or the length of a list. Only a note needs it, so anything else is 0 and counts as unused.
func (a *arguments) count(name string) (count int) {
	switch n := a.get(name); {
	case n == nil:
	case n.Kind == yaml.SequenceNode:
		count = len(n.Content)
	default:
		count, _ = strconv.Atoi(n.Value)
	}
	a.used[name] = count > 0
	return count
}
