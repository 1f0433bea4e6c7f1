package conn

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestBoundedKeepsBothEndsOnOneValidLine(t *testing.T) {
	for _, middle := range []string{"\n\t", "\xff", strings.Repeat("é", 999), strings.Repeat("€\n", 999)} {
		got := Bounded("cause " + middle + " fix")
		if len(got) > maxMessage || !utf8.ValidString(got) || strings.Contains(got, "\n") ||
			!strings.HasPrefix(got, "cause ") || !strings.HasSuffix(got, " fix") {
			t.Errorf("Bounded gave %q", got)
		}
	}
}
