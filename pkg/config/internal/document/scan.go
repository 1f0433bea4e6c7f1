package document

import (
	"strings"
	"unicode/utf8"
)

// scanner finds where the tokens of YAML begin and end, by the rules of the YAML library, and keeps
// none of them. Up to the first mistake that the library would stop at, the two agree.
type scanner struct {
	text string
	mark
	// indents holds the column of each open block collection, and flows each open bracket.
	indents []int
	flows   []flow
	// key is where a key may have begun outside brackets, and keyAllowed whether one may begin next.
	key        keyStart
	keyAllowed bool
}

// mark is a position. Only offset counts bytes; column counts characters from 0.
type mark struct{ offset, line, column int }

type keyStart struct {
	mark
	possible bool
}

type flow struct {
	mapping bool
	// inEntry is false after the bracket and after each comma.
	inEntry bool
	key     keyStart
}

type tokenKind int

const (
	// endToken is the end of the text, or a character that starts no token.
	endToken tokenKind = iota
	directiveToken
	documentStartToken
	documentEndToken
	// itemToken is a "-", keyToken a "?", and valueToken a ":".
	itemToken
	keyToken
	valueToken
	commaToken
	closeToken
	tagToken
	// otherToken is a scalar, an anchor, an alias or an opening bracket.
	otherToken
)

// maxKeySpan is how many characters may lie between the start of a key and its colon.
const maxKeySpan = 1024

// at returns the byte that lies ahead by so many, or 0 past the end.
func (s *scanner) at(ahead int) byte {
	if i := s.offset + ahead; i < len(s.text) {
		return s.text[i]
	}
	return 0
}

// breakAt returns the length of a line break that lies ahead, or 0.
func (s *scanner) breakAt(ahead int) int {
	switch c := s.at(ahead); {
	case c == '\n', c == '\r':
		return 1
	case c == 0xc2 && s.at(ahead+1) == 0x85:
		return 2
	case c == 0xe2 && s.at(ahead+1) == 0x80 && s.at(ahead+2)&^1 == 0xa8:
		return 3
	}
	return 0
}

func (s *scanner) spaceOrEndAt(ahead int) bool {
	c := s.at(ahead)
	return c == ' ' || c == '\t' || c == 0 || s.breakAt(ahead) > 0
}

// advance passes one character.
func (s *scanner) advance() {
	switch c := s.at(0); {
	case c >= ' ' && c < utf8.RuneSelf:
		s.offset++
		s.column++
	case s.breakAt(0) > 0:
		s.mark = mark{s.offset + s.breakAt(0), s.line + 1, 0}
	default:
		_, size := utf8.DecodeRuneInString(s.text[s.offset:])
		s.offset += size
		s.column++
	}
}

func (s *scanner) toLineEnd() {
	for s.at(0) != 0 && s.breakAt(0) == 0 {
		s.advance()
	}
}

func (s *scanner) atMarker(marker string) bool {
	return s.column == 0 && strings.HasPrefix(s.text[s.offset:], marker) && s.spaceOrEndAt(len(marker))
}

// indent returns the column of the innermost block collection, or -1.
func (s *scanner) indent() int {
	if len(s.indents) == 0 {
		return -1
	}
	return s.indents[len(s.indents)-1]
}

func (s *scanner) depth() int { return len(s.indents) + len(s.flows) }

func (s *scanner) openBlock(column int) {
	if len(s.flows) == 0 && s.indent() < column {
		s.indents = append(s.indents, column)
	}
}

func (s *scanner) closeBlocks(column int) {
	for len(s.flows) == 0 && s.indent() > column {
		s.indents = s.indents[:len(s.indents)-1]
	}
}

func (s *scanner) currentKey() *keyStart {
	if len(s.flows) > 0 {
		return &s.flows[len(s.flows)-1].key
	}
	return &s.key
}

// toToken passes white space and comments, and calls comment with the offsets of each.
func (s *scanner) toToken(comment func(start, end int)) {
	for {
		switch c := s.at(0); {
		case c == '#':
			start := s.offset
			s.toLineEnd()
			comment(start, s.offset)
		case c == ' ', c == '\t':
			s.advance()
		case s.breakAt(0) > 0:
			s.advance()
			s.keyAllowed = s.keyAllowed || len(s.flows) == 0
		default:
			return
		}
	}
}

