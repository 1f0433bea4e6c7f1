package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestRecentKeepsWholeLinesWithinItsWindow(t *testing.T) {
	const count, format = 100000, "line %06d"
	var r Recent
	for i := range count {
		fmt.Fprintf(&r, format+"\n", i)
	}
	lines := r.Lines()
	if size := len(strings.Join(lines, "\n")); size > Window || size < Window-30 || cap(r.data) > 2*Window {
		t.Errorf("it gives %d bytes and holds %d", size, cap(r.data))
	}
	for i, line := range lines {
		if want := fmt.Sprintf(format, count-len(lines)+i); line != want {
			t.Fatalf("got %q, want %q", line, want)
		}
	}
}

func FuzzContainer(f *testing.F) {
	f.Add([]byte("t stdout P a\nt stderr F b\xff\nt stdout F c\nt stdout P d"))
	path := filepath.Join(f.TempDir(), "0.log")
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		lines, err := Container(path, 64)
		malformed := func(line string) bool { return !utf8.ValidString(line) || strings.Contains(line, "\n") }
		if err != nil || len(strings.Join(lines, "\n")) > 64 || slices.ContainsFunc(lines, malformed) {
			t.Errorf("got %q, %v", lines, err)
		}
	})
}
