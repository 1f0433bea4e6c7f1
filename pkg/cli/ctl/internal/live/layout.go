package live

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/width"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/progress"
)

// causeLines is how many lines one cause may take. The error at the end has all of it.
const causeLines = 4

// style is what a terminal can show.
type style struct {
	colour         bool
	spinner        []rune
	idle, done     string
	troubled, more string
}

func styleOf(getenv func(string) string) style {
	s := style{spinner: []rune(`|/-\`), idle: ".", done: "+", troubled: "!", more: "..."}
	locale := strings.ToLower(cmp.Or(getenv("LC_ALL"), getenv("LC_CTYPE"), getenv("LANG")))
	// The fonts of Linux's and Windows' own consoles lack these. Windows Terminal sets WT_SESSION.
	if strings.Contains(strings.ReplaceAll(locale, "-", ""), "utf8") && getenv("TERM") != "linux" || getenv("WT_SESSION") != "" {
		s = style{spinner: []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"), idle: "·", done: "✓", troubled: "!", more: "…"}
	}
	s.colour = getenv("NO_COLOR") == ""
	return s
}

func (s style) paint(colour cli.Colour, text string) string {
	if !s.colour {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", colour, text)
}

func (s style) mark(state progress.State, elapsed time.Duration) string {
	switch state {
	case progress.Busy:
		return string(s.spinner[int(elapsed/redrawEvery)%len(s.spinner)])
	case progress.Done:
		return s.paint(cli.Green, s.done)
	case progress.Troubled:
		return s.paint(cli.Yellow, s.troubled)
	}
	return s.idle
}

// line is one line of the view. Where not all fit, those of the highest rank go.
type line struct {
	text string
	rank int
}

// layout returns at most height lines, none wider than columns.
func (s style) layout(f progress.Frame, elapsed time.Duration, columns, height int) []string {
	const indent = "  "
	clock := " (" + elapsed.Truncate(time.Second).String() + ")"
	lines := []line{{s.fit(s.fit(safe(f.Title), columns-len(clock))+clock, columns), 0}}
	if f.Phase != "" {
		lines = append(lines, line{s.fit(indent+safe(f.Phase), columns), 3})
	}
	names := 0
	for _, row := range f.Rows {
		names = min(max(names, cells(safe(row.Name))), columns/3)
	}
	for _, row := range f.Rows {
		if room := columns - len(indent) - 2; room > 0 {
			name, rank := s.fit(safe(row.Name), names), 5
			if row.State == progress.Busy || row.State == progress.Troubled {
				rank = 2
			}
			text := s.fit(name+strings.Repeat(" ", names-cells(name))+"  "+safe(row.Text), room)
			lines = append(lines, line{indent + s.mark(row.State, elapsed) + " " + text, rank})
		}
	}
	if f.Waiting != "" {
		for i, text := range s.wrap(safe(f.Waiting), columns-len(indent)) {
			lines = append(lines, line{indent + text, 2 + min(i, 1)*4})
		}
	}
	for n, cause := range f.Causes {
		for i, text := range s.wrap(safe(cause), columns-2*len(indent)) {
			lead, rank := indent+s.troubled+" ", 1+min(n, 1)*3
			if i > 0 {
				lead, rank = indent+indent, rank+3
			}
			lines = append(lines, line{s.paint(cli.Yellow, lead+text), rank})
		}
	}
	for len(lines) > max(0, height) {
		last := 0
		for i := range lines {
			if lines[i].rank >= lines[last].rank {
				last = i
			}
		}
		lines = slices.Delete(lines, last, last+1)
	}
	texts := make([]string, len(lines))
	for i := range lines {
		texts[i] = lines[i].text
	}
	return texts
}

// safe returns one line with nothing that would steer a terminal.
func safe(text string) string {
	return strings.Map(func(r rune) rune {
		if describe.Steers(r) {
			return unicode.ReplacementChar
		}
		return r
	}, cli.OneLine(text))
}

func cellsOf(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}

func cells(text string) (total int) {
	for _, r := range text {
		total += cellsOf(r)
	}
	return total
}

// prefix returns as much of a text as fits.
func prefix(text string, columns int) string {
	for i, r := range text {
		if columns -= cellsOf(r); columns < 0 {
			return text[:i]
		}
	}
	return text
}

// fit cuts a text that is too wide, and shows that it has.
func (s style) fit(text string, columns int) string {
	if cells(text) <= columns || columns <= cells(s.more) {
		return prefix(text, columns)
	}
	return prefix(text, columns-cells(s.more)) + s.more
}

// wrap breaks a text at spaces where it can.
func (s style) wrap(text string, columns int) (lines []string) {
	if columns < 2 {
		return nil
	}
	for len(lines) < causeLines-1 && cells(text) > columns {
		part := prefix(text, columns)
		if space := strings.LastIndexByte(part, ' '); space > len(part)/2 {
			part = part[:space]
		}
		lines, text = append(lines, part), strings.TrimPrefix(text[len(part):], " ")
	}
	return append(lines, s.fit(text, columns))
}
