package leftovers

import (
	"strings"
	"testing"
)

func FuzzTheUndoScriptRemovesOnlyTheChainsThatItIsGiven(f *testing.F) {
	f.Add("*nat\n:OUTPUT ACCEPT [0:0]\n:OURS - [0:0]\n:THEIRS - [0:0]\n" +
		"-A OUTPUT -j OURS\n-A OUTPUT -m comment --comment \"-j OURS\"\nCOMMIT\n")
	f.Fuzz(func(t *testing.T, saved string) {
		for line := range strings.Lines(undoScript(saved, names("OURS"))) {
			words := strings.Fields(line)
			if len(words) > 0 && words[0] != "COMMIT" && words[0][0] != '*' && words[0] != ":OURS" && words[len(words)-1] != "OURS" {
				t.Errorf("it says %q", line)
			}
		}
	})
}
