package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

// compile also checks the schema against its draft.
func compile(t *testing.T, text []byte) *jsonschema.Schema {
	t.Helper()
	parsed, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	if err := compiler.AddResource("schema.json", parsed); err != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile("schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

// validate reads a file as an editor does, with no types to guide it.
func validate(t *testing.T, s *jsonschema.Schema, text string) error {
	t.Helper()
	var value any
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(encodeJSON(value)))
	if err != nil {
		t.Fatal(err)
	}
	return s.Validate(value)
}

func TestTheSchemaPassesGoodFiles(t *testing.T) {
	s := compile(t, Schema())
	hardened, err := HardenedProfile.Example("", "")
	if err != nil {
		t.Fatal(err)
	}
	files := []string{minimal, fullFile(t), string(hardened), minimal + `
x-shared: &shared {extraArgs: [--v=2]}
scheduler: {<<: *shared}
rollout:
components: {coredns: {enable: no, replicas: "2"}}
nodePools: [{name: 010, labels: {tier: 1.30, empty: }, taints: ["gpu=1:NoSchedule"]}]
network: {podCIDR: [10.20.0.0/14]}
`}
	for _, m := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(referencePage(t), -1) {
		if !strings.HasPrefix(m[1], "name:") {
			m[1] = minimal + m[1]
		}
		files = append(files, m[1])
	}
	for _, file := range files {
		loaded := mustLoad(t, file)
		for _, text := range []string{file, string(loaded.YAML()), string(loaded.JSON())} {
			if err := validate(t, s, text); err != nil {
				t.Errorf("%v\nin:\n%s", err, text)
			}
		}
	}
}

func TestTheSchemaAndTheLoaderRefuseTheSameMistakes(t *testing.T) {
	s := compile(t, Schema())
	for file, place := range map[string]string{
		"name: a":                                                   "kubernetesVersion",
		minimal + "kind: Pod":                                       "/kind",
		minimal + "cloudProvider: aws":                              "/cloudProvider",
		minimal + "components: {core_dns: {}}":                      "core_dns",
		minimal + "network: {provider: calico}":                     "/network/provider",
		minimal + "rollout: {timeout: 5}":                           "/rollout/timeout",
		minimal + "kubelet: {config: {maxPod: 5}}":                  "maxPod",
		minimal + "nodePools: [{name: a, taints: [gpu]}]":           "/nodePools/0/taints/0",
		minimal + "nodePools: [{name: a, taints: [{key: a}]}]":      "effect",
		minimal + "nodePools: [{ephemeral: true}]":                  "name",
		minimal + "etcd: {extraFiles: [{content: a}]}":              "name",
		minimal + "etcd: {extraVolumes: [{hostPath: /a}]}":          "mountPath",
		minimal + "etcd: {patches: [a]}":                            "/etcd/patches/0",
		minimal + "maintenance: {windows: [{length: 1h}]}":          "start",
		minimal + "components: {coredns: {zones: [{name: a.com}]}}": "forward",
	} {
		if _, err := Load([]byte(file), Options{}); err == nil {
			t.Errorf("the loader takes:\n%s", file)
		}
		if err := validate(t, s, file); err == nil || !strings.Contains(err.Error(), place) {
			t.Errorf("got %v, want an error at %s for:\n%s", err, place, file)
		}
	}
}

// Every type that the file has, those of the kubelet and kube-proxy too, gets values of every shape.
func TestTheSchemaReadsEachTypeAsTheDecoderDoes(t *testing.T) {
	values := []string{"true", "Off", "0", "5", `"5"`, "0.5", "90s", "1d12h", "a:b", "[]", "[a]", "[[a]]", "[null]", "{nonsense: [[]]}"}
	seen := map[reflect.Type]bool{}
	var visit func(typ reflect.Type)
	visit = func(typ reflect.Type) {
		if typ = indirect(typ); seen[typ] || typ == reflect.TypeFor[unreadPatch]() || typ == reflect.TypeFor[[]unreadPatch]() {
			return
		}
		seen[typ] = true
		s := compile(t, encodeJSON(schemaOf(typ, nil)))
		// The schema does not know the text of a range, or of a type of Kubernetes' that reads itself.
		loose := selfDecoding(typ) && typ.Name() != "Duration"
		for _, value := range values {
			d := newDecoder("")
			var root yaml.Node
			if err := yaml.Unmarshal([]byte(value), &root); err != nil {
				t.Fatal(err)
			}
			d.value(root.Content[0], typ, "field")
			if read, passed := d.err() == nil, validate(t, s, value) == nil; read && !passed || passed && !read && !loose {
				t.Errorf("%s as %s: the decoder takes it: %t, and the schema: %t", value, typ, read, passed)
			}
		}
		switch {
		case selfDecoding(typ):
		case typ.Kind() == reflect.Struct:
			for _, f := range fieldsOf(typ) {
				visit(f.typ)
			}
		case typ.Kind() == reflect.Slice || typ.Kind() == reflect.Map:
			visit(typ.Elem())
		}
	}
	visit(reflect.TypeFor[Cluster]())
	if len(seen) < 50 {
		t.Errorf("visited only %d types", len(seen))
	}
}

func TestTheSchemaHasEachKeyword(t *testing.T) {
	for key, words := range keywordFields {
		list, _ := json.Marshal(words)
		if want := fmt.Sprintf(`"enum":%s`, bytes.TrimSuffix(list, []byte("]"))); !bytes.Contains(Schema(), []byte(want)) {
			t.Errorf("%s names no field", key)
		}
	}
}
