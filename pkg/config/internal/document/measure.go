package document

import (
	"strings"
)

const (
	// maxUnknownValues is the most that a document may have without a sign of the keys of an object.
	maxUnknownValues = 100_000
	// A new document may have freeValues, and one more for each bytesPerValue of its text. Reading it then takes
	// 17 times its size and 25 MiB, at most. The largest CRDs have 50,000 values, at 15 bytes or more each.
	freeValues    = 150_000
	bytesPerValue = 10
	// maxKeptComments is how many comments the library gets before they are thinned out. It keeps 168 bytes for each.
	maxKeptComments = 5000
	// The library compares each directive with all before it, and copies a %TAG's prefix into every tag.
	// No prefix of a tag that we know is as long as longDirective.
	maxDirectives   = 1000
	longDirective   = 128
	maxTagExpansion = 1 << 20
)

// meter holds a text to the limits before it is parsed. A parser cannot be stopped part way, and
// spends 160 bytes on a value that takes two in the text.
type meter struct {
	opts   Options
	values int
	// Of the document in hand: where it starts, the values before it, and the keys of an object that it may have.
	start  mark
	before int
	header header
}

// header is a set of the keys that every object has. A List needs only a kind and items.
type header uint8

const (
	hasAPIVersion header = 1 << iota
	hasKind
	hasMetadata
	wholeHeader = hasAPIVersion | hasKind | hasMetadata
)

func (m *meter) startDocument(at mark) *Problem {
	problem := m.endDocument(at.offset)
	m.start, m.before, m.header = at, m.values, 0
	m.values++
	return problem
}

func (m *meter) endDocument(offset int) *Problem {
	switch values, size := m.values-m.before, offset-m.start.offset; {
	case m.opts.Objects && m.header != wholeHeader && values > maxUnknownValues:
		return problemf(m.start.line,
			"this is not a Kubernetes object, since it lacks apiVersion, kind or metadata; check that it is the right file")
	case m.opts.Sparse && values > freeValues+size/bytesPerValue:
		return problemf(m.start.line, "this document packs %d keys and values into %d KiB, far more than any Kubernetes object; "+
			`if it is a list of objects, put "---" between them, and otherwise put its data in a string`, values, size>>10)
	}
	return nil
}

// noteKey takes a key at the top of a document, as it is written. An escape, an alias or a merge could stand for any.
func (m *meter) noteKey(key string) {
	switch {
	case strings.ContainsAny(key, `\*<!&`):
		m.header = wholeHeader
	case strings.Contains(key, "apiVersion"):
		m.header |= hasAPIVersion
	case strings.Contains(key, "kind"):
		m.header |= hasKind
	case strings.Contains(key, "metadata"):
		m.header |= hasMetadata
	case strings.Contains(key, "items"):
		m.header |= hasAPIVersion | hasMetadata
	}
}

// check takes the number of collections that are open.
func (m *meter) check(line, depth int) *Problem {
	switch {
	case depth > maxDepth+1:
		return tooDeep(line)
	case m.values > m.opts.MaxValues:
		return tooManyValues(line, m.opts.MaxValues)
	}
	return nil
}

// Count returns the number of keys and values in text, or one more than limit if it has more. Aliases count as one.
func Count(text string, limit int) int {
	m := meter{opts: Options{MaxValues: limit}}
	if IsJSON(text) {
		m.measureJSON(text)
	} else {
		m.measureYAML(text)
	}
	return min(m.values, limit+1)
}

// measureJSON takes valid JSON.
func (m *meter) measureJSON(text string) *Problem {
	line, depth, last := 1, 0, ""
	m.start.line = 1
	for i := 0; i < len(text); i++ {
		switch start := i; text[i] {
		case '\n':
			line++
			continue
		case ' ', '\t', '\r', ',':
			continue
		case ':':
			if depth == 1 {
				m.noteKey(last)
			}
			continue
		case ']', '}':
			depth--
			continue
		case '[', '{':
			depth++
		case '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			last = text[start:i]
		default:
			i += strings.IndexAny(text[i:], " \t\r\n,]}") - 1
		}
		m.values++
		if problem := m.check(line, depth); problem != nil {
			return problem
		}
	}
	return m.endDocument(len(text))
}

