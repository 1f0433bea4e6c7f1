package kubemerge

import (
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

const theirs = `apiVersion: v1
kind: Config
current-context: home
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

func use(t *testing.T, paths ...string) {
	t.Setenv("KUBECONFIG", strings.Join(paths, string(filepath.ListSeparator)))
}

func merge(t *testing.T, added []byte, paths ...string) *Result {
	t.Helper()
	use(t, paths...)
	result, err := Merge(added, false)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestAMergeKeepsEveryEntryAndCanBeRepeated(t *testing.T) {
	dir, ca := t.TempDir(), newCA(t)
	path, link := put(t, filepath.Join(dir, "real"), theirs), filepath.Join(dir, "config")
	if err := errors.Join(os.Symlink(path, link), os.Chmod(path, 0o640)); err != nil {
		t.Fatal(err)
	}
	if got := merge(t, ours("prod", "https://a", "one", ca), link); *got != (Result{Context: "admin@prod", Path: link, Exposed: true}) {
		t.Errorf("the result is %+v", got)
	}
	first := text(path)
	was, is := load(t, theirs), load(t, first)
	if !reflect.DeepEqual([]any{was.Clusters[0], was.AuthInfos[0], was.Contexts[0]}, []any{is.Clusters[0], is.AuthInfos[0], is.Contexts[1]}) {
		t.Errorf("their entries have changed:\n%s", first)
	}
	if got := merge(t, ours("prod", "https://a", "one", ca), link); !got.Replaced || text(path) != first {
		t.Errorf("a second merge gave %+v:\n%s", got, text(path))
	}

	put(t, path, strings.NewReplacer("    cluster: prod\n", "    cluster: prod\n    namespace: shop\n",
		"    server: https://a\n", "    server: https://a\n    proxy-url: socks5://p\n", "token: one", "password: old").Replace(first))
	merge(t, ours("prod", "https://a", "two", slices.Concat(newCA(t), ca)), link)
	got := load(t, text(path))
	if user := got.AuthInfos[1].AuthInfo; len(got.AuthInfos) != 2 || user.Token != "two" || user.Password != "" ||
		got.Contexts[0].Context.Namespace != "shop" || got.Clusters[1].Cluster.ProxyURL != "socks5://p" || got.CurrentContext != "home" {
		t.Errorf("after a merge with a new token and a second CA:\n%s", text(path))
	}
	if mode, left := testca.Must(os.Stat(path)).Mode(), testca.Must(os.ReadDir(dir)); mode != 0o640 || len(left) != 2 {
		t.Errorf("the mode is %v, and the folder has %v", mode, left)
	}
}

func TestEachEntryGoesWhereKubectlWouldPutIt(t *testing.T) {
	dir, ca := t.TempDir(), newCA(t)
	missing, first, last := filepath.Join(dir, "no", "missing"), filepath.Join(dir, "first"), filepath.Join(dir, "new", "last")
	paths := []string{missing, "", first, last, first}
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
		use(t, paths...)
		_, err := Merge(added, false)
		if !errors.Is(err, ErrTaken) || !strings.Contains(err.Error(), says) || text(paths[0]) != theirs || text(paths[1]) != old {
			t.Errorf("%s: %v", says, err)
		}
		testca.Must(Merge(added, true))
		both := text(paths[0]) + text(paths[1])
		if !strings.Contains(both, base64.StdEncoding.EncodeToString(ca)) || strings.Contains(both, "certificate-authority: ca") ||
			!strings.Contains(both, "token: new") || strings.Contains(both, "https://b") {
			t.Errorf("%s, overwritten:\n%s", says, both)
		}
	}
}

func TestADamagedFileStaysAsItIsAndIsNotQuoted(t *testing.T) {
	added := ours("prod", "https://a", "new", newCA(t))
	for _, old := range []string{
		theirs[:len(theirs)-40] + "\n\t[hunter2", "hunter2", "- hunter2", "users: hunter2", "users: *hunter2", "\x00\x01hunter2",
		"users: [{name: a, user: {client-key-data: hunter2!}}]", "users: [{name: a}, {name: a, user: {token: hunter2}}]",
		"apiVersion: eyewall/v1\nkind: Credentials\nkey: hunter2",
	} {
		path := put(t, filepath.Join(t.TempDir(), "config"), old)
		use(t, path)
		_, err := Merge(added, true)
		if err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "hunter2") || text(path) != old {
			t.Errorf("%q: %v", old, err)
		}
	}
}

func TestAMergeRespectsKubectlsLock(t *testing.T) {
	path := put(t, filepath.Join(t.TempDir(), "config"), theirs)
	lock := put(t, path+".lock", "")
	use(t, path)
	_, err := Merge(ours("prod", "https://a", "t", newCA(t)), false)
	if err == nil || !strings.Contains(err.Error(), lock) || text(path) != theirs {
		t.Errorf("under another's lock: %v", err)
	}
}
