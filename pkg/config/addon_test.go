package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func objectNames(t *testing.T, a Addon) string {
	t.Helper()
	objects, err := a.Objects()
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, object := range objects {
		names = append(names, object.GetName())
	}
	return strings.Join(names, " ")
}

func TestFilesTakesFoldersAndPatterns(t *testing.T) {
	// The folder's own name must not be taken for a pattern.
	dir := filepath.Join(t.TempDir(), "[prod]")
	tree := fstest.MapFS{}
	for name, object := range map[string]string{
		"top.yaml": "top", "m/b.yml": "b", "m/a.YAML": "a", "m/10.json": "ten", "m/notes.txt": "notes", "m/.#a.yaml": "hidden",
		"m/sub/c.yaml": "c", "m/sub/deep/d.yaml": "d", "m/.git/e.yaml": "hidden", "odd[1].yaml/f.yaml": "f", "docs/README.md": "readme",
		"k/kustomization.yaml": "k", "k/patch.yaml": "patch", "chart/Chart.yaml": "chart",
	} {
		tree[name] = &fstest.MapFile{Data: []byte(configMap(object))}
	}
	if err := errors.Join(os.CopyFS(dir, tree), os.Mkdir(filepath.Join(dir, "links"), 0o700),
		os.Symlink("absent", filepath.Join(dir, "links/broken.yaml")), os.Symlink("..", filepath.Join(dir, "m/sub/loop"))); err != nil {
		t.Fatal(err)
	}
	load := func(files string) (*Cluster, error) {
		path := filepath.Join(dir, "c.yaml")
		if err := os.WriteFile(path, []byte(minimal+"addons: [{name: x, files: ["+files+"]}]"), 0o600); err != nil {
			t.Fatal(err)
		}
		return LoadFile(path, nil, nil)
	}
	for files, want := range map[string]string{
		"m":                          "ten a b",
		"m/sub/, ./m":                "c ten a b",
		"m/b.yml, m, m/sub/../b.yml": "b ten a",
		".":                          "top",
		"'*.yaml'":                   "f top",
		"'m/*'":                      "ten a b c",
		"'m/*.txt'":                  "notes",
		"'m/[a-b].*'":                "a b",
		"'*/sub/?.yaml'":             "c",
		"'m/**'":                     "ten a b c d",
		"'m/**/*.yaml'":              "c d",
		"'odd[1].yaml'":              "f",
		"k/patch.yaml":               "patch",
	} {
		if c, err := load(files); err != nil {
			t.Errorf("%s: %v", files, err)
		} else if got := objectNames(t, c.Addons[0]); got != want {
			t.Errorf("%s gives %q, want %q", files, got, want)
		}
	}
	for files, want := range map[string]string{
		"docs":         `"docs" is a folder with no .yaml`,
		"'m/*.yamll'":  "matches no manifest",
		"'absent/*'":   `needs the folder "absent"`,
		"'m/[a.yaml'":  "is not a valid pattern",
		"k":            "give that folder as kustomize",
		"'k/*.yaml'":   "give that folder as kustomize",
		"chart":        "give that folder as chart.path",
		"links":        `cannot read "links/broken.yaml"`,
		"''":           "names nothing",
		"m/absent.yml": `cannot read "m/absent.yml"`,
	} {
		_, err := load("top.yaml, " + files)
		wantErrors(t, err, "…c.yaml:3: addons[0].files[1]: …"+want)
	}
}

func TestAnAddonHasOneSource(t *testing.T) {
	load := func(fields string) (*Cluster, error) {
		kustomize := func(dir string) (string, error) {
			if dir != filepath.Join("prod", "good") {
				return "", errors.New("it is broken")
			}
			return configMap("built"), nil
		}
		opts := Options{Filename: "prod/c.yaml", Generators: Generators{Kustomize: kustomize}}
		return Load([]byte(minimal+"addons: [{name: x, "+fields+"}]"), opts)
	}
	c, err := load("kustomize: good")
	if err != nil || objectNames(t, c.Addons[0]) != "built" {
		t.Fatalf("got %v, %v", c, err)
	}
	wantRoundTrips(t, c)
	for fields, want := range map[string]string{
		"enable: true":                             ": has no manifest; give manifest, files, chart or kustomize",
		"kustomize: bad":                           `.kustomize: cannot build "bad": it is broken`,
		"kustomize: good, manifest: a":             ".kustomize: cannot be combined with manifest",
		"kustomize: good, files: [a]":              ".kustomize: cannot be combined with files",
		"kustomize: good, rendered: {revision: 1}": ".rendered: …cannot be combined with kustomize",
		"files: [a], rendered: {revision: 1}":      ".rendered: …cannot be combined with files",
		"kustomize: good, namespace: Prod":         `.namespace: "Prod" is not a valid namespace`,
	} {
		_, err := load(fields)
		wantErrors(t, err, "prod/c.yaml:3: addons[0]"+want)
	}
	_, err = loadWith(minimal+"addons: [{name: x, kustomize: good}]", nil)
	wantErrors(t, err, "c.yaml:3: addons[0].kustomize: only ctl builds")
}

