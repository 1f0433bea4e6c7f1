package ctl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

// laptop is a home folder. The commands that its tests run call no cluster.
type laptop struct {
	*testing.T
	dir string
}

func newLaptop(t *testing.T) laptop {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("EYEWALL_CONFIG", "")
	t.Setenv("EYEWALL_CONTEXT", "")
	return laptop{t, filepath.Join(home, ".config", "eyewall")}
}

func (l laptop) credentials(cluster string) string {
	credentials := testca.New(l).Credentials(identity.Admin, "jo")
	credentials.Cluster, credentials.Servers = cluster, []string{"127.0.0.1:1"}
	return string(credentials.Marshal())
}

func (l laptop) write(name, text string) string {
	path := filepath.Join(l.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		l.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		l.Fatal(err)
	}
	return path
}

func (l laptop) run(stdin, line string) (string, error) {
	var output bytes.Buffer
	root := Command()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetArgs(strings.Fields(line))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&output)
	root.SetErr(&output)
	err := root.ExecuteContext(l.Context())
	return output.String(), err
}

func (l laptop) ok(stdin, line, phrase string) string {
	l.Helper()
	output, err := l.run(stdin, line)
	if err != nil || !strings.Contains(output, phrase) || strings.Contains(output, "PRIVATE") {
		l.Fatalf("ctl %s: %v, want %q in:\n%s", line, err, phrase, output)
	}
	return output
}

func (l laptop) fails(stdin, line, phrase string) {
	l.Helper()
	if _, err := l.run(stdin, line); err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "PRIVATE") {
		l.Errorf("ctl %s: %v, want an error with %q", line, err, phrase)
	}
}

// uses expects the name of the cluster that a command with these flags would call, or a part of its error.
func (l laptop) uses(file, context, want string) {
	l.Helper()
	found, err := findTarget(file, context)
	if err != nil && (len(want) < 10 || !strings.Contains(err.Error(), want)) ||
		err == nil && testca.Must(identity.ReadCredentials(found.path)).Cluster != want {
		l.Errorf("--config %q --context %q gives %v, %v, want %s", file, context, found, err, want)
	}
}

func TestACommandNeverReachesAClusterByAGuess(t *testing.T) {
	l := newLaptop(t)
	l.write("config.yaml", l.credentials("single"))
	file := l.write("file.yaml", l.credentials("file"))
	l.ok(l.credentials("a"), "context add a -", "ctl context use a")
	l.ok(l.credentials("b"), "context add b -", "Added")
	l.uses("", "", "single")
	l.ok("", "context list", "commands use "+filepath.Join(l.dir, "config.yaml"))

	l.ok("", "context use a", "the cluster a, as jo (admin)")
	l.uses("", "", "a")
	l.uses("", "b", "b")
	l.uses(file, "", "file")
	l.uses(file, "b", "both --config and --context")
	l.uses("", "c", `no context "c"`)
	l.fails("", "status --context=", "ctl context list")
	t.Setenv("EYEWALL_CONTEXT", "b")
	l.uses("", "", "b")
	l.uses("", "a", "a")
	l.uses(file, "", "file")
	l.ok("", "context use a", "While $EYEWALL_CONTEXT is set")
	t.Setenv("EYEWALL_CONFIG", file)
	l.uses("", "", "both $EYEWALL_CONFIG and $EYEWALL_CONTEXT")
	l.uses("", "a", "a")
	t.Setenv("EYEWALL_CONTEXT", "")
	l.uses("", "", "file")
	l.ok("", "context use a", "While $EYEWALL_CONFIG is set")
	t.Setenv("EYEWALL_CONFIG", "")

	l.fails("", "context remove a", "add --yes")
	l.uses("", "", "a")
	l.ok("", "context remove a --yes", "It was the current one")
	l.uses("", "", "the current context was removed")
	l.ok(l.credentials("another"), "context add a -", "ctl context use a")
	l.uses("", "", "the current context was removed")
	l.ok("", "context use b", "")
	l.ok("", "context remove a --yes", "not revoked")
	l.uses("", "", "b")
	l.write("current-context", "../file\n")
	l.uses("", "", "current-context is damaged")
	l.ok("", "context use --none", "commands use")
	l.uses("", "", "single")
}

