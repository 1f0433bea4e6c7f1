package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// TerminalSize returns the columns and lines of w. ok is false if it is no terminal that takes escape codes.
func TerminalSize(w io.Writer) (width, height int, ok bool) {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" || !enableEscapes(file) {
		return 0, 0, false
	}
	// A serial console knows no size.
	width, height, _ = term.GetSize(int(file.Fd()))
	return cmp.Or(max(width, 0), 80), cmp.Or(max(height, 0), 24), true
}

// terminalWidth is 0 for what is no such terminal.
func terminalWidth(w io.Writer) int {
	width, _, _ := TerminalSize(w)
	return width
}

// Interactive reports whether the command can ask a person.
func Interactive(cmd *cobra.Command) bool {
	file, ok := cmd.InOrStdin().(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Colour is one of a terminal's.
type Colour int

// The colours.
const (
	Red    Colour = 31
	Green  Colour = 32
	Yellow Colour = 33
)

// Highlight prints text, with the first occurrence of a part in colour if w is a terminal and NO_COLOR is not set.
func Highlight(w io.Writer, text, part string, colour Colour) {
	before, after, found := strings.Cut(text, part)
	if !found || terminalWidth(w) == 0 || os.Getenv("NO_COLOR") != "" {
		Printf(w, "%s", text)
		return
	}
	Printf(w, "%s", before)
	_, _ = fmt.Fprintf(w, "\x1b[%dm", colour)
	Printf(w, "%s", part)
	_, _ = io.WriteString(w, "\x1b[0m")
	Printf(w, "%s", after)
}

// ClearScreen clears w and returns true, if it is a terminal.
func ClearScreen(w io.Writer) bool {
	if terminalWidth(w) == 0 {
		return false
	}
	_, _ = io.WriteString(w, "\x1b[H\x1b[2J")
	return true
}

// Confirm asks a question, and fails unless the answer is yes.
func Confirm(cmd *cobra.Command, question string) error {
	if !Interactive(cmd) {
		return errors.New("there is no terminal to ask on, and nothing was changed; add --yes to go ahead")
	}
	Printf(cmd.ErrOrStderr(), "%s [y/N] ", question)
	answer := make(chan string, 1)
	// A read of the terminal cannot be interrupted. After Ctrl-C it ends with the process.
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-answer:
		if line == "y" || line == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
	}
	return errors.New("not confirmed; nothing was changed")
}

// Progress shows what a command is waiting for: on a terminal in one line that it rewrites, and
// elsewhere in a new line at each change.
type Progress struct {
	w     io.Writer
	width int
	start time.Time
	last  string
}

// NewProgress starts the clock.
func NewProgress(cmd *cobra.Command) *Progress {
	return &Progress{w: cmd.ErrOrStderr(), width: terminalWidth(cmd.ErrOrStderr()), start: time.Now()}
}

// Show replaces the text.
func (p *Progress) Show(text string) {
	line := fmt.Sprintf("[%3.0fs] %s", time.Since(p.start).Seconds(), OneLine(text))
	if p.width > 0 {
		p.Clear()
		Printf(p.w, "%.*s", p.width-1, line)
	} else if text != p.last {
		Printf(p.w, "%s\n", line)
	}
	p.last = text
}

// Clear makes room for other output.
func (p *Progress) Clear() {
	if p.width > 0 && p.last != "" {
		_, _ = io.WriteString(p.w, "\r\x1b[K")
	}
}

// Elapsed returns the time since the start, for people.
func (p *Progress) Elapsed() time.Duration { return time.Since(p.start).Round(100 * time.Millisecond) }
