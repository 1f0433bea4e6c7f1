// Package describe puts the API's answers into words, so that ctl and users of the SDK print the same.
package describe

import (
	"fmt"
	"io"
	"strings"
	"unicode"
)

// Printf prints text that may come from users or nodes, without anything that would steer a terminal.
func Printf(w io.Writer, format string, args ...any) {
	_, _ = io.WriteString(w, strings.Map(func(r rune) rune {
		if !Steers(r) {
			return r
		}
		return unicode.ReplacementChar
	}, fmt.Sprintf(format, args...)))
}

// Steers reports whether a terminal might obey a character.
func Steers(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsGraphic(r) }

// Word turns an enum value such as NODE_ROLE_WORKER into its last word, in lower case.
func Word(value fmt.Stringer) string {
	name := value.String()
	return strings.ToLower(name[strings.LastIndex(name, "_")+1:])
}

// Quote indents log lines.
func Quote(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	var text string
	for _, line := range strings.Split(strings.Join(lines, "\n"), "\n") {
		text += "    | " + line + "\n"
	}
	return text
}

// Cut returns the first items, and counts the rest.
func Cut(items []string, most int) []string {
	if len(items) <= most {
		return items
	}
	return append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
}

// Unmet says what the cluster lacks of a revision whose own rollout succeeded.
func Unmet(revision uint32, unmet []string) string {
	return fmt.Sprintf("revision %d is rolled out, but the cluster does not match all of it:\n  %s\n"+
		"`ctl wait --for converged` returns once it does", revision, strings.Join(unmet, "\n  "))
}