func TestOnlyAFirstContextOnABareMachineBecomesCurrent(t *testing.T) {
	l := newLaptop(t)
	if found, err := findTarget("", ""); err == nil {
		t.Skip("this machine is a controller, with", found.path)
	}
	l.ok("", "context list -o json", "[]")
	l.fails("", "status --all-contexts", "ctl context add")
	l.ok(l.credentials("a"), "context add a -", "It is the current one")
	l.ok(l.credentials("b"), "context add b -", "ctl context use b")
	l.uses("", "", "a")
	l.ok("", "context use --none", "No context")
	l.ok(l.credentials("c"), "context add c -", "ctl context use c")
	l.uses("", "", "no context is the current one")
	for path, want := range map[string]os.FileMode{"": 0o700, "contexts": 0o700, "contexts/a.yaml": 0o600} {
		if got := testca.Must(os.Stat(filepath.Join(l.dir, path))).Mode().Perm(); got != want {
			t.Errorf("%q has the mode %v", path, got)
		}
	}
}

func TestAddingAContextLosesNothing(t *testing.T) {
	l := newLaptop(t)
	first, second := l.credentials("first"), l.credentials("second")
	for _, name := range []string{"../config", "a/b", `a\b`, ".", "..", ".hidden", "/etc/x", "Prod", strings.Repeat("a", 64)} {
		l.fails(first, "context add "+name+" -", "is no path")
		l.fails("", "context remove --yes "+name, "is no path")
		l.uses("", name, "name is no path")
	}
	l.fails("", "context add a -", "standard input: this is not an Eyewall credentials file")
	l.fails("kind: Config", "context add a -", "this is a kubeconfig")
	l.fails(string(testca.New(t).Credentials(identity.Node, "w1").Marshal()), "context add a -", "a host's credentials")
	l.fails("", "context use a", "ctl context add a FILE")

	l.ok(first, "context add a -", "Added")
	l.ok("", "context add a "+l.write("first.yaml", first), "Kept")
	l.fails(second, "context add a -", "exists, for the cluster first")
	l.fails("damaged", "context add a - --overwrite", "damaged")
	l.uses("", "a", "first")
	l.ok(second, "context add a - --overwrite", "Replaced")
	l.uses("", "a", "second")

	if err := os.Symlink(filepath.Join(l.dir, "first.yaml"), filepath.Join(l.dir, "contexts", "link.yaml")); err != nil {
		t.Fatal(err)
	}
	l.ok(second, "context add link - --overwrite", "Replaced")
	l.uses(filepath.Join(l.dir, "first.yaml"), "", "first")

	var adds sync.WaitGroup
	var winners atomic.Int32
	for i := range 8 {
		credentials := l.credentials(fmt.Sprint("c", i))
		adds.Go(func() {
			if _, err := l.run(credentials, "context add raced -"); err == nil {
				winners.Add(1)
				l.uses("", "raced", fmt.Sprint("c", i))
			}
		})
	}
	if adds.Wait(); winners.Load() != 1 {
		t.Errorf("%d commands added the same name", winners.Load())
	}
}

func TestContextsAreListedAndCompletedWhateverIsBroken(t *testing.T) {
	l := newLaptop(t)
	generated := filepath.Join(t.TempDir(), "secrets")
	l.ok("", "secrets generate --out "+generated, "Wrote")
	l.fails("", "context add new "+generated+"/admin.yaml", "--server")
	l.ok("", "context add new "+generated+"/admin.yaml --server 127.0.0.1:1", "the cluster at 127.0.0.1:1")
	l.ok("", "context use new", "")
	var entries []contextEntry
	if err := json.Unmarshal([]byte(l.ok("", "context list -o json", "")), &entries); err != nil || len(entries) != 1 ||
		!entries[0].Current || entries[0].Role != "admin" || entries[0].Servers[0] != "127.0.0.1:1" {
		t.Errorf("%v: %+v", err, entries)
	}
	l.write("contexts/broken.yaml", "PRIVATE")
	l.write("contexts/.draft-1", "")
	l.ok("", "context list", "broken.yaml: this is not")
	l.fails("", "context use broken", "damaged")
	l.ok("", "__complete status --context=", "broken\nnew\n:4")
	if output := l.ok("", "__complete context use n", "new\n:4"); strings.Contains(output, "broken") {
		t.Errorf("n is completed with %s", output)
	}
	l.ok("", "context remove broken --yes", "Removed")
	l.fails("", "status --all-contexts --context new", "keep one")
	l.fails("", "status --all-contexts --watch", "none of the others")
}
