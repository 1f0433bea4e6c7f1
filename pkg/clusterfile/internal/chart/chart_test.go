package chart

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

type files = map[string]string

const (
	header    = "name: a\nkubernetesVersion: v1.34.3\naddons:\n"
	chartYAML = "apiVersion: v2\nname: app\nversion: 1.0.0\n"
	// local is the addon for the chart that put writes.
	local = "- {name: shop, namespace: team, chart: {path: app, values: {%s}}}\n"
)

// bench is an operator's folder, and the cluster that its file was last applied to.
type bench struct {
	*testing.T
	dir      string
	live     *config.Cluster
	warnings []string
}

func newBench(t *testing.T) *bench {
	dir := t.TempDir()
	for _, variable := range []string{"HELM_CONFIG_HOME", "DOCKER_CONFIG"} {
		t.Setenv(variable, filepath.Join(dir, "helm"))
	}
	t.Setenv("HELM_REPOSITORY_CONFIG", "")
	return &bench{T: t, dir: dir}
}

func (b *bench) write(folder string, content files) {
	b.Helper()
	for name, text := range content {
		path := filepath.Join(b.dir, folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			b.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			b.Fatal(err)
		}
	}
}

// put replaces the chart in the folder app.
func (b *bench) put(content files) {
	b.Helper()
	if err := os.RemoveAll(filepath.Join(b.dir, "app")); err != nil {
		b.Fatal(err)
	}
	b.write("app", files{"Chart.yaml": chartYAML})
	b.write("app", content)
}

func (b *bench) load(addons string) (*config.Cluster, error) {
	b.write("", files{"cluster.yaml": header + addons})
	return config.Generators{Charts: func(in config.ChartInput) (failures map[int]error) {
		b.warnings, failures = Render(b.Context(), in)
		return failures
	}}.LoadFile(filepath.Join(b.dir, "cluster.yaml"), nil, b.live)
}

// apply also checks that neither the same file nor the one from `ctl config get` is then a change.
func (b *bench) apply(addons string) {
	b.Helper()
	loaded, err := b.load(addons)
	if err != nil {
		b.Fatal(err)
	}
	if b.live, err = config.Load(loaded.JSON(), config.Options{Live: b.live}); err != nil {
		b.Fatal(err)
	}
	printed := testca.Must(config.Load(b.live.YAML(), config.Options{Live: b.live}))
	for _, again := range []*config.Cluster{testca.Must(b.load(addons)), printed} {
		if changes := config.Diff(b.live, again); len(changes) > 0 {
			b.Fatalf("the same file changes %v:\n%s\n%s", changes, b.live.Addons[0].Manifest, again.Addons[0].Manifest)
		}
	}
}

func (b *bench) applyValues(values string) {
	b.Helper()
	b.apply(fmt.Sprintf(local, values))
}

func (b *bench) refuses(addons string, phrases ...string) {
	b.Helper()
	_, err := b.load(addons)
	if err == nil || strings.Contains(err.Error(), password) {
		b.Fatalf("want an error with %q and no password, and got %v", phrases, err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			b.Errorf("want %q in: %v", phrase, err)
		}
	}
}

func (b *bench) objects() map[string]*unstructured.Unstructured {
	byName := map[string]*unstructured.Unstructured{}
	for _, addon := range b.live.Addons {
		for _, object := range testca.Must(addon.Objects()) {
			byName[object.GetName()] = object
		}
	}
	return byName
}

// data returns that of a ConfigMap or a Secret, in the clear.
func (b *bench) data(name string) map[string]string {
	b.Helper()
	object := b.objects()[name]
	if object == nil {
		b.Fatalf("there is no object %s in:\n%s", name, b.live.Addons[0].Manifest)
	}
	data := map[string]string{}
	for path, value := range fieldsOf(object) {
		if key, ok := strings.CutPrefix(path, ".data."); ok {
			data[key] = strings.TrimSuffix(value, "\n")
		}
	}
	return data
}

func (b *bench) expectData(name string, want map[string]string) {
	b.Helper()
	if got := b.data(name); !maps.Equal(got, want) {
		b.Errorf("%s has %v, want %v", name, got, want)
	}
}

func (b *bench) expectRevision(want uint32) {
	b.Helper()
	if got := b.live.Addons[0].Rendered.Revision; got != want {
		b.Errorf("the revision is %d, want %d", got, want)
	}
}

func object(kind, name, rest string) string {
	return "---\napiVersion: v1\nkind: " + kind + "\nmetadata:\n  name: " + name + "\n" + rest + "\n"
}

func configMap(name string, lines ...string) string {
	return object("ConfigMap", name, "data:\n  "+strings.Join(lines, "\n  "))
}

func crd(kind string) string {
	return fmt.Sprintf("apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: %ss.example.com}\n"+
		"spec: {group: example.com, names: {kind: %s}, versions: [{name: v1, served: true}, {name: v0, served: false}]}\n",
		strings.ToLower(kind), kind)
}

