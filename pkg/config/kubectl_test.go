package config

import (
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const jsonMap = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "j"}}`

func loadFiles(texts ...string) (*Cluster, error) {
	names, files := []string{"a", "b"}[:len(texts)], map[string]string{}
	for i, name := range names {
		files[name] = texts[i]
	}
	return loadWith(minimal+"addons: [{name: x, files: ["+strings.Join(names, ", ")+"]}]", files)
}

func TestATextIsStoredAsItIsUnlessKubectlReadsItOtherwise(t *testing.T) {
	for _, text := range []string{
		"# A comment.\n" + configMap("a") + "kind: ConfigMap\n---\n" + jsonMap + "\n",
		jsonMap + "\n---\n" + configMap("a"),
		// kubectl refuses these, or overlooks an object.
		"--- " + jsonMap + "\n",
		"%YAML 1.2\n---\n" + configMap("a"),
		configMap("a") + "\u0085---\u0085" + configMap("b"),
		configMap("a") + "---\n{apiVersion: example.com/v1, kind: Basket, metadata: {name: b}, items: []}",
		"{apiVersion: example.com/v1, kind: Basket, metadata: {name: b}, items: [{fruit: fig}]}",
	} {
		if c, err := loadFiles(text); err != nil || c.Addons[0].Manifest != text {
			t.Errorf("got %v, or another text, for:\n%s", err, text)
		}
	}
}

func TestAStoredManifestKeepsItsMeaning(t *testing.T) {
	text := configMap("a") + "data: {on: b}\n"
	holding, older := mustLoad(t, minimal), mustLoad(t, minimal)
	holding.Addons, older.Release = []Addon{{Name: "x", Manifest: text}}, release.FromProto(&pb.Release{Renderer: 4})
	for live, want := range map[*Cluster]string{nil: `"true": b`, holding: text, older: text} {
		c, err := Load([]byte(minimal+"addons:"+addonOf("name: x", text)), Options{Live: live})
		if err != nil || !strings.Contains(c.Addons[0].Manifest, want) {
			t.Errorf("got %v, or a manifest without %q", err, want)
		}
	}
	if c, err := Replace(mustLoad(t, minimal), holding); err != nil || c.Addons[0].Manifest != text {
		t.Errorf("a rollback gave %v, or another text", err)
	}
}

func TestAnExactCopyOfAnObjectIsDropped(t *testing.T) {
	c, err := loadFiles(configMap("j")+"---\n"+configMap("a")+"---\n"+configMap("a"), jsonMap)
	if err != nil || objectNames(t, c.Addons[0]) != "j a" {
		t.Fatalf("got %v, %v", c, err)
	}
	wantRoundTrips(t, c)
}

func TestMistakesInWhatOnlyKubectlReadsHaveTheirLines(t *testing.T) {
	for text, want := range map[string]string{
		jsonMap + "\n\n" + `{"apiVersion": "v1", "kind": "Secret"}`:            "a:3: addons[0].files[0]: metadata.name: is required",
		jsonMap + "\n" + jsonMap[:len(jsonMap)-1] + `, "data": {}}`:            `a:2: addons[0].files[0]: ConfigMap "j" is already in`,
		jsonMap + "\n---\n" + configMap("a") + "data:\n\ta: hunter2":           "a:7: addons[0].files[0]: this line is indented with a tab",
		configMap("a") + "data: {a: b, a: hunter2}\n---#\n" + configMap("b/c"): "a:8: addons[0].files[0]: metadata.name: cannot be part",
		configMap("a") + configMap("b"):                                        `a:6: addons[0].files[0]: metadata: is given twice…"---"`,
		"--- " + jsonMap + "\n---\n" + configMap("a") + "data: {a: b, a: c}\n": "a:6: addons[0].files[0]: data.a: is given twice",
	} {
		_, err := loadFiles(text)
		wantErrors(t, err, want)
	}
}

// What ctl stores is loaded again by the leader, and read by every later release.
func FuzzAStoredManifestIsSettled(f *testing.F) {
	for _, text := range []string{
		jsonMap + jsonMap, configMap("a") + "data: {y: 1e21, a: b, a: !c d, '<<': \"\\u2028 \\n\"}\n---#\n" + jsonMap,
		`{"apiVersion": "v1", "kind": "SecretList", "items": [{"metadata": {"name": "a"}, "b": 1.0}]}`, configMap("a") + "b: |\n c",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := loadFiles(text)
		if err != nil {
			return
		}
		stored := c.Addons[0]
		if _, err := stored.Objects(); err != nil || storable(stored.Manifest) != stored.Manifest {
			t.Errorf("got %v, or another text, for:\n%s", err, stored.Manifest)
		}
	})
}
