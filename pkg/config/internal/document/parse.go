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
}

var (
	// The YAML library refuses a 1.2 directive, although it reads such documents.
	versionDirective = regexp.MustCompile(`\A((?:[ \t]*(?:#.*)?\n)*)%YAML 1\.2`)
	syntaxError      = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor    = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	blockHeader      = regexp.MustCompile(`[:-] +(?:&\S+ +)?[|>][-+0-9]{0,2}\s*(?:#.*)?\n?$`)
)

// Parse returns the documents of text that are not empty, with aliases and merge keys resolved.
// If text cannot be read at all, it returns one problem and no documents.
func Parse(text string, opts Options) ([]*yaml.Node, []Problem) {
	var docs []*yaml.Node
	var fatal *Problem
	if IsJSON(text) {
		docs, fatal = parseJSON(text, opts.MaxValues)
	} else {
		docs, fatal = parseYAML(text, opts.MaxValues)
	}
	r := resolver{opts: opts, fatal: fatal}
	var resolved []*yaml.Node
	for _, doc := range docs {
		if doc = r.resolve(doc, 0); !IsNull(doc) {
			resolved = append(resolved, doc)
		}
	}
	if r.fatal != nil {
		return nil, []Problem{*r.fatal}
	}
	return resolved, r.problems
}

func parseYAML(text string, maxValues int) ([]*yaml.Node, *Problem) {
	// The estimate also counts commas in quoted text, so it gets a wide margin.
	if estimateValues(text) > maxValues+1_000_000 {
		return nil, tooManyValues(0, maxValues)
	}
	decoder := yaml.NewDecoder(strings.NewReader(asVersion11(text)))
	var docs []*yaml.Node
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return docs, nil
		case err != nil:
			return nil, explain(text, err)
		}
		docs = append(docs, doc.Content...)
	}
}

// estimateValues counts the separators outside block scalars. The parser cannot be stopped part
// way, and would spend gigabytes on a large file of tiny values.
func estimateValues(text string) int {
	count, blockIndent := 0, -1
	for line := range strings.Lines(text) {
		rest := strings.TrimLeft(line, " ")
		indent := len(line) - len(rest)
		if rest == "\n" || blockIndent >= 0 && indent > blockIndent {
			continue
		}
		blockIndent = -1
		if tail := rest[max(0, len(rest)-200):]; strings.ContainsAny(tail, "|>") && blockHeader.MatchString(tail) {
			blockIndent = indent
		}
		count += 1 + strings.Count(rest, ",")
	}
	return count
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
	case says("exceeded max depth"):
		return tooDeep(line)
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
			return problemf(number, "this line is a Markdown fence; remove it")
		case strings.HasPrefix(strings.TrimSpace(line), "//"):
			return problemf(number, "neither YAML nor JSON has // comments; remove it, or start it with #")
		case strings.Contains(line, "\u00a0"):
			return problemf(number, "this line holds a no-break space; replace it with an ordinary one")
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
