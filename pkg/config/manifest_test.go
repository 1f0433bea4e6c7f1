package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n"
}

func TestAddonFilesBecomeOneManifest(t *testing.T) {
	c, err := loadWith(minimal+"addons: [{name: x, files: [a.yaml, b.json, empty.yaml, c.yaml]}]", map[string]string{
		"a.yaml": encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
			strings.ReplaceAll("---\n"+configMap("a")+"---\n# none\n---\n"+configMap("b"), "\n", "\r\n")),
		"b.json": `{"kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, ` +
			`"data": {"k": "\ud83d\ude00\/"}}]}`,
		"empty.yaml": "",
		"c.yaml":     "%YAML 1.2\n---\napiVersion: example.com/v1\nkind: AllowList\nmetadata: {name: d}\nitems: [a]",
	})
	if err != nil {
		t.Fatal(err)
	}
	objects, err := c.Addons[0].Objects()
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, object := range objects {
		names = append(names, object.GetName())
	}
	if want := []string{"a", "b", "c", "d"}; !slices.Equal(names, want) {
		t.Errorf("got the objects %q, want %q", names, want)
	}
	wantRoundTrips(t, c)
}

func TestObjectsMeanWhatTheyDoToKubectl(t *testing.T) {
	manifest := configMap("a") + `spec:
  base: &base {mode: 0644, hex: 0x10, ratio: 0.5, whole: 2.0, big: 9007199254740993}
  merged: {<<: *base, flag: yes, text: "yes", none: ~, date: 2024-01-02, version: 1.2.3, bytes: !!binary aGk=}
  repeated: a
  repeated: a
  1: [Off, =, ""]
`
	got, err := Addon{Manifest: manifest}.Objects()
	if err != nil {
		t.Fatal(err)
	}
	data, err := yaml.YAMLToJSON([]byte(manifest))
	if err != nil {
		t.Fatal(err)
	}
	var want unstructured.Unstructured
	if err := want.UnmarshalJSON(data); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(got[0].DeepCopy(), &want) {
		t.Errorf("got  %#v\nwant %#v", got[0], want)
	}
}

func TestAddonRules(t *testing.T) {
	const one = "addons: [{name: x, files: [a.yaml]}]"
	const two = "addons: [{name: x, files: [a.yaml]}, {name: z, files: [a.yaml], enable: %t}]"
	for name, tc := range map[string]struct{ text, file, want string }{
		"a reserved name": {"addons: [{name: kubeProxy, files: [a.yaml]}]", configMap("a"), "c.yaml:3: addons[0].name: …built-in component"},
		"no manifest":     {"addons: [{name: x}]", "", "c.yaml:3: addons[0]: has no manifest"},
		"an absent file":  {"addons: [{name: x, files: [b.yaml]}]", "", `c.yaml:3: addons[0].files[0]: cannot read "b.yaml"`},
		"an empty file":   {one, "# nothing\n", "c.yaml:3: addons[0].files[0]: holds no objects"},
		"no name": {one, configMap("a") + "---\napiVersion: v1\nkind: Secret\ndata: {a: hunter2}",
			"a.yaml:5: addons[0].files[0]: metadata.name: is required"},
		"a numeric name":  {one, configMap("123"), "a.yaml:3: addons[0].files[0]: metadata.name: is not text"},
		"a path as name":  {one, configMap("a/b"), "a.yaml:3: addons[0].files[0]: metadata.name: cannot be part of an API path"},
		"a boolean label": {one, configMap("a, labels: {b: true}"), "a.yaml:3: addons[0].files[0]: metadata.labels.b: is not text"},
		"not an object":   {one, "hunter2", "a.yaml:1: addons[0].files[0]: this is not a Kubernetes object"},
		"a kustomization": {one, "apiVersion: kustomize.config.k8s.io/v1beta1", "a.yaml:1: addons[0].files[0]: this is a kustomization"},
		"a tab":           {one, configMap("a") + "data:\n\ta: hunter2", "a.yaml:5: addons[0].files[0]: this line is indented with a tab"},
		"two values":      {one, configMap("a") + "kind: Secret", "a.yaml:4: addons[0].files[0]: kind: is given twice"},
		"twice in one": {one, configMap("a") + "---\n" + configMap("a, namespace: default"),
			`a.yaml:5: addons[0].files[0]: ConfigMap "a" is already in addon x`},
		"twice in two": {fmt.Sprintf(two, true), configMap("a"), `a.yaml:1: addons[1].files[0]: ConfigMap "a" is already in addon x`},
		"too large":    {one, strings.Repeat("#", MaxAddonSize+1), "c.yaml:3: addons[0]: takes the addons past 16 MiB"},
		"an inline block": {"addons:\n- name: x\n  manifest: |\n\n    apiVersion: v1\n    kind: Secret\n    metadata: {name: 1}",
			"", "c.yaml:9: addons[0].manifest: metadata.name: "},
		"an inline string": {`addons: [{name: x, manifest: "\nhunter2"}]`, "", "c.yaml:3: addons[0].manifest: line 2 of the manifest: "},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := loadWith(minimal+tc.text, map[string]string{"a.yaml": tc.file})
			wantErrors(t, err, tc.want)
		})
	}
	if _, err := loadWith(minimal+fmt.Sprintf(two, false), map[string]string{"a.yaml": configMap("a")}); err != nil {
		t.Errorf("a disabled addon may repeat an object, but: %v", err)
	}
}

