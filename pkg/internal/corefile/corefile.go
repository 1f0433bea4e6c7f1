// Package corefile splits a fragment of CoreDNS's configuration into its entries. It knows words, quotes,
// comments and braces, and leaves what the plugins take to CoreDNS.
package corefile

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Entry is a directive or a server block, with all that its braces hold.
type Entry struct {
	// Words are those before its first brace, without their quotes. There is at least one.
	Words []string
	// Text is the entry as it was written, without a line end.
	Text string
	// Line is where it starts, counted from 1.
	Line int
	// Block says that it has braces.
	Block bool
}

// IsServer tells a server block or a snippet from a directive, since no plugin's name has these characters.
func (e Entry) IsServer() bool { return strings.ContainsAny(e.Words[0], ".:(") }

// ForwardsAll reports whether the entry names the resolvers of the root zone.
func (e Entry) ForwardsAll() bool {
	return e.Words[0] == "forward" && len(e.Words) > 1 && e.Words[1] == "."
}

// ForwardsToHost reports whether CoreDNS, with a user's resolvers and extra text, still forwards to those of its host.
func ForwardsToHost(forward []string, extra string) bool {
	// Validation has refused a text that does not split.
	entries, _ := Split(extra)
	return len(forward) == 0 && !slices.ContainsFunc(entries, func(e Entry) bool {
		return e.ForwardsAll() && !slices.Contains(e.Words, "/etc/resolv.conf")
	})
}

// Split returns the entries of text. Its errors never quote it.
func Split(text string) ([]Entry, error) {
	var entries []Entry
	var start, depth int
	s := scanner{text: text, line: 1}
	for lastLine := 0; ; lastLine = s.line {
		w, ok, err := s.next()
		switch {
		case err != nil:
			return nil, err
		case !ok && depth > 0:
			return nil, fmt.Errorf(`the block that starts on line %d never ends; add a "}", with white space before it`,
				entries[len(entries)-1].Line)
		case !ok:
			return entries, nil
		case depth == 0 && w.text == "}":
			return nil, fmt.Errorf(`the "}" on line %d closes no block; remove it, or put a space before the "{" that it belongs to`, w.line)
		case depth == 0 && w.line > lastLine && w.text == "{":
			return nil, fmt.Errorf(`the "{" on line %d starts a line; put it at the end of the line that it belongs to`, w.line)
		case depth == 0 && w.line > lastLine:
			entries, start = append(entries, Entry{Line: w.line}), w.start
		}
		entry := &entries[len(entries)-1]
		entry.Text = text[start:s.at]
		switch {
		case w.text == "{":
			depth, entry.Block = depth+1, true
		case w.text == "}":
			depth--
		case !entry.Block:
			entry.Words = append(entry.Words, w.text)
		}
	}
}

type word struct {
	text        string
	start, line int
}

type scanner struct {
	text     string
	at, line int
}

// skip moves on to the first character for which stop is true, or to the end.
func (s *scanner) skip(stop func(rune) bool) {
	rest := s.text[s.at:]
	if i := strings.IndexFunc(rest, stop); i >= 0 {
		rest = rest[:i]
	}
	s.at, s.line = s.at+len(rest), s.line+strings.Count(rest, "\n")
}

// next returns false at the end of the text.
func (s *scanner) next() (word, bool, error) {
	for {
		if s.skip(func(r rune) bool { return !unicode.IsSpace(r) }); s.at == len(s.text) {
			return word{}, false, nil
		}
		if s.text[s.at] != '#' {
			break
		}
		s.skip(func(r rune) bool { return r == '\n' })
	}
	w := word{start: s.at, line: s.line}
	if s.text[s.at] != '"' {
		s.skip(func(r rune) bool { return unicode.IsSpace(r) || r == '#' })
		w.text = s.text[w.start:s.at]
		return w, true, nil
	}
	s.at++
	escaped := false
	s.skip(func(r rune) bool {
		ends := r == '"' && !escaped
		escaped = r == '\\' && !escaped
		return ends
	})
	if s.at == len(s.text) {
		return w, false, fmt.Errorf("the quote that opens on line %d never closes; close it", w.line)
	}
	w.text = s.text[w.start+1 : s.at]
	s.at++
	return w, true, nil
}
