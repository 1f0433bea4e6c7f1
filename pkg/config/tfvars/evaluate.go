package tfvars

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// unknownTag marks a value that only Terraform could work out. Its text is the error for whoever needs it.
const unknownTag = "!unknown"

// maxWork bounds the values, and the bytes of text, that expressions make. Each local can double the one before.
const maxWork = 4 * maxSize

// A scope is what expressions can refer to. The zero scope is that of a variables file, where they refer to nothing.
// HCL's own evaluation is not used, since it can take any amount of time and memory.
type scope struct {
	locals, defaults map[string]hclsyntax.Expression
	// values are from variables files.
	values *yaml.Node
	// defaulted lists the variables whose defaults were used, and active the references that are being followed.
	defaulted, active []string
	work              int
}

func unknown(message string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: unknownTag, Value: message}
}

func isText(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Tag != unknownTag && n.Tag != document.NullTag
}

// cannot returns the first of parts that is unknown, or else says that the expression is beyond us.
func (s *scope) cannot(parts ...*yaml.Node) *yaml.Node {
	if i := slices.IndexFunc(parts, func(n *yaml.Node) bool { return n.Tag == unknownTag }); i >= 0 {
		return parts[i]
	}
	if s.locals == nil {
		return unknown("is not a literal value; quote text, and write out references, functions and arithmetic")
	}
	return unknown("is an expression that only Terraform can work out; write out its value, which `terraform console` shows")
}

// spend reports whether there is work left for a value with that much text.
func (s *scope) spend(bytes int) bool {
	const perValue = 32
	s.work += perValue + bytes
	return s.work <= maxWork
}

func tooLarge() *yaml.Node {
	return unknown("grows too large as it is worked out; write out its value")
}

// evaluate returns a node of its own. A list or a map may hold unknown values beside known ones.
func (s *scope) evaluate(expr hclsyntax.Expression) *yaml.Node {
	n := tooLarge()
	if s.spend(0) {
		if n = s.compute(expr); n == nil {
			n = s.cannot()
		}
	}
	n.Line = expr.Range().Start.Line
	return n
}

func (s *scope) compute(expr hclsyntax.Expression) *yaml.Node {
	switch expr := expr.(type) {
	case *hclsyntax.LiteralValueExpr:
		return scalar(expr.Val)
	case *hclsyntax.ParenthesesExpr:
		return s.evaluate(expr.Expression)
	case *hclsyntax.TemplateWrapExpr:
		return s.evaluate(expr.Wrapped)
	case *hclsyntax.UnaryOpExpr:
		if n := s.evaluate(expr.Val); n.Tag == document.FloatTag && expr.Op == hclsyntax.OpNegate {
			n.Value = "-" + n.Value
			return n
		}
	case *hclsyntax.ObjectConsKeyExpr:
		if name := hcl.ExprAsKeyword(expr.Wrapped); name != "" && !expr.ForceNonLiteral {
			return document.String(name)
		}
		return s.evaluate(expr.Wrapped)
	case *hclsyntax.TemplateExpr:
		return s.join(s.each(expr.Parts))
	case *hclsyntax.TupleConsExpr:
		return document.List(s.each(expr.Exprs)...)
	case *hclsyntax.ObjectConsExpr:
		return s.object(expr)
	case *hclsyntax.ScopeTraversalExpr:
		return s.reference(expr.Traversal, expr.SrcRange.Start.Line)
	case *hclsyntax.RelativeTraversalExpr:
		return s.traverse(s.evaluate(expr.Source), expr.Traversal)
	case *hclsyntax.IndexExpr:
		return s.index(s.evaluate(expr.Collection), s.evaluate(expr.Key))
	case *hclsyntax.ConditionalExpr:
		switch condition := s.evaluate(expr.Condition); condition.Value {
		case "true":
			return s.evaluate(expr.TrueResult)
		case "false":
			return s.evaluate(expr.FalseResult)
		default:
			return s.cannot(condition)
		}
	case *hclsyntax.FunctionCallExpr:
		if expr.Name == "format" && len(expr.Args) > 0 && !expr.ExpandFinal {
			return s.format(s.each(expr.Args))
		}
	}
	return nil
}

func (s *scope) each(exprs []hclsyntax.Expression) (items []*yaml.Node) {
	for _, expr := range exprs {
		items = append(items, s.evaluate(expr))
	}
	return items
}

