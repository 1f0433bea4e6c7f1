package document

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

// TestMain fixes the seed of the property tests, so that a failure repeats. -rapid.seed picks another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// read returns what the library makes of text: every node with its line, and their number.
func read(text string) (dump string, values int, ok bool) {
	var b strings.Builder
	var visit func(n *yaml.Node)
	visit = func(n *yaml.Node) {
		values++
		fmt.Fprintf(&b, "(%d %s %q", n.Kind, n.Tag, n.Value)
		if n.Value != "" {
			fmt.Fprint(&b, n.Line)
		}
		for _, child := range n.Content {
			visit(child)
		}
		b.WriteByte(')')
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); err != nil {
			return b.String(), values, errors.Is(err, io.EOF)
		}
		visit(doc.Content[0])
	}
}

// wantAgreement holds the meter to the library, on a text that the library reads.
func wantAgreement(t interface{ Fatalf(string, ...any) }, text string) {
	if _, problem := Text([]byte(text)); problem != nil || strings.ContainsAny(text, "\r\ufeff\x00") {
		return
	}
	m := meter{opts: Options{MaxValues: math.MaxInt32}}
	_, problem := m.measureYAML(text)
	_, want, ok := read(text)
	if !ok || problem != nil {
		return
	}
	// The library lets a "?" in brackets swallow a comma or a bracket, which moves the count by little.
	if m.values != want && (!strings.Contains(text, "?") || !strings.Contains(text, "[") || 3*m.values < want || m.values > 3*want) {
		t.Fatalf("counted %d values, and the library makes %d, of %q", m.values, want, text)
	}
	if !strings.Contains(text, "#") {
		return
	}
	// This many comments make the meter drop those that follow.
	long := strings.Repeat("#\n", maxKeptComments) + text
	thin, _ := m.measureYAML(long)
	if before, _, ok := read(long); ok {
		if after, _, _ := read(thin); after != before {
			t.Fatalf("without its comments, %q reads as %s and not as %s", text, after, before)
		}
	}
}

var pieces = []string{
	"\n", "\n", "\n ", "\n  ", "\n    ", " ", "\t", "\u0085", "\u2028", "a", "b c", "é", "a: ", "a:", "b:\n  ",
	": ", ":", "- ", "- ", "-", "? ", "?",
	"[", "]", "{", "}", ",", "[a, b]", "{a: b}", `"`, "'", "''", `"a, [b"`, `\`, `\"`, "#", " # a: [b", "|", "|\n ", ">-\n  ", "|1\n", "|+2\n",
	"&a ", "*a", "!!str ", "! ", "---", "\n---\n", "\n...\n", "%YAML 1.1\n---\n", "%", "@",
}

func TestTheMeterCountsWhatTheLibraryBuilds(t *testing.T) {
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 14), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		for _, text := range rapid.SliceOfN(text, 20, 20).Draw(t, "texts") {
			wantAgreement(t, text)
		}
	})
}

func FuzzMeter(f *testing.F) {
	f.Add("a: |\n  - b\n# c\nd:\n- [e, {f: g}, h: i]\n- ? j\n  : 'k''\n  - l'\n- m\n  n # o\n---\n&p !!str \"q\\\"\": *p\n...\n")
	f.Add(`{"a": [1, true, null, "b\"", {"c": {}}], "d": -1.5e3}`)
	f.Fuzz(func(t *testing.T, text string) {
		wantAgreement(t, text)
		if !IsJSON(text) {
			return
		}
		// The resolver counts too, so this fails if the meter finds fewer than there are.
		count := Count(text, math.MaxInt32)
		if _, problems := Parse(text, Options{MaxValues: count}); len(problems) > 0 && strings.Contains(problems[0].Message, "keys and values") {
			t.Fatalf("counted only %d values in %q", count, text)
		}
	})
}

func TestAByteOrderMarkHidesNothing(t *testing.T) {
	// Where the library's buffer happens to begin with the mark, it skips the first character of each line.
	for padding := 490; padding < 520; padding++ {
		value := strings.Repeat("x", padding) + "\ufeff"
		docs, problems := Parse("- '"+value+"'\n#- b\n- c\n", Options{MaxValues: 10})
		if len(problems) > 0 || len(docs[0].Content) != 2 || docs[0].Content[0].Value != value {
			t.Fatalf("after %d characters: %v", padding, problems)
		}
	}
}

func TestEachHoldsOneDocumentAtATime(t *testing.T) {
	const documents = 100
	text := strings.Repeat("["+strings.Repeat("a,", 1000)+"]\n---\n", documents)
	held := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before, seen, grown := held(), 0, 0
	problems := Each(text, Options{MaxValues: len(text)}, func(*yaml.Node) bool {
		if seen++; seen == documents {
			grown = held() - before
		}
		return true
	})
	if len(problems) > 0 || seen != documents || grown > 2<<20 {
		t.Errorf("at document %d the heap had grown by %d KiB: %v", seen, grown>>10, problems)
	}
}