func TestAChartIsRenderedAsHelmInstallsIt(t *testing.T) {
	b := newBench(t)
	b.put(files{
		"Chart.yaml": chartYAML + "dependencies:\n- {name: db, version: 1.0.0, condition: db.enabled}\n" +
			"- {name: db, version: 1.0.0, alias: spare, condition: spare.enabled}\n- {name: db, version: 1.0.0, alias: third}\n",
		"values.yaml":         "{a: chart, b: chart, c: chart, d: chart, gone: chart, db: {enabled: true}, spare: {enabled: true}}",
		"crds/all.yaml":       "# {{ not a template }}\n---\n" + crd("Widget"),
		"templates/NOTES.txt": "Thank you",
		"templates/none.yaml": "# nothing",
		"templates/main.yaml": configMap("main",
			`release: {{ with .Release }}{{ .Name }} {{ .Namespace }} {{ .Revision }} {{ .IsInstall }} {{ .IsUpgrade }}{{ end }}`,
			`kubernetes: {{ .Capabilities.KubeVersion }}`,
			`values: {{ with .Values }}{{ .a }} {{ .b }} {{ .c }} {{ .d }} {{ hasKey . "gone" }}{{ end }}`),
		"charts/db/Chart.yaml":          "apiVersion: v2\nname: db\nversion: 1.0.0\n",
		"charts/db/crds/table.yaml":     crd("Table"),
		"charts/db/templates/NOTES.txt": "Thank you",
		"charts/db/templates/db.yaml":   configMap("{{ .Chart.Name }}", "zone: {{ .Values.global.zone }}"),
	})
	b.write("", files{"one.yaml": "{b: one, c: one, d: one, global: {zone: north}}", "two.yaml": "{c: two, d: two}"})
	b.apply("- {name: shop, namespace: team, chart: {path: app, valuesFiles: [one.yaml, two.yaml], " +
		"values: {d: inline, gone: null, spare: {enabled: false}}}}")
	b.expectData("main", files{"release": "shop team 1 true false", "kubernetes": "v1.34.3", "values": "chart one two inline false"})
	b.expectData("db", files{"zone": "north"})
	var names []string
	for _, object := range testca.Must(b.live.Addons[0].Objects()) {
		names = append(names, object.GetName())
	}
	if got := strings.Join(names, " "); got != "widgets.example.com tables.example.com db third main" {
		t.Errorf("the objects are %s", got)
	}
	if got, want := *b.live.Addons[0].Rendered, (config.RenderedChart{Chart: "app", Version: "1.0.0", Revision: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}

	b.apply("- {name: shop, namespace: team, chart: {path: app, skipCRDs: true, values: {global: {zone: south}}}}")
	if got := b.data("main")["release"]; got != "shop team 2 false true" || b.objects()["widgets.example.com"] != nil {
		t.Errorf("the upgrade has %q in:\n%s", got, b.live.Addons[0].Manifest)
	}
}

func TestAChartSeesTheAPIsOfTheClusterAndOfEveryOtherAddon(t *testing.T) {
	b := newBench(t)
	want, lines := files{}, []string{}
	for api, served := range map[string]bool{
		"v1": true, "policy/v1/PodDisruptionBudget": true, "apiextensions.k8s.io/v1": true, "resource.k8s.io/v1/DeviceClass": true,
		"policy/v1beta1": false, "extensions/v1beta1/Ingress": false, "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy": false,
		"example.com/v1/Own": true, "example.com/v1/Filed": true, "example.com/v1/Later": true, "cloud.example.com/v2": true,
		"example.com/v0": false, "example.com/v1/Disabled": false,
	} {
		key := strings.ReplaceAll(api, "/", "-")
		want[key], lines = fmt.Sprint(served), append(lines, fmt.Sprintf(`%s: "{{ .Capabilities.APIVersions.Has %q }}"`, key, api))
	}
	b.put(files{"crds/own.yaml": crd("Own"), "templates/main.yaml": configMap("main", lines...) +
		`{{ if not (.Capabilities.APIVersions.Has "example.com/v1/Later") }}{{ fail "install the operator first" }}{{ end }}`})
	b.write("", files{"filed.yaml": crd("Filed"), "off.yaml": crd("Disabled")})
	b.write("z", files{"Chart.yaml": chartYAML, "templates/crd.yaml": crd("Later")})
	const shop = "- {name: shop, chart: {path: app, apiVersions: [cloud.example.com/v2]}}\n"
	b.refuses(shop, "addons[0].chart", "install the operator first")
	b.apply(shop + "- {name: x, files: [filed.yaml]}\n- {name: w, enable: false, files: [off.yaml]}\n- {name: z, chart: {path: z}}\n")
	b.expectData("main", want)
}

func TestTestAndDeleteHooksAreLeftOut(t *testing.T) {
	b := newBench(t)
	var text string
	for name, events := range map[string]string{
		"tests": "test", "old": "test-success", "cleanup": "pre-delete", "both": "pre-upgrade,post-delete", "setup": "pre-install",
	} {
		text += object("ConfigMap", name, "  annotations: {helm.sh/hook: '"+events+"', helm.sh/hook-weight: '-1'}")
	}
	b.put(files{"templates/hooks.yaml": text})
	b.applyValues("")
	if got := b.objects(); len(got) != 2 || got["both"] == nil || got["setup"].GetAnnotations()["helm.sh/hook-weight"] != "-1" {
		t.Errorf("got:\n%s", b.live.Addons[0].Manifest)
	}
	if len(b.warnings) != 1 || !strings.Contains(b.warnings[0], "leaves out ConfigMap cleanup;") {
		t.Errorf("the warnings are %q", b.warnings)
	}
}

func TestTheRevisionRisesOnlyWithTheObjects(t *testing.T) {
	b := newBench(t)
	main := configMap("main", `revision: "{{ .Release.Revision }}"`, "size: {{ .Values.size }}", "key: k{{ randAlpha 20 }}")
	b.put(files{"templates/main.yaml": main})
	b.applyValues("size: small")
	first := b.live
	b.put(files{"Chart.yaml": strings.Replace(chartYAML, "1.0.0", "1.0.1", 1), "templates/moved.yaml": "# A comment\n" + main})
	b.applyValues("size: small, unused: 1")
	if changes := config.Diff(first, b.live); len(changes) != 1 || changes[0].Path != "addons.shop.rendered.version" {
		t.Errorf("got %v", changes)
	}
	b.applyValues("size: large")
	b.expectRevision(2)

	b.live = testca.Must(config.Replace(b.live, first))
	b.applyValues("size: small")
	if b.expectRevision(1); b.live.Addons[0].Manifest != first.Addons[0].Manifest {
		t.Error("after a rollback, the old file is a change")
	}
	key := b.data("main")["key"]
	b.applyValues("size: large")
	b.expectData("main", files{"revision": "2", "size": "large", "key": key})
}

func TestMistakesInAChartNameTheirFix(t *testing.T) {
	b := newBench(t)
	good := configMap("main", "a: b")
	b.write("", files{"list.yaml": "- " + password})
	for _, c := range []struct {
		chart          files
		fields, phrase string
	}{
		{files{"Chart.yaml": chartYAML + "kubeVersion: '>=1.35'"}, "", "needs Kubernetes >=1.35"},
		{files{"Chart.yaml": chartYAML + "type: library"}, "", "library chart"},
		{files{"Chart.yaml": chartYAML + "dependencies: [{name: db}]"}, "", "helm dependency build"},
		{files{"Chart.yaml": "name: app"}, "", "cannot load the chart"},
		{files{"templates/a.yaml": "# off"}, "", "gives no objects"},
		{files{"templates/a.yaml": `{{ required "give a host" .Values.host }}`}, "", "app/templates/a.yaml:1:3): give a host"},
		{files{"templates/a.yaml": good, "templates/NOTES.txt": `{{ fail "checked here" }}`}, "", "checked here"},
		{files{"templates/a.yaml": "a: [b"}, "", "app/templates/a.yaml"},
		{files{"templates/a.yaml": "kind: ConfigMap"}, "", "in the output of app/templates/a.yaml"},
		{files{"values.schema.json": `{"properties": {"key": {"pattern": "^x"}}}`}, "values: {key: " + password + "}", "'/key': the value"},
		{nil, "valuesFiles: [absent.yaml]", "absent.yaml"},
		{nil, "valuesFiles: [list.yaml]", "list.yaml is not a YAML mapping"},
		{nil, "values: a.yaml", "must be a mapping"},
		{nil, "version: 1.0.0", "is for a chart in a repository"},
		{nil, "repository: https://example.com", "keep one"},
	} {
		b.put(c.chart)
		b.refuses("- {name: shop, chart: {path: app, "+c.fields+"}}", "cluster.yaml:4: addons[0].chart", c.phrase)
	}
	for fields, phrase := range map[string]string{
		"":                                  "has no repository",
		"repository: stable":                "is not a repository's URL",
		"repository: 'https://a.invalid'":   "chart.name: is required",
		"repository: 'oci://a.invalid/b:1'": "has a tag",
		"repository: 'https://me:" + password + "@a.invalid'":     "has a login",
		"repository: 'oci://a.invalid/b', version: ^1.0.0":        "one exact version",
		"repository: 'oci://a.invalid/b', password: " + password:  "no username",
		"repository: 'oci://a.invalid/b', certFile: a":            "give both",
		"repository: 'https://a.invalid', name: stable/b":         "the name alone",
		"repository: 'https://a.invalid', name: b, plainHTTP: on": "only for oci://",
	} {
		b.refuses("- {name: shop, chart: {"+fields+"}}", phrase)
	}
	b.refuses("- {name: shop, files: [a.yaml], chart: {path: app}}", "keep one")

	_, err := config.Load([]byte(header+fmt.Sprintf(local, "")), config.Options{})
	if err == nil || !strings.Contains(err.Error(), "`ctl config validate -f FILE -o yaml`") {
		t.Errorf("with no generator: %v", err)
	}
}