func (s *scope) object(expr *hclsyntax.ObjectConsExpr) *yaml.Node {
	n := document.Mapping()
	for _, item := range expr.Items {
		key := s.evaluate(item.KeyExpr)
		if !isText(key) {
			return s.cannot(key)
		}
		document.Put(n, key.Value, s.evaluate(item.ValueExpr))
	}
	return n
}

func (s *scope) join(parts []*yaml.Node) *yaml.Node {
	var text strings.Builder
	for _, part := range parts {
		if !isText(part) {
			return s.cannot(part)
		}
		if !s.spend(len(part.Value)) {
			return tooLarge()
		}
		text.WriteString(part.Value)
	}
	return document.String(text.String())
}

// format knows the verb %s alone.
func (s *scope) format(args []*yaml.Node) *yaml.Node {
	pieces := strings.Split(args[0].Value, "%s")
	if !isText(args[0]) || len(pieces) != len(args) || strings.Count(args[0].Value, "%") != len(args)-1 {
		return s.cannot(args...)
	}
	parts := []*yaml.Node{document.String(pieces[0])}
	for i := 1; i < len(args); i++ {
		parts = append(parts, args[i], document.String(pieces[i]))
	}
	return s.join(parts)
}

// reference follows var.NAME and local.NAME. The result has the line of the reference, as its source may be in another file.
func (s *scope) reference(path hcl.Traversal, line int) *yaml.Node {
	root := path.RootName()
	if s.locals == nil || len(path) < 2 || root != "var" && root != "local" {
		return nil
	}
	attr, ok := path[1].(hcl.TraverseAttr)
	if !ok {
		return nil
	}
	name, expr := document.Child(root, attr.Name), s.locals[attr.Name]
	var value *yaml.Node
	if root == "var" {
		value, expr = document.Get(s.values, attr.Name), s.defaults[attr.Name]
	}
	switch {
	case value != nil:
	case expr == nil && root == "var":
		return unknown("needs " + name + ", which has no value here; also give the .tfvars file that sets it, or the .tf file with its default")
	case expr == nil:
		return unknown("needs " + name + ", which is not defined here; also give the .tf file that defines it")
	case slices.Contains(s.active, name):
		return unknown("needs " + name + ", which refers to itself; write out the value")
	default:
		if root == "var" && !slices.Contains(s.defaulted, name) {
			s.defaulted = append(s.defaulted, name)
		}
		s.active = append(s.active, name)
		value = s.evaluate(expr)
		s.active = s.active[:len(s.active)-1]
	}
	return s.copyAt(s.traverse(value, path[2:]), line)
}

func (s *scope) copyAt(n *yaml.Node, line int) *yaml.Node {
	if !s.spend(0) {
		return tooLarge()
	}
	copied := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Style: n.Style, Value: n.Value, Line: line}
	for _, child := range n.Content {
		if copied.Content = append(copied.Content, s.copyAt(child, line)); s.work > maxWork {
			return tooLarge()
		}
	}
	return copied
}

func (s *scope) traverse(n *yaml.Node, path hcl.Traversal) *yaml.Node {
	for _, step := range path {
		var key *yaml.Node
		switch step := step.(type) {
		case hcl.TraverseAttr:
			key = document.String(step.Name)
		case hcl.TraverseIndex:
			key = scalar(step.Key)
		}
		if key == nil {
			return s.cannot()
		}
		n = s.index(n, key)
	}
	return n
}

func (s *scope) index(collection, key *yaml.Node) *yaml.Node {
	if i, err := strconv.Atoi(key.Value); err == nil && collection.Kind == yaml.SequenceNode && i >= 0 && i < len(collection.Content) {
		return collection.Content[i]
	}
	if item := document.Get(collection, key.Value); item != nil && isText(key) {
		return item
	}
	return s.cannot(collection, key)
}

func scalar(value cty.Value) *yaml.Node {
	switch {
	case !value.IsKnown():
	case value.IsNull():
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: document.NullTag}
	case value.Type() == cty.String:
		return document.String(value.AsString())
	case value.Type() == cty.Bool:
		return boolean(value.True())
	case value.Type() == cty.Number:
		// Spelling out a big float takes minutes if its exponent is large.
		number, _ := value.AsBigFloat().Float64()
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: document.FloatTag, Value: strconv.FormatFloat(number, 'f', -1, 64)}
	}
	return nil
}

func boolean(value bool) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: document.BoolTag, Value: strconv.FormatBool(value)}
}
