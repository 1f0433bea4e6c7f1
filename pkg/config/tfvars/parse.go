package tfvars

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// The HCL parser recurses without a limit, and a token is the least that takes it a level deeper.
const (
	maxSize   = 1 << 20
	maxTokens = 20_000
)

// parse returns either the values of a variables file, as one mapping, or the blocks of a .tf file. After an error it returns neither.
func (a *arguments) parse(data []byte) (*yaml.Node, hclsyntax.Blocks) {
	if len(data) > maxSize {
		a.errorf(0, "", "the file is larger than %d MiB; check that it is the right file", maxSize>>20)
		return nil, nil
	}
	text, problem := document.Text(data)
	if problem != nil {
		a.errorf(problem.Line, "", "%s", problem.Message)
		return nil, nil
	}
	if strings.HasSuffix(a.filename, ".json") || strings.HasPrefix(strings.TrimSpace(text), "{") {
		return a.parseJSON(text), nil
	}
	// A heredoc's markers need a line break straight after them, also at the end of the file.
	var src []byte
	for line := range strings.Lines(text) {
		src = append(src, strings.TrimRight(line, " \t\n")+"\n"...)
	}
	return a.parseHCL(src)
}

func (a *arguments) parseJSON(text string) *yaml.Node {
	docs, problems := document.Parse(text, document.Options{MaxValues: maxTokens})
	for _, p := range problems {
		a.errorf(p.Line, p.Path, "%s", p.Message)
	}
	switch {
	case len(problems) > 0:
	case len(docs) != 1 || docs[0].Kind != yaml.MappingNode:
		a.errorf(0, "", "this is not a JSON object of variables; give the module's terraform.tfvars.json")
	case document.Get(docs[0], "lineage") != nil && document.Get(docs[0], "serial") != nil:
		a.errorf(0, "", "this is Terraform's state; give the .tf file, or take over the running cluster with `controlplane-d adopt`")
	case document.Get(docs[0], "module") != nil && document.Get(docs[0], "cluster_name") == nil:
		a.errorf(0, "", "modules in Terraform's JSON syntax are not read; copy the module's arguments into a JSON file of their own")
	default:
		return docs[0]
	}
	return nil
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

func (a *arguments) parseHCL(src []byte) (*yaml.Node, hclsyntax.Blocks) {
	if hasTooManyTokens(src) {
		a.errorf(0, "", "the file has more than %d words and symbols; check that it is the right file", maxTokens)
		return nil, nil
	}
	file, diagnostics := hclsyntax.ParseConfig(src, a.filename, hcl.InitialPos)
	body, ok := file.Body.(*hclsyntax.Body)
	if !ok || diagnostics.HasErrors() {
		a.explain(string(src), diagnostics)
		return nil, nil
	}
	switch attributes := inOrder(body.Attributes); {
	case len(body.Blocks) == 0:
		values := document.Mapping()
		for _, attr := range attributes {
			values.Content = append(values.Content, document.String(attr.Name), new(scope).evaluate(attr.Expr))
		}
		return values, nil
	case len(attributes) == 0:
		return nil, body.Blocks
	case len(body.Blocks[0].Labels) == 0 && !strings.HasSuffix(a.filename, ".tf"):
		a.errorf(body.Blocks[0].TypeRange.Start.Line, "", `a variables file has no blocks; write "name = {" for a map`)
	default:
		a.errorf(attributes[0].SrcRange.Start.Line, attributes[0].Name, "is outside every block; move it into one, or to a .tfvars file")
	}
	return nil, nil
}

// explain reports why a file does not parse. What was pasted with the text hides the errors that follow from it.
func (a *arguments) explain(text string, diagnostics hcl.Diagnostics) {
	lines := strings.Split("\n"+text, "\n")
	lineOf := func(d *hcl.Diagnostic) int {
		if d.Subject == nil {
			return 0
		}
		return min(d.Subject.Start.Line, len(lines)-1)
	}
	slices.SortStableFunc(diagnostics, func(x, y *hcl.Diagnostic) int { return cmp.Compare(lineOf(x), lineOf(y)) })
	for _, d := range slices.CompactFunc(slices.Clone(diagnostics), func(x, y *hcl.Diagnostic) bool { return lineOf(x) == lineOf(y) }) {
		if message := pasted(lines[lineOf(d)]); message != "" {
			a.errorf(lineOf(d), "", "%s", message)
			return
		}
	}
	kind, fix := "a Terraform variables file", "write each variable once, as name = value"
	if strings.HasSuffix(a.filename, ".tf") || strings.Contains(text, `module "`) {
		kind, fix = "a Terraform file", "check its quotes and braces, or run `terraform validate`"
	}
	for _, d := range diagnostics {
		// The detail is left out because it may quote the file, which often holds cloud credentials.
		a.errorf(lineOf(d), "", "not valid in %s (%s); %s", kind, strings.ToLower(d.Summary), fix)
	}
}

func pasted(line string) string {
	switch {
	case strings.HasPrefix(strings.TrimSpace(line), "```"):
		return document.Fence
	case strings.ContainsAny(line, "\u00a0\u202f"):
		return document.NoBreakSpace
	case strings.Contains(line, "\ufeff"):
		return document.StrayMark
	case strings.ContainsAny(line, "\u200b\u2060"):
		return "this line holds an invisible character; retype it"
	case strings.ContainsAny(line, "\u2018\u2019\u201c\u201d\u201e"):
		return `this line holds a curly quote; replace it with a straight one (")`
	}
	return ""
}

func inOrder(attributes hclsyntax.Attributes) []*hclsyntax.Attribute {
	return slices.SortedFunc(maps.Values(attributes), func(a, b *hclsyntax.Attribute) int {
		return cmp.Compare(a.SrcRange.Start.Byte, b.SrcRange.Start.Byte)
	})
}
