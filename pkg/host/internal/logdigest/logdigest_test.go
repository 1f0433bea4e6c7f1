package logdigest

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func digestOf(text string) *Digest {
	d := &Digest{}
	for line := range strings.Lines(text) {
		d.Add(line)
	}
	return d
}

func TestTheCauseSurvivesWhatFollowsIt(t *testing.T) {
	usage := "Usage:\n" + strings.Repeat("      --strict   Error: fail on an unknown flag\n", 500)
	for cause, after := range map[string]string{
		"Error: unknown flag: --no-such-flag":          usage,
		"flag provided but not defined: -no-such-flag": usage,
		`{"level":"fatal","msg":"discovery failed"}`:   `{"level":"error","msg":"closing"}`,
		"panic: nil map": strings.Repeat("main.run()\n\tmain.go:1\n", 50),
		`E0102 03:04:05.6 1 run.go:72] "command failed" err=x`: "E0102 03:04:05.7 1 a.go:1] shutting down",
		"E0102 03:04:05.6 1 a.go:1] no such host":              "I0102 03:04:05.7 1 a.go:1] retrying",
		"the last line, when none stands out":                  "\n",
	} {
		d := digestOf("starting\n" + cause + "\n" + after)
		if d.Cause() != cause {
			t.Errorf("cause %q, want %q", d.Cause(), cause)
		}
		for _, lines := range [][]string{d.Last(), d.Failures()} {
			if len(lines) > maxLines || !slices.Contains(lines, cause) {
				t.Errorf("lines for %q: %q", cause, lines)
			}
		}
	}
}

func TestLinesAreShortAndValid(t *testing.T) {
	got := digestOf("start \xff" + strings.Repeat("é", 5000) + " end").Cause()
	if !utf8.ValidString(got) || len(got) > maxLineLength+10 || !strings.HasPrefix(got, "start") || !strings.HasSuffix(got, "end") {
		t.Errorf("got %q", got)
	}
}
