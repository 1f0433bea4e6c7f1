package kubemerge

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

const theirs = `# My clusters.
apiVersion: v1
kind: Config
current-context: home # The usual one.
future: kept
clusters:
- name: home
  cluster:
    server: https://home
    certificate-authority: certs/home.crt
users:
- name: admin
  user:
    token: hunter2
contexts:
- name: home
  context:
    cluster: home
    user: admin
`

func newCA(t testing.TB) []byte {
	cert, _, err := pki.NewAuthority("test", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return cert
}

func ours(cluster, server, token string, ca []byte) []byte {
	return testca.Must(kubeconfig.Config{Cluster: cluster, User: "admin", Server: server, CA: ca, Token: token, Mergeable: true}.YAML())
}

func put(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func text(path string) string { return string(testca.Must(os.ReadFile(path))) }

func load(t testing.TB, data string) (config clientcmdv1.Config) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(data), &config); err != nil {
		t.Fatalf("%v:\n%s", err, data)
	}
	return config
}

func merge(t *testing.T, added []byte, paths ...string) *Result {
	t.Helper()
	result, err := Merge(t.Context(), paths, added, false)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestAMergeKeepsEveryLineAndCanBeRepeated(t *testing.T) {
	dir, ca := t.TempDir(), newCA(t)
	path, link := put(t, filepath.Join(dir, "real"), theirs), filepath.Join(dir, "config")
	if err := errors.Join(os.Symlink(path, link), os.Chmod(path, 0o640)); err != nil {
		t.Fatal(err)
	}
	if got := merge(t, ours("prod", "https://a", "one", ca), link); *got != (Result{Context: "admin@prod", Path: link, Exposed: true}) {
		t.Errorf("the result is %+v", got)
	}
	first := text(path)
	for line := range strings.Lines(theirs) {
		if !strings.Contains(first, line) {
			t.Errorf("%q is gone:\n%s", line, first)
		}
	}
	if got := merge(t, ours("prod", "https://a", "one", ca), link); !got.Replaced || text(path) != first {
		t.Errorf("a second merge gave %+v:\n%s", got, text(path))
	}

	put(t, path, strings.NewReplacer("    cluster: prod\n", "    cluster: prod\n    namespace: shop\n",
		"    server: https://a\n", "    server: https://a\n    proxy-url: socks5://p\n", "token: one", "password: old").Replace(first))
	merge(t, ours("prod", "https://a", "two", slices.Concat(newCA(t), ca)), link)
	got := load(t, text(path))
	if user := got.AuthInfos[1].AuthInfo; len(got.AuthInfos) != 2 || user.Token != "two" || user.Password != "" ||
		got.Contexts[1].Context.Namespace != "shop" || got.Clusters[1].Cluster.ProxyURL != "socks5://p" || got.CurrentContext != "home" {
		t.Errorf("after a merge with a new token and a second CA:\n%s", text(path))
	}
	if mode, left := testca.Must(os.Stat(path)).Mode(), testca.Must(os.ReadDir(dir)); mode != 0o640 || len(left) != 2 {
		t.Errorf("the mode is %v, and the folder has %v", mode, left)
	}
}

func TestEachEntryGoesWhereKubectlWouldPutIt(t *testing.T) {
	dir, ca := t.TempDir(), newCA(t)
	missing, first, last := filepath.Join(dir, "no", "missing"), filepath.Join(dir, "first"), filepath.Join(dir, "new", "last")
	t.Setenv("KUBECONFIG", strings.Join([]string{missing, "", first, last, first}, string(filepath.ListSeparator)))
	paths := testca.Must(Paths())
	if got := merge(t, ours("prod", "https://a", "one", ca), paths...); got.Path != last || !got.Current || got.Exposed {
		t.Errorf("with no file, the result is %+v", got)
	}
	put(t, first, theirs)
	if got := merge(t, ours("prod", "https://a", "two", ca), paths...); got.Path != last || got.Current || text(first) != theirs {
		t.Errorf("with the entries in the last file, the result is %+v", got)
	}
	if got := merge(t, ours("test", "https://b", "three", ca), paths...); got.Path != first {
		t.Errorf("with new entries, the result is %+v", got)
	}
	if _, err := os.Stat(filepath.Dir(missing)); err == nil {
		t.Error("it made a folder for a file that it did not write")
	}
	t.Setenv("KUBECONFIG", "")
	t.Setenv("HOME", dir)
	if got := testca.Must(Paths()); !slices.Equal(got, []string{filepath.Join(dir, ".kube", "config")}) {
		t.Errorf("the default is %v", got)
	}
}

func TestWhatMayBeAnotherClustersIsReplacedOnlyOnRequest(t *testing.T) {
	ca := newCA(t)
	added := ours("prod", "https://a", "new", ca)
	same := "clusters: [{name: prod, cluster: {server: 'https://a', certificate-authority: ca}}]\n"
	for says, old := range map[string]string{
		"another server":                string(ours("prod", "https://b", "old", ca)),
		"another CA":                    string(ours("prod", "https://a", "old", newCA(t))),
		`no cluster "prod"`:             "users: [{name: admin@prod, user: {token: old}}]",
		`context "admin@prod" with the`: same + "contexts: [{name: admin@prod, context: {cluster: x, user: z}}]",
		`context "theirs" with the`:     same + "contexts: [{name: theirs, context: {cluster: x, user: admin@prod}}]",
	} {
		dir := t.TempDir()
		put(t, filepath.Join(dir, "ca"), string(ca))
		paths := []string{put(t, filepath.Join(dir, "first"), theirs), put(t, filepath.Join(dir, "second"), old)}
		_, err := Merge(t.Context(), paths, added, false)
		if !errors.Is(err, ErrTaken) || !strings.Contains(err.Error(), says) || text(paths[0]) != theirs || text(paths[1]) != old {
			t.Errorf("%s: %v", says, err)
		}
		testca.Must(Merge(t.Context(), paths, added, true))
		both := text(paths[0]) + text(paths[1])
		if !strings.Contains(both, base64.StdEncoding.EncodeToString(ca)) || strings.Contains(both, "certificate-authority: ca") ||
			!strings.Contains(both, "token: new") || strings.Contains(both, "https://b") {
			t.Errorf("%s, overwritten:\n%s", says, both)
		}
	}
}

var damagedFiles = []string{
	theirs[:len(theirs)-40] + "\n\t[hunter2", theirs + theirs, theirs + "---\n" + theirs, "hunter2", "- hunter2", "users: hunter2",
	"users: [{name: a, user: {client-key-data: hunter2!}}]", "users: [{name: a}, {name: a}]", "users: *hunter2",
	"apiVersion: eyewall/v1\nkind: Credentials\nkey: hunter2", "\x00\x01hunter2", "Users: [{name: a, user: {token: hunter2}}]",
}

func TestADamagedFileStaysAsItIsAndIsNotQuoted(t *testing.T) {
	added := ours("prod", "https://a", "new", newCA(t))
	for _, old := range damagedFiles {
		path := put(t, filepath.Join(t.TempDir(), "config"), old)
		_, err := Merge(t.Context(), []string{path}, added, true)
		if err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "hunter2") || text(path) != old {
			t.Errorf("%q: %v", old, err)
		}
	}
}

