package tofu

import (
	"fmt"
	"strings"
	"testing"
)

// Result is what a run of tofu did.
type Result struct {
	Command        string
	Stdout, Stderr string
	// Status is the exit status, or -1 if tofu did not start or did not end by itself.
	Status int
}

// String is the whole transcript.
func (r Result) String() string {
	return fmt.Sprintf("`%s` exited with %d\nstdout:\n%s\nstderr:\n%s", r.Command, r.Status, r.Stdout, r.Stderr)
}

// OK ends the test unless tofu exited with 0.
func (r Result) OK(t testing.TB) Result {
	t.Helper()
	return r.exits(t, 0)
}

// Fails ends the test unless tofu exited with 1, and expects each phrase.
func (r Result) Fails(t testing.TB, phrases ...string) Result {
	t.Helper()
	return r.exits(t, 1).Says(t, phrases...)
}

// Says expects each phrase on stdout or stderr.
func (r Result) Says(t testing.TB, phrases ...string) Result {
	t.Helper()
	for _, phrase := range phrases {
		if !r.Has(phrase) {
			t.Errorf("want %q: %s", phrase, r)
		}
	}
	return r
}

// Has reports whether a phrase is on stdout or stderr. All white space counts as one blank, since tofu wraps and aligns.
func (r Result) Has(phrase string) bool {
	flat := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	return strings.Contains(flat(r.Stdout+" "+r.Stderr), flat(phrase))
}

func (r Result) exits(t testing.TB, status int) Result {
	t.Helper()
	if r.Status != status {
		t.Fatalf("want exit status %d: %s", status, r)
	}
	return r
}