func TestTheLargestAddonLoadsInline(t *testing.T) {
	head := configMap("a") + "data:\n  text: |\n"
	line := "    " + strings.Repeat("a,", 29) + "a\n"
	manifest := head + strings.Repeat(line, (MaxAddonSize-len(head))/len(line))
	c := mustLoad(t, minimal)
	c.Addons = []Addon{{Name: "x", Manifest: manifest}}
	got, err := Load(c.YAML(), Options{})
	if err != nil || got.Addons[0].Manifest != manifest {
		t.Errorf("the manifest did not survive: %v", err)
	}
}

// podWith returns a pod whose metadata is on line 3, its container on line 6 and its spec's rest on line 7.
func podWith(metadata, container, spec string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {" + metadata + "}\nspec:\n  containers:\n  - {name: c, " + container + "}\n  " + spec + "\n"
}

func TestStaticPodRules(t *testing.T) {
	const image = "image: 'app:1', "
	container := func(s string) string { return podWith("name: p", image+s, "") }
	spec := func(s string) string { return podWith("name: p", image, s) }
	for _, tc := range []struct {
		pod  string
		line int
		want string
	}{
		{configMap("a"), 1, "this is not a Pod"},
		{spec("") + "---\n" + spec(""), 9, "a second document"},
		{"apiVersion: v1\nkind: Pod\nmetadata: {name: p}", 1, "spec.containers: is required"},
		{podWith("", image, ""), 3, "metadata.name: is required"},
		{podWith("name: etcd", image, ""), 3, "metadata.name: …control plane pod"},
		{podWith("name: p, uid: a", image, ""), 3, "metadata.uid: "},
		{podWith("name: p", "", ""), 6, "spec.containers[0].image: is required"},
		{podWith("name: p", "imgae: a", ""), 6, `spec.containers[0].imgae: …did you mean "image"?`},
		{container("command: sleep hunter2"), 6, "spec.containers[0].command: must be a list"},
		{container("ports: [{containerPort: 0}]"), 6, "spec.containers[0].ports[0].containerPort: 0 is not a port"},
		{container("ports: [{containerPort: 1, hostPort: 2}, {containerPort: 3, hostPort: 2}]"), 6,
			"spec.containers[0].ports[1].hostPort: …also used"},
		{podWith("name: p", image+"ports: [{containerPort: 1, hostPort: 2}]", "hostNetwork: true"), 6,
			"spec.containers[0].ports[0].hostPort: must equal"},
		{container("volumeMounts: [{name: v, mountPath: /v}]"), 6, `spec.containers[0].volumeMounts[0].name: "v" is not in spec.volumes`},
		{container("env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]"), 6,
			"spec.containers[0].env[0].valueFrom: refers to an API object"},
		{container("envFrom: [{configMapRef: {name: m}}]"), 6, "spec.containers[0].envFrom: refers"},
		{container("livenessProbe: {periodSeconds: 1}"), 6, "spec.containers[0].livenessProbe: needs exactly one handler"},
		{container("livenessProbe: {httpGet: {port: '80'}}"), 6, "spec.containers[0].livenessProbe.httpGet.port: …without quotes"},
		{container("resources: {requests: {cpu: 2}, limits: {cpu: 500m}}"), 6,
			"spec.containers[0].resources.requests.cpu: 2 is above its limit of 500m"},
		{container("resources: {limits: {memory: 1e999999999}}"), 6, "spec.containers[0].resources.limits.memory: …is not a quantity"},
		{spec("serviceAccountName: a"), 7, "spec.serviceAccountName: refers"},
		{spec("restartPolicy: always"), 7, `spec.restartPolicy: …did you mean "Always"?`},
		{spec("initContainers: [{name: c, image: a}]"), 7, "spec.initContainers[0].name: …also used by spec.containers[0]"},
		{spec("volumes: [{name: v, secret: {secretName: s}}]"), 7, "spec.volumes[0].secret: refers"},
		{spec("volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]"), 7,
			"spec.volumes[0].projected.sources[0].serviceAccountToken: refers"},
		{spec("volumes: [{name: v, emptyDir: {}, hostPath: {path: /a}}]"), 7, "spec.volumes[0]: has several sources"},
		{spec("volumes: [{name: v, hostPath: {path: a}}]"), 7, "spec.volumes[0].hostPath.path: must be an absolute path"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			_, err := loadWith(minimal+"staticPods: [{name: p, file: p.yaml}]", map[string]string{"p.yaml": tc.pod})
			wantErrors(t, err, fmt.Sprintf("p.yaml:%d: staticPods[0].file: %s", tc.line, tc.want))
			if _, err := (StaticPod{Manifest: tc.pod}).Pod(); err == nil {
				t.Error("Pod accepts it")
			}
		})
	}
}

