package document

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

var (
	// plainText starts so that no YAML version reads it as a number, a date or syntax.
	plainText = regexp.MustCompile(`^(?:[A-Za-z/]|--[A-Za-z])(?:[\w./=:,+@-]*[\w./=+-])?$`)
	// plainQuantity is a duration, size, percentage or IPv4 range, none of which is a YAML number.
	plainQuantity = regexp.MustCompile(`^(?:(?:\d+[hms])+|\d+(?:%|[KMGT]i)|\d+\.\d+\.\d+\.\d+/\d+)$`)
)

// Write returns a mapping as block YAML that every YAML version reads alike. The library's encoder
// is not used, because one trailing space makes it fold a whole manifest into a quoted line.
func Write(mapping *yaml.Node) []byte {
	var b bytes.Buffer
	writeBlock(&b, mapping, "", "")
	return b.Bytes()
}

// writeBlock writes the entries of a mapping or list. The first starts with lead, the rest with indent.
func writeBlock(b *bytes.Buffer, n *yaml.Node, lead, indent string) {
	for key, value := range Pairs(n) {
		b.WriteString(lead + Quote(key.Value) + ":")
		writeValue(b, value, indent+"  ")
		lead = indent
	}
	if n.Kind != yaml.SequenceNode {
		return
	}
	for _, item := range n.Content {
		if len(item.Content) > 0 {
			writeBlock(b, item, lead+"- ", indent+"  ")
		} else {
			b.WriteString(lead + "-")
			writeValue(b, item, indent+"  ")
		}
		lead = indent
	}
}

func writeValue(b *bytes.Buffer, n *yaml.Node, indent string) {
	switch {
	case len(n.Content) > 0:
		b.WriteByte('\n')
		writeBlock(b, n, indent, indent)
	case fitsLiteral(n.Value):
		writeLiteral(b, n.Value, indent)
	default:
		b.WriteString(" " + Inline(n) + "\n")
	}
}

func fitsLiteral(s string) bool {
	return strings.Contains(s, "\n") && strings.TrimSpace(s) != "" &&
		!strings.ContainsFunc(s, func(r rune) bool {
			return (!printable(r) || unicode.Is(unicode.Bidi_Control, r)) && r != '\n' && r != '\t'
		})
}

// printable reports whether YAML takes r as an ordinary character: no control, and no line break.
func printable(r rune) bool {
	switch r {
	case '\u2028', '\u2029', '\ufeff', '\ufffe', '\uffff':
		return false
	}
	return r >= ' ' && r <= '~' || r >= 0xa0
}

func writeLiteral(b *bytes.Buffer, s, indent string) {
	b.WriteString(" |")
	if strings.IndexByte(" \t\n", s[0]) >= 0 {
		b.WriteByte('2') // The first line cannot show the indentation.
	}
	switch {
	case strings.HasSuffix(s, "\n\n"):
		b.WriteByte('+')
	case !strings.HasSuffix(s, "\n"):
		b.WriteByte('-')
		s += "\n"
	}
	b.WriteByte('\n')
	for line := range strings.Lines(s) {
		if line != "\n" {
			b.WriteString(indent)
		}
		b.WriteString(line)
	}
}

// Inline returns n as YAML on one line.
func Inline(n *yaml.Node) string {
	var parts []string
	switch {
	case n.Kind == yaml.MappingNode:
		for key, value := range Pairs(n) {
			parts = append(parts, inFlow(key)+": "+inFlow(value))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			parts = append(parts, inFlow(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case n.Tag == StringTag:
		return Quote(n.Value)
	}
	return n.Value
}

func inFlow(n *yaml.Node) string {
	if n.Tag == StringTag && strings.ContainsAny(n.Value, ",:") {
		return strconv.Quote(n.Value)
	}
	return Inline(n)
}

// Quote returns s as a YAML scalar, in quotes if any reader could take it for something else.
func Quote(s string) string {
	_, isBool := Bool(s)
	if !isBool && !strings.EqualFold(s, "null") && (plainText.MatchString(s) || plainQuantity.MatchString(s)) {
		return s
	}
	return strconv.Quote(s) // YAML has all of Go's escapes.
}

// Bool reads the spellings of a boolean that YAML 1.1 has, in any case.
func Bool(s string) (value, ok bool) {
	if len(s) > len("false") {
		return false, false
	}
	switch strings.ToLower(s) {
	case "true", "yes", "y", "on":
		return true, true
	case "false", "no", "n", "off":
		return false, true
	}
	return false, false
}
