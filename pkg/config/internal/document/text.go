// Package document reads YAML and JSON, as people save them, into bounded trees that remember
// their positions, and writes such trees back. It knows nothing of clusters, and no message of its
// own quotes a value from the input.
package document

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Problem is a mistake at a position. Line and Column count from 1 and are 0 when unknown.
type Problem struct {
	Line, Column int
	// Path leads to the value, as in nodePools[1].name. It is empty for the input as a whole.
	Path    string
	Message string
}

func problemf(line int, format string, args ...any) *Problem {
	return &Problem{Line: line, Message: fmt.Sprintf(format, args...)}
}

// Text returns data as UTF-8 with Unix line ends and no byte order mark.
func Text(data []byte) (string, *Problem) {
	if enc := wideEncoding(data); enc != nil {
		decoded, err := enc.NewDecoder().Bytes(data)
		// The decoders replace what they cannot read instead of failing.
		if err != nil || bytes.ContainsRune(decoded, utf8.RuneError) {
			return "", problemf(0, "the file is binary, or damaged UTF-16; save it as UTF-8 text")
		}
		data = decoded
	}
	text := Normalize(string(data))
	if i := strings.IndexByte(text, 0); i >= 0 {
		return "", problemf(lineAt(text, i), "the file holds a NUL byte, so it is not text; save it as UTF-8 text")
	}
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			return "", problemf(lineAt(text, i), "this line is neither UTF-8 nor UTF-16; save the file as UTF-8")
		}
	}
	return text, nil
}

// Normalize gives text Unix line ends and removes its byte order mark.
func Normalize(text string) string {
	text = strings.TrimLeft(text, "\ufeff")
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

// wideEncoding recognises UTF-16 and UTF-32 by a byte order mark, or by the zero byte that an
// ASCII first character has in UTF-16. It returns nil for UTF-8.
func wideEncoding(data []byte) encoding.Encoding {
	switch {
	case len(data) < 2:
		return nil
	case bytes.HasPrefix(data, []byte{0xff, 0xfe, 0, 0}), bytes.HasPrefix(data, []byte{0, 0, 0xfe, 0xff}):
		return utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM)
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }
