package delta

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxWidth cuts a value, and maxKey a key.
	maxWidth = 300
	maxKey   = 100
	// inlineWidth is the most that a list or a mapping takes on one line.
	inlineWidth = 100
)

func join(path, key string) string { return clipStart(strings.TrimPrefix(path+"."+showKey(key), ".")) }

// showKey scrubs a key too, since {TOKEN=secret} is a mapping whose key holds the secret.
func showKey(key string) string {
	if key = scrubLine(key); len(key) > maxKey {
		key = strings.ToValidUTF8(key[:maxKey], "") + "..."
	}
	return plain(key)
}

// plain quotes a text that has anything which a terminal would obey or not show.
func plain(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\t' && !unicode.IsGraphic(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func clip(text string) string {
	if len(text) <= maxWidth {
		return text
	}
	return strings.ToValidUTF8(text[:maxWidth], "") + "..."
}

func clipStart(text string) string {
	if len(text) <= maxWidth {
		return text
	}
	return "..." + strings.ToValidUTF8(text[len(text)-maxWidth:], "")
}

// focus drops the start that two long texts share, so that their difference survives clip.
func focus(a, b string) (string, string) {
	const lead = 40
	shared := 0
	for shared < min(len(a), len(b)) && a[shared] == b[shared] {
		shared++
	}
	if shared <= lead || max(len(a), len(b)) <= maxWidth {
		return a, b
	}
	return "..." + strings.ToValidUTF8(a[shared-lead:], ""), "..." + strings.ToValidUTF8(b[shared-lead:], "")
}

func (n *node) fitsALine() bool {
	if n == nil || n.shape == scalar {
		return !n.isText()
	}
	return n.size <= inlineWidth && !slices.ContainsFunc(n.children, func(f field) bool { return !f.fitsALine() })
}

// inline returns n on one line, of any length.
func (n *node) inline() string {
	if n == nil {
		return "(none)"
	}
	var parts []string
	for _, child := range n.children {
		if n.shape == mapping {
			parts = append(parts, showKey(child.key)+": "+child.inline())
		} else {
			parts = append(parts, child.inline())
		}
	}
	switch shown := n.shown(); {
	case n.shape == mapping:
		return "{" + strings.Join(parts, ", ") + "}"
	case n.shape == list:
		return "[" + strings.Join(parts, ", ") + "]"
	case n.isString && (shown == "" || strings.TrimSpace(shown) != shown || readsAsOther(shown)):
		// To Kubernetes, "1" is not 1.
		return strconv.Quote(shown)
	default:
		return plain(shown)
	}
}

// readsAsOther reports whether a string would pass for a number, a switch or null.
func readsAsOther(text string) bool {
	return json.Valid([]byte(text)) && !strings.ContainsAny(text[:1], "{[")
}

func transition(a, b *node) string {
	was, now := a.inline(), b.inline()
	if was == now {
		return clipStart(was) + " -> " + clipStart(strings.Replace(now, hidden, "(hidden, changed)", 1))
	}
	was, now = focus(was, now)
	return clip(was) + " -> " + clip(now)
}

// block prints all of n, with a prefix before each line.
func (d *Differ) block(prefix string, n *node) {
	switch {
	case n == nil:
	case n.isText():
		d.text(prefix, n.lines())
	case n.shape == scalar || len(n.children) == 0:
		d.emit(func() string { return prefix + clip(n.inline()) })
	case n.shape == list:
		for _, item := range n.children {
			d.entry(prefix, "-", item.node)
		}
	default:
		for _, child := range n.children {
			d.entry(prefix, showKey(child.key)+":", child.node)
		}
	}
}

func (d *Differ) entry(prefix, label string, n *node) {
	if n.fitsALine() {
		d.emit(func() string { return prefix + label + " " + clip(n.inline()) })
		return
	}
	d.emit(func() string { return prefix + label })
	d.block(prefix+"  ", n)
}

func (d *Differ) text(prefix string, lines []line) {
	for _, l := range lines {
		d.emit(func() string { return prefix + clip(plain(l.shown)) })
	}
}
