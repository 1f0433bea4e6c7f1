package tools

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnOldCommitNeedsTheFullHistory(t *testing.T) {
	full, shallow := t.TempDir(), t.TempDir()
	git := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "git", args...)
		cmd.Dir, cmd.Env = full, []string{
			"GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test", "EMAIL=test@example.org", "PATH=" + os.Getenv("PATH"),
		}
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("git %v: %v\n%s", args, err, output)
		}
		return strings.TrimSpace(string(output))
	}
	git("init")
	for _, text := range []string{"old", "new"} {
		if err := os.WriteFile(filepath.Join(full, "file"), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		git("add", "file")
		git("commit", "--message", text)
	}
	git("clone", "--depth=1", "file://"+full, shallow)
	old, dir := git("rev-parse", "HEAD~"), t.TempDir()

	if err := export(t.Context(), shallow, old, dir); err == nil || !strings.Contains(err.Error(), "git fetch --unshallow") {
		t.Errorf("from a shallow clone: got %v, want an error with the fix", err)
	}
	if err := export(t.Context(), full, old, dir); err != nil {
		t.Fatal(err)
	}
	if text, err := os.ReadFile(filepath.Join(dir, "file")); string(text) != "old" {
		t.Errorf("the file holds %q (%v), want that of the old commit", text, err)
	}
}
