package document

import (
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Options say how much Parse puts up with.
type Options struct {
	// MaxValues bounds the keys and values of all documents together.
	MaxValues int
	// AllowRepeats accepts a key that is given twice with the same text, as Helm charts often do.
	AllowRepeats bool
	// Objects says that each document must be a Kubernetes object, so that a large one which plainly is not can be refused unread.
	Objects bool
	// Sparse refuses a document with so many values for its size that reading it would take far more memory than it has bytes.
	Sparse bool
	// Expanded, if it is not nil, gains the least number of bytes that the aliases take when they are written out.
	Expanded *int
	// Loose, if it is not nil, admits what kubectl takes although YAML does not, and is set if the text may have any of that.
	Loose *bool
}

var (
	// The YAML library refuses a 1.2 directive, although it reads such documents.
	versionDirective = regexp.MustCompile(`\A((?:[ \t]*(?:#.*)?\n)*)%YAML 1\.2`)
	syntaxError      = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor    = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	standInEscape    = regexp.MustCompile(`\\(?:u|U0000)(?i:fdd0)`)
)

// The library takes a byte order mark within a text for an order to skip the first character of some
// later lines, so it gets a code point in its place that Unicode sets aside for such uses.
const byteOrderMark, standIn = "\ufeff", "\ufdd0"

// Parse returns the documents of text that are not empty, with aliases and merge keys resolved. An alias
// shares the nodes of its anchor. If text cannot be read at all, it returns one problem and no documents.
func Parse(text string, opts Options) ([]*yaml.Node, []Problem) {
	var docs []*yaml.Node
	r := resolver{opts: opts}
	problems := r.each(text, func(doc *yaml.Node) bool {
		docs = append(docs, doc)
		return true
	})
	if r.fatal != nil {
		return nil, problems
	}
	return docs, problems
}

// Each is Parse for a text of many documents, of which it holds one at a time. It stops when visit returns false.
func Each(text string, opts Options, visit func(doc *yaml.Node) bool) []Problem {
	return (&resolver{opts: opts}).each(text, visit)
}

func (r *resolver) each(text string, visit func(doc *yaml.Node) bool) []Problem {
	parse := parseYAML
	if IsJSON(text) {
		parse = parseJSON
	} else if r.opts.Loose != nil {
		parse = parseLoosely
	}
	if fatal := parse(text, r.opts, func(doc *yaml.Node) bool {
		doc = r.resolve(doc, 0)
		return r.fatal == nil && (IsNull(doc) || visit(doc))
	}); fatal != nil {
		r.fatal = fatal
	}
	if r.opts.Expanded != nil {
		*r.opts.Expanded += r.aliasBytes + 2*r.aliasValues
	}
	if r.fatal != nil {
		return []Problem{*r.fatal}
	}
	return r.problems
}

func parseYAML(text string, opts Options, visit func(doc *yaml.Node) bool) *Problem {
	thin, problem := (&meter{opts: opts}).measureYAML(text)
	if problem != nil {
		return problem
	}
	mark := strings.Index(text, byteOrderMark)
	if mark >= 0 && (strings.Contains(text, standIn) || standInEscape.MatchString(text)) {
		return problemf(lineAt(text, mark), StrayMark)
	}
	decoder := yaml.NewDecoder(strings.NewReader(asVersion11(strings.ReplaceAll(thin, byteOrderMark, standIn))))
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return explain(text, err)
		case mark >= 0:
			restoreMarks(&doc)
		}
		if !visit(doc.Content[0]) {
			return nil
		}
	}
}

func restoreMarks(n *yaml.Node) {
	n.Value = strings.ReplaceAll(n.Value, standIn, byteOrderMark)
	for _, child := range n.Content {
		restoreMarks(child)
	}
}

// explain turns the parser's error into a cause and a fix.
func explain(text string, err error) *Problem {
	line, message := 1, err.Error()
	if m := syntaxError.FindStringSubmatch(message); m != nil {
		message = m[2]
		if n, err := strconv.Atoi(m[1]); err == nil {
			line = n
		}
	}
	says := func(s string) bool { return strings.Contains(message, s) }
	if m := unknownAnchor.FindStringSubmatch(message); m != nil {
		return problemf(lineAt(text, max(0, strings.Index(text, "*"+m[1]))),
			"a value that starts with * is an alias, and no anchor above has its name; define the anchor or quote the value")
	}
	if tab := tabIndentedLine(text, line); tab > 0 && (says("tab character") || tab == line) {
		return problemf(tab, "this line is indented with a tab, which YAML forbids; indent with spaces")
	}
	if p := pastedText(text, line); p != nil {
		return p
	}
	switch {
	case says("control characters"):
		at := strings.IndexFunc(text, func(r rune) bool { return !printable(r) && r != '\t' && r != '\n' })
		return problemf(lineAt(text, max(0, at)), "this line holds a control character; remove it")
	case says("mapping values are not allowed"):
		return problemf(line, `a ": " is out of place; check the indentation of this line and the one above, and quote a value that holds ": "`)
	case says("cannot start any token"):
		return problemf(line, "a value cannot start with a tab, @, %% or `; quote it")
	case says("unexpected end of stream"), says("unexpected document indicator"):
		return problemf(line, "a quote is never closed; close it, or check that the file is complete")
	}
	return problemf(line, "not valid YAML or JSON (%s); check the indentation, quotes and brackets from this line on", message)
}

// What to say of the things that pasting leaves in a file of any syntax.
const (
	Fence        = "this line is a Markdown fence; remove it"
	NoBreakSpace = "this line holds a no-break space; replace it with an ordinary one"
	StrayMark    = "this line holds a byte order mark, which is invisible; remove it"
)

// pastedText looks for what copying from a web page or a chat leaves behind. The parser notices
// such a thing up to two lines late.
func pastedText(text string, near int) *Problem {
	number := 0
	for line := range strings.Lines(text) {
		switch number++; {
		case number < near-2:
		case number > near:
			return nil
		case strings.HasPrefix(line, "```"):
			return problemf(number, Fence)
		case strings.HasPrefix(strings.TrimSpace(line), "//"):
			return problemf(number, "neither YAML nor JSON has // comments; remove it, or start it with #")
		case strings.Contains(line, "\u00a0"):
			return problemf(number, NoBreakSpace)
		}
	}
	return nil
}

// tabIndentedLine returns the first line at or after from that has a tab in its indentation, or 0.
func tabIndentedLine(text string, from int) int {
	number := 0
	for line := range strings.Lines(text) {
		if number++; number >= from && strings.HasPrefix(strings.TrimLeft(line, " -"), "\t") {
			return number
		}
	}
	return 0
}

// AsYAML returns text in a form that can be one part of a longer YAML stream. That is text itself,
// but for what Parse accepts only of a whole input: JSON, and a 1.2 directive.
func AsYAML(text string) string {
	if IsJSON(text) {
		docs, problems := Parse(text, Options{MaxValues: len(text), AllowRepeats: true})
		if len(problems) == 0 && len(docs[0].Content) > 0 {
			return string(Write(docs[0]))
		}
	}
	return strings.TrimSuffix(asVersion11(text), "\n") + "\n"
}

func asVersion11(text string) string {
	if m := versionDirective.FindStringIndex(text); m != nil {
		return text[:m[1]-1] + "1" + text[m[1]:]
	}
	return text
}
