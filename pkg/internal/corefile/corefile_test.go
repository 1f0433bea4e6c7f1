package corefile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/corefile"
)

func cases() map[string]string {
	return map[string]string{
		"":                     "",
		"# only { a comment\n": "",
		"log\n  cache 5 # }\n": "1 false log|2 false cache 5|",
		"hosts {\n  a b\n}\n\nx:53 {\n y { z }\n}": "1 false hosts {\n  a b\n}|5 true x:53 {\n y { z }\n}|",
		"a \"}\n\\\" {\" {name}\n(b) { c }":        "1 false a \"}\n\\\" {\" {name}|3 true (b) { c }|",
		"a \"\\\\\"\nb":                            "1 false a \"\\\\\"|2 false b|",
		"a\nb {\n c":                               "starts on line 2 never ends",
		"a\n}\n.:53 {":                             "line 2 closes no block",
		"a\n\"}\"":                                 "line 2 closes no block",
		"a\n{\n}":                                  "line 2 starts a line",
		"a\nb \"c":                                 "line 2 never closes",
	}
}

func TestSplit(t *testing.T) {
	for text, want := range cases() {
		entries, err := corefile.Split(text)
		var got strings.Builder
		for _, e := range entries {
			fmt.Fprint(&got, e.Line, " ", e.IsServer(), " ", e.Text, "|")
		}
		if err != nil && (want == "" || !strings.Contains(err.Error(), want)) || err == nil && got.String() != want {
			t.Errorf("%q: got %q, %v; want %q", text, got.String(), err, want)
		}
	}
}

// An entry that is copied into a block stays inside it.
func FuzzSplit(f *testing.F) {
	for text := range cases() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := corefile.Split(text)
		for _, e := range entries {
			alone, err := corefile.Split(e.Text)
			if err != nil || len(alone) != 1 || alone[0].Text != e.Text || len(e.Words) == 0 || !slices.Equal(alone[0].Words, e.Words) {
				t.Errorf("%+v alone is %+v, %v", e, alone, err)
			}
			if nested, err := corefile.Split(". {\n" + e.Text + "\n}"); err != nil || len(nested) != 1 {
				t.Errorf("%+v in a block is %+v, %v", e, nested, err)
			}
		}
	})
}
