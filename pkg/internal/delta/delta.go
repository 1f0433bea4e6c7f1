// Package delta describes, for a person who reviews a change, how two objects, files or lists differ.
//
// It compares the real values and shows them without their secrets, so a secret that changes is
// reported and never shown. It prints nothing that stays. Each line is one line of graphic characters.
package delta

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

const (
	// maxLines is more than a person reads about one object or file.
	maxLines = 1000
	// maxTotal keeps a plan within a few megabytes.
	maxTotal = 20000
)

// Differ makes the descriptions of one plan, which share a limit on their length. The zero value is ready.
type Differ struct {
	lines          []string
	dropped, total int
}

// Objects describes two Kubernetes objects in JSON.
func (d *Differ) Objects(old, updated []byte) []string {
	d.compare("", fromJSON(old), fromJSON(updated))
	return d.take()
}

// Values describes two lists or texts, as encoding/json decodes them.
func (d *Differ) Values(old, updated any) []string {
	d.compare("", build(old, scrubbed), build(updated, scrubbed))
	return d.take()
}

// emit formats a line only if there is room for it.
func (d *Differ) emit(line func() string) {
	if len(d.lines) >= maxLines || d.total >= maxTotal {
		d.dropped++
		return
	}
	d.lines, d.total = append(d.lines, line()), d.total+1
}

func (d *Differ) take() []string {
	lines := d.lines
	if d.dropped > 0 {
		lines = append(lines, fmt.Sprintf("and %d more lines, which are too many to show", d.dropped))
	}
	d.lines, d.dropped = nil, 0
	return lines
}

func (d *Differ) heading(path string) {
	if path != "" {
		d.emit(func() string { return path + ":" })
	}
}

// compare takes nil for an absent side.
func (d *Differ) compare(path string, a, b *node) {
	switch {
	case a != nil && b != nil && a.sum == b.sum:
	case a.is(mapping) && b.is(mapping):
		d.compareFields(a.children, b.children, func(key string) string { return join(path, key) })
	case a.is(list) && b.is(list):
		d.compareLists(path, a, b)
	case a.is(scalar) && b.is(scalar) && (a.isText() || b.isText()):
		d.compareText(path, a.lines(), b.lines())
	case a.fitsALine() && b.fitsALine():
		d.emit(func() string { return strings.TrimPrefix(path+": "+transition(a, b), ": ") })
	default:
		d.heading(path)
		d.block("- ", a)
		d.block("+ ", b)
	}
}

// compareFields matches children by their keys.
func (d *Differ) compareFields(a, b []field, pathOf func(key string) string) {
	unmatched := make(map[string]*node, len(b))
	for _, f := range b {
		unmatched[f.key] = f.node
	}
	for _, f := range a {
		if other := unmatched[f.key]; other == nil || other.sum != f.sum {
			d.compare(pathOf(f.key), f.node, other)
		}
		delete(unmatched, f.key)
	}
	for _, f := range b {
		if unmatched[f.key] != nil {
			d.compare(pathOf(f.key), nil, f.node)
		}
	}
}

func (d *Differ) compareLists(path string, a, b *node) {
	if old, updated := a.byName(), b.byName(); old != nil && updated != nil {
		d.compareFields(old, updated, func(name string) string { return path + "[" + showKey(name) + "]" })
		if was, now := common(old, updated), common(updated, old); !slices.Equal(was, now) {
			d.emit(func() string {
				return strings.TrimPrefix(path+": ", ": ") + "the order is now " + clip(plain(scrubLine(strings.Join(now, ", "))))
			})
		}
		return
	}
	headed := false
	for _, edit := range lcs.DiffLines(a.sums(), b.sums()) {
		gone, come := a.children[edit.Start:edit.End], b.children[edit.ReplStart:edit.ReplEnd]
		flat := func(f field) bool { return !f.is(mapping) && !f.isText() }
		if len(gone) == len(come) && !slices.ContainsFunc(gone, flat) && !slices.ContainsFunc(come, flat) {
			for i := range gone {
				d.compare(fmt.Sprintf("%s[%d]", path, edit.ReplStart+i), gone[i].node, come[i].node)
			}
			headed = false
			continue
		}
		if !headed {
			d.heading(path)
		}
		headed = true
		for i, f := range gone {
			d.item("- ", path, edit.Start+i, f.node)
		}
		for i, f := range come {
			d.item("+ ", path, edit.ReplStart+i, f.node)
		}
	}
}

// item prints a whole item of a list. Where a rule stands among others matters, so a mapping comes with its place.
func (d *Differ) item(sign, path string, index int, n *node) {
	if n.is(scalar) || path == "" && n.fitsALine() {
		d.block(sign, n)
		return
	}
	d.entry(sign, fmt.Sprintf("[%d]:", index), n)
}

// common returns the keys of a that b has too.
func common(a, b []field) (keys []string) {
	shared := make(map[string]bool, len(b))
	for _, f := range b {
		shared[f.key] = true
	}
	for _, f := range a {
		if shared[f.key] {
			keys = append(keys, f.key)
		}
	}
	return keys
}

// line is a line of a text, and what may be shown of it.
type line struct{ real, shown string }

func (d *Differ) compareText(path string, a, b []line) {
	reals := func(lines []line) []string {
		texts := make([]string, len(lines))
		for i, l := range lines {
			texts[i] = l.real
		}
		return texts
	}
	for _, edit := range lcs.DiffLines(reals(a), reals(b)) {
		d.heading(strings.TrimPrefix(fmt.Sprintf("%s, line %d", path, edit.ReplStart+1), ", "))
		gone, come := a[edit.Start:edit.End], b[edit.ReplStart:edit.ReplEnd]
		if len(gone) == 1 && len(come) == 1 {
			was, now := focus(gone[0].shown, come[0].shown)
			gone, come = []line{{shown: was}}, []line{{shown: now}}
		}
		d.text("- ", gone)
		d.text("+ ", come)
	}
}
