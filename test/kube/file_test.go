package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// loadAddons writes files to a folder, beside a cluster file with the given list of addons, and loads that.
func (c *cluster) loadAddons(addons string, files map[string]string) (loaded *config.Cluster, dir string) {
	c.Helper()
	dir = c.TempDir()
	for name, text := range files {
		writeFile(filepath.Join(dir, name), []byte(c.expand(text)))
	}
	path := filepath.Join(dir, "cluster.yaml")
	writeFile(path, []byte(c.expand("name: a\nkubernetesVersion: v1.34.3\naddons: "+addons)))
	loaded, err := config.LoadFile(path, nil, nil)
	c.ok(err)
	return loaded, dir
}

// renderAddons returns the user's addons as the applier gets them.
func (c *cluster) renderAddons(loaded *config.Cluster) []*pb.Addon {
	c.Helper()
	token := render.Key{Public: []byte("abcdef"), Secret: []byte("abcdef.0123456789abcdef")}
	spec, err := render.Addons(&render.Target{
		Configs: render.Uniform(loaded), Keys: render.Keys{BootstrapToken: render.Keyring{Signer: token, Accepted: []render.Key{token}}},
	})
	c.ok(err)
	all := spec.GetApplier().GetAddons()
	return all[len(all)-len(loaded.Addons):]
}

