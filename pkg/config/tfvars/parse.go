package tfvars

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// The HCL parser recurses without a limit, and a token is the least that takes it a level deeper.
const (
	maxSize   = 1 << 20
	maxTokens = 20_000
)

// parse returns the variables as one mapping, whichever syntax the file has, or nil after an error.
func (im *importer) parse(data []byte) *yaml.Node {
	if len(data) > maxSize {
		im.errorf(0, "", "the file is larger than %d MiB; check that it is the right file", maxSize>>20)
		return nil
	}
	text, problem := document.Text(data)
	if problem != nil {
		im.errorf(problem.Line, "", "%s", problem.Message)
		return nil
	}
	if strings.HasSuffix(im.filename, ".json") || strings.HasPrefix(strings.TrimSpace(text), "{") {
		return im.parseJSON(text)
	}
	// A heredoc's markers need a line break straight after them, also at the end of the file.
	var src []byte
	for line := range strings.Lines(text) {
		src = append(src, strings.TrimRight(line, " \t\n")+"\n"...)
	}
	return im.parseHCL(src)
}

func (im *importer) parseJSON(text string) *yaml.Node {
	docs, problems := document.Parse(text, document.Options{MaxValues: maxTokens})
	for _, p := range problems {
		im.errorf(p.Line, p.Path, "%s", p.Message)
	}
	switch {
	case len(problems) > 0:
		return nil
	case len(docs) != 1 || docs[0].Kind != yaml.MappingNode:
		im.errorf(0, "", "this is not a JSON object of variables; give the module's terraform.tfvars.json")
		return nil
	}
	return docs[0]
}

// hasTooManyTokens lexes ever more of src, since the lexer cannot be stopped and spends 100 bytes on a token of one.
func hasTooManyTokens(src []byte) bool {
	for end := 0; end < len(src); {
		end = min(end+maxTokens+maxTokens/4, len(src))
		// The parser repeats whatever the lexer has to report.
		tokens, _ := hclsyntax.LexConfig(src[:end], "", hcl.InitialPos)
		for i, token := range tokens {
			// A comment that is cut off reads as symbols, so the next round takes all of it.
			if start := token.Range.Start.Byte; token.Type == hclsyntax.TokenSlash && bytes.HasPrefix(src[start:], []byte("/*")) {
				if length := bytes.Index(src[start+2:], []byte("*/")); length >= 0 {
					tokens, end = tokens[:i], start+2+length
				}
				break
			}
		}
		if len(tokens) > maxTokens {
			return true
		}
	}
	return false
}

func (im *importer) parseHCL(src []byte) *yaml.Node {
	if hasTooManyTokens(src) {
		im.errorf(0, "", "the file has more than %d words and symbols; check that it is the right file", maxTokens)
		return nil
	}
	file, diagnostics := hclsyntax.ParseConfig(src, im.filename, hcl.InitialPos)
	for _, d := range diagnostics {
		line := 0
		if d.Subject != nil {
			line = d.Subject.Start.Line
		}
		// The detail is left out because it may quote the file, which often holds cloud credentials.
		im.errorf(line, "", "not valid in a Terraform variables file (%s); write each variable once, as name = value", strings.ToLower(d.Summary))
	}
	body, ok := file.Body.(*hclsyntax.Body)
	if !ok || diagnostics.HasErrors() {
		return nil
	}
	if len(body.Blocks) > 0 {
		im.errorf(body.Blocks[0].TypeRange.Start.Line, "",
			`a variables file has no blocks; write "name = {" for a map, or copy a module's arguments into a file of their own`)
		return nil
	}
	variables := document.Mapping()
	for _, attr := range slices.SortedFunc(maps.Values(body.Attributes), func(a, b *hclsyntax.Attribute) int {
		return cmp.Compare(a.SrcRange.Start.Byte, b.SrcRange.Start.Byte)
	}) {
		value := literal(attr.Expr)
		if value == nil {
			im.errorf(attr.SrcRange.Start.Line, attr.Name, "is not a literal value; quote text, and write out references, functions and arithmetic")
			continue
		}
		variables.Content = append(variables.Content, document.String(attr.Name), value)
	}
	if len(im.errs) > 0 {
		return nil
	}
	return variables
}

// literal returns nil for an expression that would have to be evaluated, which can take any amount of time.
func literal(expr hclsyntax.Expression) *yaml.Node {
	var n *yaml.Node
	switch expr := expr.(type) {
	case *hclsyntax.LiteralValueExpr:
		n = scalar(expr.Val)
	case *hclsyntax.ParenthesesExpr:
		n = literal(expr.Expression)
	case *hclsyntax.TemplateWrapExpr:
		n = literal(expr.Wrapped)
	case *hclsyntax.UnaryOpExpr:
		if n = literal(expr.Val); n == nil || n.Tag != document.FloatTag || expr.Op != hclsyntax.OpNegate {
			return nil
		}
		n.Value = "-" + n.Value
	case *hclsyntax.ObjectConsKeyExpr:
		if name := hcl.ExprAsKeyword(expr.Wrapped); name != "" && !expr.ForceNonLiteral {
			n = document.String(name)
		} else {
			n = literal(expr.Wrapped)
		}
	case *hclsyntax.TemplateExpr:
		n = joined(literals(expr.Parts))
	case *hclsyntax.TupleConsExpr:
		n = literals(expr.Exprs)
	case *hclsyntax.ObjectConsExpr:
		n = document.Mapping()
		for _, item := range expr.Items {
			key, value := literal(item.KeyExpr), literal(item.ValueExpr)
			if key == nil || value == nil {
				return nil
			}
			document.Put(n, key.Value, value)
		}
	}
	if n != nil {
		n.Line = expr.Range().Start.Line
	}
	return n
}

func literals(exprs []hclsyntax.Expression) *yaml.Node {
	list := document.List()
	for _, expr := range exprs {
		item := literal(expr)
		if item == nil {
			return nil
		}
		list.Content = append(list.Content, item)
	}
	return list
}

func joined(parts *yaml.Node) *yaml.Node {
	if parts == nil {
		return nil
	}
	var text strings.Builder
	for _, part := range parts.Content {
		if part.Kind != yaml.ScalarNode {
			return nil
		}
		text.WriteString(part.Value)
	}
	return document.String(text.String())
}

func scalar(value cty.Value) *yaml.Node {
	switch {
	case !value.IsKnown():
		return nil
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
