package conn

import "strings"

// maxMessage keeps a report small, however much of an object the apiserver quotes.
const maxMessage = 600

// Bounded makes text from the apiserver fit for a report: one short line of valid UTF-8, without
// which the report would not encode. It cuts the middle, since a message ends with its fix.
func Bounded(text string) string { return BoundedTo(text, maxMessage) }

// BoundedTo is Bounded with a limit of the caller's, in bytes.
func BoundedTo(text string, limit int) string {
	const gap = " [...] "
	text = strings.Join(strings.Fields(strings.ToValidUTF8(text, "?")), " ")
	if len(text) <= limit {
		return text
	}
	tail := limit / 3
	return strings.ToValidUTF8(text[:limit-tail-len(gap)]+gap+text[len(text)-tail:], "")
}
