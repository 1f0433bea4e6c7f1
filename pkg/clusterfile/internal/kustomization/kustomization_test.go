package kustomization

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func build(t *testing.T, files map[string]string) (string, error) {
	t.Helper()
	dir, tree := t.TempDir(), fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(dir, tree); err != nil {
		t.Fatal(err)
	}
	return Build(dir + "/app")
}

const (
	top    = "app/kustomization.yaml"
	secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {a: hunter2}\n"
)

func TestAnOverlayIsBuiltAndSorted(t *testing.T) {
	got, err := build(t, map[string]string{
		top:                       "resources: [../base]\nnamespace: prod\n",
		"base/kustomization.yaml": "resources: [all.yaml]\n",
		"base/all.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: s}}\n---\n" +
			"{apiVersion: v1, kind: Namespace, metadata: {name: a}}",
	})
	const want = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: prod\n---\n" +
		"apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\n  namespace: prod\n"
	if err != nil || got != want {
		t.Errorf("got %v and:\n%s", err, got)
	}
}

func TestAnErrorNamesTheCauseAndNoSecret(t *testing.T) {
	const generator, patched = "{name: s, literals: [a=hunter2]}", "resources: [s.yaml]\npatches: "
	for _, tc := range []struct{ kustomization, file, want string }{
		{"resources: [absent.yaml]", "", "absent.yaml"},
		{"resource: [s.yaml]", "", `unknown field "resource"`},
		{"resources: [../outside.yaml]", "", "is not in or below"},
		{"helmCharts: [{name: a}]", "", "an addon with chart"},
		{"secretGenerator: [{name: s, literals: [a=hunter2, hunter2]}]", "", "expected key=value"},
		{"secretGenerator: [" + generator + ", " + generator + "]", "", "behavior must be merge or replace"},
		{"secretGenerator: [{name: s, envs: [s.yaml]}]", "a=hunter2\xff", "invalid utf8"},
		{"resources: [s.yaml]", strings.Replace(secret, "name: s", "", 1), "missing metadata.name"},
		{"resources: [s.yaml]", strings.Replace(secret, "kind: Secret", "", 1), "missing kind"},
		{"resources: [s.yaml]", secret + "b: [hunter2,\n", "s.yaml"},
		{"resources: [s.yaml]", "hunter2", "s.yaml"},
		{"resources: [s.yaml]", secret + "data: {[hunter2]: a}", "a key that is not text"},
		{patched + "[{patch: 'a: hunter2'}]", secret, "unable to parse SM or JSON patch"},
		{patched + "[{patch: 'a: hunter2', path: s.yaml}]", secret, "can't be set at the same time"},
		{patched + `[{patch: '[{"op": "add", "path": "/a", "value": "hunter2"}]'}]`, secret, "must specify a target"},
		{patched + "[{patch: '{apiVersion: v1, kind: Secret, metadata: {name: z}, data: {a: hunter2}}'}]", secret, "no resource matches"},
		{"resources: [s.yaml]\nreplacements: [{source: {kind: Secret, fieldPath: stringData.a.b}, targets: [{select: {kind: Secret}}]}]",
			secret, "replacement source"},
	} {
		_, err := build(t, map[string]string{top: tc.kustomization, "app/s.yaml": tc.file, "outside.yaml": secret})
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q and no secret", tc.kustomization, err, tc.want)
		}
		t.Log(err)
	}
}