func TestAnAddonLandsInItsNamespace(t *testing.T) {
	c := newCluster(t)
	const role = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}`
	files := map[string]string{
		"app/a.yaml": configMapIn("", "$NS-own", "1") + "\n---\n" + configMap("elsewhere", "1") + "\n---\n" + role,
		"app/b.yaml": strings.Replace(widget, "namespace: $NS, ", "", 1) + "\n---\n" + widgetCRD,
		"more.yaml":  configMapIn("", "$NS-more", "1"),
	}
	loaded, _ := c.loadAddons("[{name: app, namespace: $NS-new, files: [app/a.yaml, app/b.yaml]}, "+
		"{name: more, namespace: kube-public, files: [more.yaml]}]", files)
	a := c.newApplier()
	a.apply(c.renderAddons(loaded)...)
	moving := []string{configMapIn("$NS-new", "$NS-own", ""), strings.Replace(widget, "namespace: $NS", "namespace: $NS-new", 1)}
	c.wantExists(true, moving...)
	c.wantExists(true, namespace("$NS-new"), configMap("elsewhere", ""), role, configMapIn("kube-public", "$NS-more", ""))
	c.wantExists(false, configMapIn("default", "$NS-own", ""))
	c.wantField("", namespace("kube-public"), "metadata", "labels", "eyewall.io/addon")
	if t.Failed() {
		return
	}

	// A new namespace moves what lived in the old one, and nothing else.
	uid := c.field(role, "metadata", "uid")
	loaded, _ = c.loadAddons("[{name: app, namespace: $NS, files: [app]}]", files)
	a.apply(c.renderAddons(loaded)...)
	c.eventually("the old copies are pruned", func() bool { return c.get(moving[0]) == nil && c.get(moving[1]) == nil })
	c.wantExists(true, configMap("$NS-own", ""), widget, namespace("$NS-new"))
	c.wantField(uid, role, "metadata", "uid")
}

func TestEachKindHasTheScopeThatTheApiserverGivesIt(t *testing.T) {
	c := newCluster(t)
	_, groups, err := must(discovery.NewDiscoveryClientForConfig(c.server.config)).ServerGroupsAndResources()
	if !discovery.IsGroupDiscoveryFailedError(err) {
		c.ok(err)
	}
	var manifest strings.Builder
	want := map[string]string{}
	for _, group := range groups {
		name, _, _ := strings.Cut(group.GroupVersion, "/")
		for _, resource := range group.APIResources {
			// Other tests leave kinds of their own.
			if strings.Contains(resource.Name, "/") || strings.Contains(name, ".") && !strings.HasSuffix(name, ".k8s.io") {
				continue
			}
			id := fmt.Sprint("o", len(want))
			fmt.Fprintf(&manifest, "---\n{apiVersion: %s, kind: %s, metadata: {name: %s}}\n", group.GroupVersion, resource.Kind, id)
			want[id] = map[bool]string{true: "kube-public"}[resource.Namespaced]
		}
	}
	loaded, _ := c.loadAddons("[{name: all, namespace: kube-public, files: [all.yaml]}]", map[string]string{"all.yaml": manifest.String()})
	objects := c.renderAddons(loaded)[0].GetObjects()
	if len(objects) != len(want) || len(want) < 50 {
		t.Fatalf("got %d objects for %d kinds", len(objects), len(want))
	}
	for _, data := range objects {
		var object unstructured.Unstructured
		if c.ok(object.UnmarshalJSON(data)); object.GetNamespace() != want[object.GetName()] {
			t.Errorf("a %s has the namespace %q, want %q", object.GetKind(), object.GetNamespace(), want[object.GetName()])
		}
	}
}

func TestAFolderIsReadAsKubectlReadsIt(t *testing.T) {
	c := newCluster(t)
	head := func(name string) string {
		return "apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: $NS, name: " + name + "}\n"
	}
	object := func(name, more string) string {
		return `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "$NS", "name": "` + name + `"}` + more + "}"
	}
	list := func(kind, more string, items ...string) string {
		return `{"apiVersion": "v1", "kind": "` + kind + `", ` + more + `"items": [` + strings.Join(items, ", ") + "]}"
	}
	files := map[string]string{}
	for name, text := range map[string]string{
		"plain.yaml":      "# A comment.\n---\n" + head("a") + "---\n---\n# None.\n--- # More.\n" + head("b") + "...\n---\nnull\n",
		"windows.yml":     "\ufeff" + strings.ReplaceAll(head("c")+"data:\n  a: |\n    b\n---\n"+head("d"), "\n", "\r\n"),
		"stream.json":     object("e", "") + object("f", `, "data": {"a": "\ud83d\ude00\/"}`) + "\n\t" + object("g", ""),
		"mixed.yaml":      object("h", `, "data": {"a": "\/"}`) + "\n---\n" + head("i"),
		"repeats.yaml":    head("j") + "data: {a: b}\ndata: {c: d, c: e}\nkind: ConfigMap\n",
		"repeats.json":    object("k", `, "data": {"a": "b", "a": "c"}`),
		"separators.yaml": head("l") + "---#a\n" + head("m") + "---\u00a0\n" + head("nn") + "---\n\ufeff# Appended.\n" + head("o"),
		"typed-list.json": list("ConfigMapList", "", `{"metadata": {"namespace": "$NS", "name": "p"}}`),
		"named-list.json": list("List", `"metadata": {"name": "all"}, `, object("q", "")),
		"empty-list.json": list("List", ""),
		"keys.yaml":       head("t") + "data: {on: a, n: b, 0x10: c, 1.50: d, 010: e}\n",
		"values.yaml": head("u") + "x: [yes, yEs, 0o14, 014, 1_000, 1e3, 1.0, .5, 0b11, 12:30, 2024-01-02, ~, =, !!str 1, !!binary aGk=, " +
			"18446744073709551615, 1e21, !odd b]\n",
		"merge.yaml":     head("v") + "x: &x {a: b, c: d}\ndata: {a: mine, <<: *x}\n",
		"unended.yaml":   head("w") + "data:\n  a: |\n    no line break follows",
		"label.yaml":     strings.Replace(head("x"), "}", ", labels: {a: oFF}}", 1),
		"README.md":      "Not a manifest.",
		"old.yaml.bak":   head("unread"),
		"sub/inner.yaml": head("unread"),
	} {
		files["m/"+name] = text
	}
	loaded, dir := c.loadAddons("[{name: m, files: [m]}]", files)
	got, err := loaded.Addons[0].Objects()
	c.ok(err)

	kubectl := exec.CommandContext(t.Context(), filepath.Join(c.server.bin, "kubectl"),
		"create", "--dry-run=client", "--validate=false", "-o", "json", "-f", filepath.Join(dir, "m"))
	kubectl.Env, kubectl.Stderr = []string{"HOME=" + c.server.dir, "KUBECONFIG=" + c.server.path("kubeconfig")}, t.Output()
	output, err := kubectl.Output()
	c.ok(err)
	var want []*unstructured.Unstructured
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		want = append(want, &unstructured.Unstructured{})
		c.ok(decoder.Decode(want[len(want)-1]))
	}
	if len(want) != 22 || !slices.EqualFunc(got, want, func(a, b *unstructured.Unstructured) bool { return reflect.DeepEqual(a, b) }) {
		t.Errorf("got  %s\nwant %s", must(json.Marshal(got)), must(json.Marshal(want)))
	}

	// The leader loads what ctl sends, and must store just that.
	again, err := config.Load(loaded.JSON(), config.Options{})
	if c.ok(err); again.Addons[0].Manifest != loaded.Addons[0].Manifest {
		t.Errorf("the manifest changed to:\n%s", again.Addons[0].Manifest)
	}
}