// token passes the token in hand. For a colon, it also returns the text of the key before it on the line, if there is one.
func (s *scanner) token() (kind tokenKind, key string) {
	s.closeBlocks(s.column)
	c, inFlow := s.at(0), len(s.flows) > 0
	// pass takes a token of one character that cannot be part of a key.
	pass := func(keyAllowed bool) {
		s.currentKey().possible, s.keyAllowed = false, keyAllowed
		s.advance()
	}
	switch {
	case c == '%' && s.column == 0:
		s.closeBlocks(-1)
		pass(false)
		s.toLineEnd()
		return directiveToken, ""
	case s.atMarker("---"), s.atMarker("..."):
		s.closeBlocks(-1)
		for range 3 {
			pass(false)
		}
		if c == '-' {
			return documentStartToken, ""
		}
		return documentEndToken, ""
	case c == ']', c == '}':
		pass(false)
		s.flows = s.flows[:max(0, len(s.flows)-1)]
		return closeToken, ""
	case c == ',':
		pass(true)
		return commaToken, ""
	case c == '-' && s.spaceOrEndAt(1):
		s.openBlock(s.column)
		pass(true)
		return itemToken, ""
	case c == '?' && (inFlow || s.spaceOrEndAt(1)):
		s.openBlock(s.column)
		pass(!inFlow)
		return keyToken, ""
	case c == ':' && (inFlow || s.spaceOrEndAt(1)):
		start := s.mark
		if k := s.currentKey(); k.possible && k.line == s.line && s.column-k.column <= maxKeySpan {
			start, key = k.mark, s.text[k.offset:s.offset]
		}
		s.openBlock(start.column)
		pass(key == "" && !inFlow)
		return valueToken, key
	case (c == '|' || c == '>') && !inFlow:
		pass(true)
		s.blockScalar()
		return otherToken, ""
	case strings.IndexByte("\x00|>%@`", c) >= 0:
		return endToken, ""
	}
	if s.keyAllowed {
		*s.currentKey() = keyStart{s.mark, true}
	}
	s.keyAllowed = false
	return s.node(c), ""
}

// node passes a token that may begin a key.
func (s *scanner) node(first byte) tokenKind {
	switch first {
	case '[', '{':
		s.flows, s.keyAllowed = append(s.flows, flow{mapping: first == '{'}), true
		s.advance()
	case '&', '*':
		for s.advance(); isAnchorByte(s.at(0)); {
			s.advance()
		}
	case '!':
		for !s.spaceOrEndAt(0) {
			s.advance()
		}
		return tagToken
	case '"', '\'':
		s.quotedScalar(first)
	default:
		s.plainScalar()
	}
	return otherToken
}

func isAnchorByte(c byte) bool {
	return c >= '0' && c <= '9' || c >= 'A' && c <= 'Z' || c >= 'a' && c <= 'z' || c == '_' || c == '-'
}

func (s *scanner) quotedScalar(quote byte) {
	for s.advance(); s.at(0) != 0; s.advance() {
		switch c := s.at(0); {
		case quote == '"' && c == '\\', quote == '\'' && c == quote && s.at(1) == quote:
			s.advance()
		case c == quote:
			s.advance()
			return
		}
	}
}

func (s *scanner) plainScalar() {
	inFlow := len(s.flows) > 0
	for s.at(0) != 0 && s.at(0) != '#' && !s.atMarker("---") && !s.atMarker("...") {
		for ; !s.spaceOrEndAt(0); s.advance() {
			if c := s.at(0); c == ':' && s.spaceOrEndAt(1) || inFlow && strings.IndexByte(",?[]{}", c) >= 0 {
				return
			}
			s.keyAllowed = false
		}
		for ; s.at(0) != 0 && s.spaceOrEndAt(0); s.advance() {
			s.keyAllowed = s.keyAllowed || s.breakAt(0) > 0
		}
		if !inFlow && s.column <= s.indent() {
			return
		}
	}
}

// blockScalar passes what follows a "|" or a ">".
func (s *scanner) blockScalar() {
	indent := 0
	for ; strings.IndexByte("+-123456789", s.at(0)) >= 0; s.advance() {
		if c := s.at(0); c >= '1' {
			indent = max(0, s.indent()) + int(c-'0')
		}
	}
	s.toLineEnd()
	if indent == 0 {
		// The first line of text shows the indentation, unless an empty line above it is longer.
		for s.at(0) == ' ' || s.breakAt(0) > 0 {
			s.advance()
			indent = max(indent, s.column)
		}
		if indent = max(indent, s.indent()+1, 1); s.column < indent {
			return
		}
		s.toLineEnd()
	}
	for s.breakAt(0) > 0 {
		for s.advance(); s.at(0) == ' ' && s.column < indent; {
			s.advance()
		}
		if s.column == indent {
			s.toLineEnd()
		}
	}
}
