package fieldpath

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"
)

func decode(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

const sample = `{data: {a.b: 1, a: {b: 2}, "x ]": 3, "*": 4},
  pods: [{name: web, image: w}, {name: db.1, image: d}], rules: [{v: 1}, {v: 2}]}`

func TestAPathMatchesItsFields(t *testing.T) {
	for text, want := range map[string]string{
		"data.a.b":          "[data.a.b=2 data[a.b]=1]",
		"data[a.b]":         "[data[a.b]=1]",
		`data["x ]"]`:       `[data["x ]"]=3]`,
		`data["*"]`:         `[data["*"]=4]`,
		"data[*].b":         "[data.a.b=2]",
		"pods[web].image":   "[pods[web].image=w]",
		"pods[1].image":     "[pods[db.1].image=d]",
		"pods[*].image":     "[pods[web].image=w pods[db.1].image=d]",
		"rules[*].v":        "[rules[0].v=1 rules[1].v=2]",
		"rules[2]":          "[]",
		"rules[-1]":         "[]",
		"pods[web].image.x": "[]",
	} {
		path, err := Parse(text)
		if err != nil {
			t.Fatalf("%s %v", text, err)
		}
		var got []string
		for _, found := range path.Expand(decode(t, sample)) {
			value, _ := found.Get(decode(t, sample))
			got = append(got, fmt.Sprintf("%s=%v", found, value))
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s matches %v, want %s", text, got, want)
		}
	}
}

func TestMalformedPathsAreRefused(t *testing.T) {
	for _, text := range []string{
		"", ".a", "a.", "a..b", "[a]", "a[", "a[]", "a[b", "a]", "a[b]c", "a b", "a.*", `a["b]`, "a[*b]", "a[name=b]",
	} {
		if path, err := Parse(text); err == nil {
			t.Errorf("%q was read as %v", text, path)
		}
	}
}

func TestSetAddsMapsButNoItemOnTheWay(t *testing.T) {
	object := decode(t, `{pods: [{name: web}, {name: db}]}`)
	pod := func(name string) Path { return Path{{Name: "pods"}, {Name: name, Item: true}} }
	append(pod("web"), Step{Name: "a"}, Step{Name: "b"}).Set(object, 1)
	append(pod("absent"), Step{Name: "a"}).Set(object, 1)
	pod("new").Set(object, map[string]any{"name": "new"})
	pod("db").Remove(object)
	if got, _ := json.Marshal(object); string(got) != `{"pods":[{"a":{"b":1},"name":"web"},{"name":"new"}]}` {
		t.Errorf("got %s", got)
	}
}

func TestDifferencesNameTheSmallestFields(t *testing.T) {
	a := decode(t, `{same: 1, args: [a, b], pods: [{name: web, image: a}], more: [{name: a}], empty: {}}`)
	b := decode(t, `{same: 1, args: [a, c], pods: [{name: web, image: b}], more: [{name: a}, {name: b}], labels: {a.b: c}}`)
	if got := fmt.Sprint(Differences(a, b)); got != "[args empty labels[a.b] more pods[web].image]" {
		t.Errorf("got %s", got)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"data.a.b", "pods[*].image", `data["x ]"]`, "rules[1]", `a["\xff"][""]`, "metadata.labels[a.b/c]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(path.String()); err != nil || !slices.Equal(again, path) || again.Identifies() != path.Identifies() {
			t.Fatalf("%q prints as %q, which reads as %v, %v", text, path, again, err)
		}
		object := decode(t, sample)
		for _, found := range path.Expand(object) {
			if _, ok := found.Get(object); !ok {
				t.Fatalf("%q matches %s, which is not there", text, found)
			}
		}
	})
}
