// Package logdigest picks, from any amount of a program's output, the few lines that say why it failed.
package logdigest

import (
	"slices"
	"strings"
)

// These bound what a node's report carries for one component.
const (
	maxLines      = 10
	maxLineLength = 500
)

type severity int

const (
	chatter severity = iota
	failure
	fatal
)

// Digest summarises lines in constant memory. The zero value is ready for use.
type Digest struct {
	last     []string
	failures []string
	cause    string
	severity severity
}

// Add takes the next line.
func (d *Digest) Add(line string) {
	s := severityOf(line)
	if line = shorten(strings.TrimSpace(line)); line == "" {
		return
	}
	d.last = push(d.last, line)
	if s > chatter {
		d.failures = push(d.failures, line)
	}
	if s >= d.severity {
		d.cause, d.severity = line, s
	}
}

// Cause returns the last of the most severe lines.
func (d *Digest) Cause() string { return d.cause }

// Last returns the last lines, led by the cause if a usage text or a stack trace has pushed it out.
func (d *Digest) Last() []string { return d.withCause(d.last) }

// Failures returns the last lines that report an error, or Last if none does.
func (d *Digest) Failures() []string {
	if len(d.failures) == 0 {
		return d.Last()
	}
	return d.withCause(d.failures)
}

func (d *Digest) withCause(lines []string) []string {
	if d.cause == "" || slices.Contains(lines, d.cause) {
		return slices.Clone(lines)
	}
	return append([]string{d.cause}, lines[1:]...)
}

func push(lines []string, line string) []string {
	if len(lines) == maxLines {
		lines = slices.Delete(lines, 0, 1)
	}
	return append(lines, line)
}

// shorten keeps both ends, since a chain of wrapped errors ends with its cause. The result is valid
// UTF-8, without which protobuf refuses the whole report.
func shorten(line string) string {
	if len(line) > maxLineLength {
		line = line[:maxLineLength/2] + " … " + line[len(line)-maxLineLength/2:]
	}
	return strings.ToValidUTF8(line, "?")
}

func severityOf(line string) severity {
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(line, p) })
	}
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(p string) bool { return strings.Contains(line, p) })
	}
	switch {
	case starts(" ", "\t"):
		// Usage texts and stack traces are indented, and full of alarming words.
		return chatter
	case klogLevel(line) == 'F',
		starts("Error:", "error:", "panic:", "fatal error:", "invalid value ", "invalid boolean ", "exec "),
		has("unknown flag", "unknown shorthand flag", "flag provided but not defined", `"command failed"`,
			`"level":"fatal"`, `"level":"panic"`, "level=fatal"):
		return fatal
	case klogLevel(line) == 'E', has(`"level":"error"`, "level=error", "level=ERROR", "[ERROR]"):
		return failure
	default:
		return chatter
	}
}

// klogLevel returns the letter of a header such as "E0102 ", or zero.
func klogLevel(line string) byte {
	if len(line) < 6 || line[5] != ' ' || strings.Trim(line[1:5], "0123456789") != "" {
		return 0
	}
	return line[0]
}