func TestAPodWithAControlCharacterIsRefusedButStillRead(t *testing.T) {
	pod := podWith("name: p", `image: a, args: ["hunter2\x9b"]`, "")
	_, err := loadWith(minimal+"nodePools: [{name: empty}]\nstaticPods: [{name: p, pools: [empty], file: p.yaml}]",
		map[string]string{"p.yaml": pod})
	wantErrors(t, err, "p.yaml:6: staticPods[0].file: spec.containers[0].args[0]: holds a control character")
	if _, err := (StaticPod{Manifest: pod}).Pod(); err != nil {
		t.Errorf("a stored revision has it, and: %v", err)
	}
}

func TestStaticPodPlacement(t *testing.T) {
	files := map[string]string{"p.yaml": podWith("name: p", "image: a", "")}
	for list, wants := range map[string][]string{
		"{name: kube-scheduler, file: p.yaml}":          {"c.yaml:3: staticPods[0].name: …control plane pod"},
		"{name: ../a, file: p.yaml}":                    {"c.yaml:3: staticPods[0].name: …not a valid name"},
		"{name: a, file: p.yaml, pools: [controllers]}": {`c.yaml:3: staticPods[0].pools[0]: …did you mean "controller"?`},
		"{name: a, file: p.yaml}, {name: b, file: p.yaml, pools: [default]}": {
			"p.yaml:3: staticPods[1].file: metadata.name: …also the pod of staticPods[0]",
		},
		"{name: a, file: p.yaml, pools: [controller]}, {name: b, file: p.yaml, pools: [default]}": nil,
	} {
		_, err := loadWith(minimal+"staticPods: ["+list+"]", files)
		wantErrors(t, err, wants...)
	}
}

func TestPodReadsValuesByTheirType(t *testing.T) {
	pod, err := StaticPod{Manifest: podWith("name: p, creationTimestamp: null",
		"image: a, args: [no, 010], resources: {limits: {cpu: 0.5}}, readinessProbe: {tcpSocket: {port: 80}}",
		"volumes: [{name: v, downwardAPI: {defaultMode: 0644}}, {name: w, emptyDir: {}}]")}.Pod()
	if err != nil {
		t.Fatal(err)
	}
	c, volumes := pod.Spec.Containers[0], pod.Spec.Volumes
	got := fmt.Sprint(c.Args, c.Resources.Limits.Cpu(), c.ReadinessProbe.TCPSocket.Port.IntVal,
		*volumes[0].DownwardAPI.DefaultMode, volumes[1].EmptyDir != nil)
	if want := "[no 010] 500m 80 420 true"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func BenchmarkLoadLargestAddon(b *testing.B) {
	var manifest strings.Builder
	for i := 0; manifest.Len() < MaxAddonSize-8192; i++ {
		fmt.Fprintf(&manifest, "---\n%sspec:\n  fields:\n", configMap(fmt.Sprint("m", i)))
		manifest.WriteString(strings.Repeat("    - description: What the field means, in one line.\n      type: string\n", 50))
	}
	c := mustLoad(b, minimal)
	c.Addons = []Addon{{Name: "x", Manifest: manifest.String()}}
	data := c.JSON()
	for b.Loop() {
		if _, err := Load(data, Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
