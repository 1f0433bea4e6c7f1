package document

import (
	"encoding/json"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// oddSeparator matches what parts documents for kubectl and not for YAML: a comment or a no-break
// space right after the dashes, and the byte order mark of a file that was appended.
var oddSeparator = regexp.MustCompile(`(?m)^---(?:#.*|[ \t]*\x{a0}[ \t\x{a0}]*(?:#.*)?)$|^---[ \t]*(\n)\x{feff}`)

// loosen reports whether what only kubectl takes is admitted, and notes that it was met.
func (o Options) loosen() bool {
	if o.Loose != nil {
		*o.Loose = true
	}
	return o.Loose != nil
}

// parseLoosely reads any JSON objects that text starts with, and the rest as YAML.
func parseLoosely(text string, opts Options, visit func(doc *yaml.Node) bool) *Problem {
	decoder := json.NewDecoder(strings.NewReader(text))
	offset, above, more := 0, 0, true
	for more && strings.HasPrefix(strings.TrimLeft(text[offset:], " \t\n"), "{") && decoder.Decode(&struct{}{}) == nil {
		opts.loosen()
		object := text[offset:decoder.InputOffset()]
		if problem := parseJSON(object, opts, func(doc *yaml.Node) bool {
			moveDown(doc, above)
			more = visit(doc)
			return more
		}); problem != nil {
			problem.Line += above
			return problem
		}
		offset, above = offset+len(object), above+strings.Count(object, "\n")
	}
	if !more {
		return nil
	}
	if offset > 0 {
		text = strings.Repeat("\n", above) + strings.TrimLeft(text[offset:], " \t")
	}
	// The plain searches spare most texts the slow one.
	if (strings.Contains(text, "---#") || strings.ContainsAny(text, "\u00a0"+byteOrderMark)) && oddSeparator.MatchString(text) {
		opts.loosen()
		text = oddSeparator.ReplaceAllString(text, "---$1")
	}
	return parseYAML(text, opts, visit)
}

func moveDown(n *yaml.Node, lines int) {
	n.Line += lines
	for _, child := range n.Content {
		moveDown(child, lines)
	}
}

// holdsTwoObjects reports whether a document looks like two that lost their separator. kubectl would drop the first in silence.
func holdsTwoObjects(doc *yaml.Node) bool {
	kinds, metadata, kind := 0, 0, ""
	for key, value := range Pairs(doc) {
		switch key.Value {
		case "metadata":
			metadata++
		case "kind":
			if kinds++; kinds > 1 && value.Value != kind {
				return true
			}
			kind = value.Value
		}
	}
	return kinds > 1 && metadata > 1
}