var oddFiles = []string{
	"", "# Only a comment.", "---\n", "{}", "null", theirs + "---\n", strings.ReplaceAll(theirs, "\n", "\r\n"), "\ufeff" + theirs,
	"apiVersion: v1\nclusters: null\ncontexts: []\ncurrent-context: \"\"\nkind: Config\npreferences: {}\nusers: # None.\n",
	"{\n\t\"kind\": \"Config\",\n\t\"users\": [{\"name\": \"123\", \"user\": {\"token\": \"no\"}}]\n}",
	"clusters:\n- {name: prod, cluster: &c {server: 'https://old'}}\n- {name: twin, cluster: *c}\n- {name: more, cluster: {<<: *c}}",
}

func TestEveryLayoutOfAFileTakesAMerge(t *testing.T) {
	added := ours("prod", "https://a", "new", newCA(t))
	for _, old := range oddFiles {
		if err := mergeAndCompare(t, old, added); err != nil {
			t.Errorf("%q: %v", old, err)
		}
	}
}

func FuzzAMergeAddsOrChangesNothing(f *testing.F) {
	added := ours("prod", "https://a", "new", newCA(f))
	for _, old := range slices.Concat(oddFiles, damagedFiles) {
		f.Add(old)
	}
	f.Fuzz(func(t *testing.T, old string) { _ = mergeAndCompare(t, old, added) })
}

// mergeAndCompare returns Merge's error, and fails the test if anything was lost.
func mergeAndCompare(t *testing.T, old string, added []byte) error {
	path := put(t, filepath.Join(t.TempDir(), "config"), old)
	if _, err := Merge(t.Context(), []string{path}, added, true); err != nil {
		if text(path) != old {
			t.Errorf("%q was changed by a merge that failed", old)
		}
		return err
	}
	before, after := load(t, old), load(t, text(path))
	kept := has(after.Clusters, before.Clusters, func(c clientcmdv1.NamedCluster) bool { return c.Name == "prod" }) &&
		has(after.AuthInfos, before.AuthInfos, func(u clientcmdv1.NamedAuthInfo) bool { return u.Name == "admin@prod" }) &&
		has(after.Contexts, before.Contexts, func(c clientcmdv1.NamedContext) bool { return c.Name == "admin@prod" })
	if !kept || after.CurrentContext == "" || json.Valid([]byte(old)) && !json.Valid([]byte(text(path))) {
		t.Errorf("%q became:\n%s", old, text(path))
	}
	return nil
}

// has reports whether after has the new entry, and all the others of before.
func has[T any](after, before []T, isNew func(T) bool) bool {
	return slices.ContainsFunc(after, isNew) &&
		slices.EqualFunc(slices.DeleteFunc(after, isNew), slices.DeleteFunc(before, isNew), func(a, b T) bool { return reflect.DeepEqual(a, b) })
}

func TestMergesTakeTurnsWithEachOtherAndWithKubectl(t *testing.T) {
	path, ca := filepath.Join(t.TempDir(), "kube", "config"), newCA(t)
	var merges sync.WaitGroup
	for i := range 6 {
		merges.Go(func() {
			if _, err := Merge(t.Context(), []string{path}, ours(fmt.Sprint("c", i), "https://a", "t", ca), false); err != nil {
				t.Error(err)
			}
		})
	}
	merges.Wait()
	before := text(path)
	if got := load(t, before); len(got.Contexts) != 6 {
		t.Errorf("six merges left:\n%s", before)
	}
	lock := put(t, path+".lock", "")
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	_, err := Merge(ctx, []string{path}, ours("late", "https://a", "t", ca), false)
	if err == nil || !strings.Contains(err.Error(), lock) || text(path) != before || text(lock) != "" {
		t.Errorf("under another's lock: %v", err)
	}
}
