package document

import (
	"encoding/json"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// IsJSON reports whether text is one JSON object or array.
func IsJSON(text string) bool {
	text = strings.TrimLeft(text, " \t\n")
	return (strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")) && json.Valid([]byte(text))
}

// parseJSON exists because the YAML parser refuses some JSON, such as surrogate pairs and "\/".
func parseJSON(text string, opts Options, visit func(doc *yaml.Node) bool) *Problem {
	if problem := (&meter{opts: opts}).measureJSON(text); problem != nil {
		return problem
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	top := List()
	open := []*yaml.Node{top}
	line, lineStart, offset := 1, 0, 0
	for len(open) > 1 || len(top.Content) == 0 {
		for offset = int(decoder.InputOffset()); strings.IndexByte(" \t\r\n,:", text[offset]) >= 0; offset++ {
			if text[offset] == '\n' {
				line, lineStart = line+1, offset+1
			}
		}
		token, err := decoder.Token()
		if err != nil {
			return problemf(line, "not valid JSON; check the quotes and brackets on this line")
		}
		n := jsonNode(token)
		if n == nil {
			open = open[:len(open)-1]
			continue
		}
		n.Line, n.Column = line, offset-lineStart+1
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, n)
		if n.Kind != yaml.ScalarNode {
			open = append(open, n)
		}
	}
	visit(top.Content[0])
	return nil
}

// jsonNode returns the node that a token starts, or nil for a closing bracket.
func jsonNode(token json.Token) *yaml.Node {
	switch token := token.(type) {
	case json.Delim:
		switch token {
		case '{':
			return Mapping()
		case '[':
			return List()
		}
		return nil
	case string:
		return String(token)
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: BoolTag, Value: strconv.FormatBool(token)}
	case json.Number:
		if _, err := token.Int64(); err != nil {
			return &yaml.Node{Kind: yaml.ScalarNode, Tag: FloatTag, Value: token.String()}
		}
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: IntTag, Value: token.String()}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: NullTag, Value: "null"}
}