// addonOf returns an item of addons, on one line.
func addonOf(fields string, objects ...string) string {
	return fmt.Sprintf("\n- {%s, manifest: %q}", fields, strings.Join(objects, "\n---\n"))
}

const (
	aRole   = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}}"
	aCustom = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}"
)

func definitionOf(scope string) string {
	return "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, " +
		"spec: {group: example.com, names: {kind: Widget}, scope: " + scope + "}}"
}

func TestWhichObjectsAreDuplicates(t *testing.T) {
	const one, two, chart = "name: a, namespace: one", "name: b, namespace: two", "name: c, rendered: {revision: 1}"
	plain := configMap("a")
	hook := func(moment string) string { return configMap("a, annotations: {helm.sh/hook: " + moment + "}") }
	for addons, duplicate := range map[string]bool{
		addonOf(one, plain) + addonOf(two, plain):                                                      false,
		addonOf(one, plain) + addonOf("name: b", plain):                                                false,
		addonOf(one, plain) + addonOf(two, configMap("a, namespace: one")):                             true,
		addonOf(one, plain, configMap("a, namespace: one")):                                            true,
		addonOf(one, aRole) + addonOf(two, aRole):                                                      true,
		addonOf(one, aRole) + addonOf("name: b", aRole):                                                true,
		addonOf(one, aCustom) + addonOf(two, aCustom):                                                  false,
		addonOf(one, aCustom) + addonOf(two, aCustom) + addonOf("name: c", definitionOf("Cluster")):    true,
		addonOf(one, aCustom) + addonOf(two, aCustom) + addonOf("name: c", definitionOf("Namespaced")): false,
		addonOf(chart, hook("pre-install"), plain, hook("pre-upgrade")):                                false,
		addonOf(chart, plain, hook("pre-install"), plain+"data: {}"):                                   true,
		addonOf(chart, hook("pre-install")) + addonOf("name: b", plain):                                true,
		addonOf("name: a", hook("pre-install"), plain):                                                 true,
	} {
		_, err := Load([]byte(minimal+"addons:"+addons), Options{})
		if duplicate != (err != nil) || duplicate && !strings.Contains(err.Error(), "is already in addon") {
			t.Errorf("got %v for:%s", err, addons)
		}
	}
}

func TestWarningsOfNamespaces(t *testing.T) {
	const team = "{apiVersion: v1, kind: Namespace, metadata: {name: team}}"
	plain := configMap("a")
	inTeam := addonOf("name: a, namespace: team", plain)
	for _, tc := range [][2]string{
		{addonOf("name: a", plain), `addons.a: ConfigMap "a" names no namespace, so it goes into default`},
		{addonOf("name: a", aCustom, plain, definitionOf("Namespaced")), `addons.a: Widget "a" and 1 more name no namespace`},
		{addonOf("name: a", aRole, aCustom, configMap("a, namespace: team")), ""},
		{addonOf("name: a, namespace: default", plain), ""},
		{addonOf("name: a, enable: false", plain), ""},
		{addonOf("name: a, namespace: kube-system", configMap("coredns")), `addons.a: ConfigMap "coredns" is also an object of`},
		{inTeam + addonOf("name: b", team), ""},
		{inTeam + addonOf("name: b, enable: false", team), ""},
		{inTeam + addonOf("name: b, dependsOn: [a]", team), "addons.a: its namespace comes from the addon b"},
		{addonOf("name: a, namespace: team, enable: false", plain) + addonOf("name: b", configMap("b, namespace: team")),
			`addons.b: needs the namespace "team"`},
	} {
		addons, want := tc[0], tc[1]
		got := mustLoad(t, minimal+"addons:"+addons).Warnings()
		if len(got) != min(1, len(want)) || want != "" && !strings.HasPrefix(got[0], want) {
			t.Errorf("got %q, want %q, for:%s", got, want, addons)
		}
	}
}