// measureYAML returns the text that the library should get, which lacks comments only.
func (m *meter) measureYAML(text string) (string, *Problem) {
	s := &scanner{text: text, mark: mark{line: 1}, keyAllowed: true}
	comments := thinner{text: text}
	var directives, longest, tagExpansion int
	for inDocument := false; ; {
		s.toToken(comments.note)
		start, flows := s.mark, len(s.flows)
		kind, key := s.token()
		comments.noteToken(kind)
		var problem *Problem
		switch kind {
		case endToken:
			return comments.result(), m.endDocument(len(text))
		case directiveToken:
			if size := s.offset - start.offset; size > longDirective {
				longest = max(longest, size)
			}
			directives++
		case documentEndToken:
			inDocument = false
		case documentStartToken:
			problem, inDocument, directives = m.startDocument(start), true, 0
		default:
			if !inDocument {
				problem, inDocument = m.startDocument(start), true
			}
			m.count(s, flows, kind, key)
		}
		if kind == tagToken {
			tagExpansion += longest
		}
		if directives > maxDirectives || tagExpansion > maxTagExpansion {
			problem = problemf(start.line, "the %%TAG directives are too many or too long; remove them")
		}
		if problem == nil {
			problem = m.check(start.line, s.depth())
		}
		if problem != nil {
			return "", problem
		}
	}
}

// count adds the values that a token makes room for: one for an item, and two for a pair. flows
// is the number of brackets that were open before the token.
func (m *meter) count(s *scanner, flows int, kind tokenKind, key string) {
	if kind == closeToken {
		return
	}
	pair := kind == keyToken || key != ""
	if top := s.depth() == 1 && (flows == 0 || s.flows[0].mapping); top && kind == valueToken {
		m.noteKey(key)
	} else if top && kind == keyToken {
		// The key follows, and could be any, unless it begins a collection.
		if rest := strings.TrimLeft(s.text[s.offset:], " "); !strings.HasPrefix(rest, "? ") && !strings.HasPrefix(rest, "- ") {
			m.header = wholeHeader
		}
	}
	if flows == 0 {
		switch {
		case pair:
			m.values += 2
		// After "[?]" the library reads on as if the bracket were open.
		case kind == itemToken, kind == commaToken:
			m.values++
		}
		return
	}
	f := &s.flows[flows-1]
	switch {
	case kind == commaToken:
	case f.inEntry:
	case f.mapping:
		m.values += 2
	default:
		m.values++
	}
	if f.inEntry = kind != commaToken; pair && !f.mapping {
		m.values += 2
	}
}

// thinner drops comments from a text that has very many, and keeps its lines. The first comment
// after a token stays, since it may be what ends a scalar.
type thinner struct {
	text  string
	count int
	// previous is the end of the last comment since a token, or 0.
	previous int
	// outside is true between documents, where no comment is needed.
	outside bool
	out     strings.Builder
	copied  int
}

func (t *thinner) noteToken(kind tokenKind) {
	t.previous, t.outside = 0, kind == documentEndToken || kind == directiveToken
}

func (t *thinner) note(start, end int) {
	if t.previous > 0 {
		start = t.previous
	}
	needed := t.previous == 0 && !t.outside
	t.previous = end
	if t.count++; t.count <= maxKeptComments || needed {
		return
	}
	t.out.Grow(len(t.text) - t.copied)
	t.out.WriteString(t.text[t.copied:start])
	// What is left is line breaks, and control characters for the library to refuse.
	for _, r := range t.text[start:end] {
		if !printable(r) && r != '\t' && r != '\ufeff' {
			t.out.WriteRune(r)
		}
	}
	t.copied = end
}

func (t *thinner) result() string {
	if t.copied == 0 {
		return t.text
	}
	t.out.WriteString(t.text[t.copied:])
	return t.out.String()
}
