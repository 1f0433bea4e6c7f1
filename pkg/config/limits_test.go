package config

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// allocated returns all the memory that f asks for, which its peak cannot exceed.
func allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// wantCheapRefusal holds refuse to a multiple of its input's size, and a fixed sum.
func wantCheapRefusal(t *testing.T, size, multiple int, want string, refuse func() error) {
	t.Helper()
	const fixed = 8 << 20
	var err error
	cost := allocated(func() { err = refuse() })
	t.Logf("%d KiB cost %d KiB", size>>10, cost>>10)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %.300v, want %q", err, want)
	}
	if cost > multiple*size+fixed {
		t.Errorf("refusing %d KiB took %d KiB, which is %d times as much", size>>10, cost>>10, cost/size)
	}
}

func fill(unit string, size int) string { return strings.Repeat(unit, size/len(unit)) }

// crowds returns texts of about the given size that are all tiny values, in each way that YAML and JSON have.
func crowds(size int) map[string]string {
	return map[string]string{
		"nested items":         fill("- - - - - - - - - - a\n", size),
		"empty items":          fill("-\n", size),
		"nested keys":          fill("? ? ? ? ? ? ? ? ? ? a\n", size),
		"repeated keys":        fill("a:\n", size),
		"a flow list":          "[" + fill("a,", size) + "]",
		"nested flow lists":    "[" + fill("[[[[[[[[[[a]]]]]]]]]],", size) + "]",
		"nested flow mappings": "[" + fill("{a: {a: {a: {a: {a}}}}},", size) + "]",
		"JSON":                 "[" + fill("[[[[0]]]],", size) + "0]",
		"aliases":              "[&a a," + fill("*a,", size) + "]",
		"documents":            fill("---\n", size),
		"other line breaks":    fill("- - - - - a\u0085", size),
		"a false block header": "a: # : |\n  [" + fill("a,", size) + "]",
		"a block in an item":   "- a: |\n    text\n  b: [" + fill("a,", size) + "]",
		"a false quote":        "- a \"b\n" + fill("- - - a\n", size),
		"a stray bracket":      "[?]" + fill(",''", size),
	}
}

func TestACrowdedFileIsRefusedCheaply(t *testing.T) {
	for name, text := range crowds(2 << 20) {
		t.Run(name, func(t *testing.T) {
			data := []byte(text)
			wantCheapRefusal(t, len(data), 2, "more than 100000 keys and values", func() error {
				_, err := Load(data, Options{})
				return err
			})
		})
	}
}

func TestACrowdedManifestIsRefusedCheaply(t *testing.T) {
	for name, text := range crowds(maxHostFileSize - 100) {
		if name == "documents" {
			continue // A manifest may have that many, and they are read one at a time.
		}
		for _, field := range []string{"addons: [{name: a, files: [m]}]", "staticPods: [{name: a, file: m}]"} {
			t.Run(name+" in "+field[:6], func(t *testing.T) {
				wantCheapRefusal(t, len(text), 4, "is not a Kubernetes object", func() error {
					_, err := loadWith(minimal+field, map[string]string{"m": text})
					return err
				})
			})
		}
	}
	for want, text := range map[string]string{
		"keys and values":                    "kind: A\nb: [" + fill("{a},", 4<<20) + "]",
		"lacks apiVersion, kind or metadata": "kind: A\nb: [" + fill("a,", 1<<20) + "]",
		"levels deep":                        "kind: A\nb:\n" + fill(strings.Repeat("- ", 200)+"a\n", 1<<20),
	} {
		wantCheapRefusal(t, len(text), 4, want, func() error {
			_, err := loadWith(minimal+"addons: [{name: a, files: [m]}]", map[string]string{"m": text})
			return err
		})
	}
}

func TestWhatMultipliesIsRefusedCheaply(t *testing.T) {
	const size = 1 << 20
	aliases := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 9; i++ {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	swollen := "{apiVersion: v1, kind: A, metadata: {name: a}, a: &a " + fill("x", 4<<10) + ", b: [" + strings.Repeat("*a,", 4000) + "]}"
	var addons strings.Builder
	for i := range 6 {
		fmt.Fprintf(&addons, "- {name: a%d, enable: false, manifest: %q}\n", i, swollen)
	}
	long := fill("a", size/4)
	for name, tc := range map[string]struct{ text, want string }{
		"aliases of aliases":     {aliases, "aliases expand"},
		"aliases in many addons": {"addons:\n" + addons.String(), "aliases of all manifests"},
		"comments":               {"a:\n  b:\n    c: d\n" + fill("#\n #\n", size), "unknown field"},
		"comments at ends":       {"a: b\n" + fill("...\n#\n", size), "unknown field"},
		"a long tag":             {"...\n%TAG ! " + long + "\n---\n[" + strings.Repeat("!a a,", 2000) + "]", "%TAG"},
		"mistakes far down": {"x-a: " + strings.Repeat("{"+long[:300]+": ", 90) + "{" + strings.Repeat("a,", 2000) + strings.Repeat("}", 91),
			"is given twice"},
		"long choices": {"nodePools: [{name: " + long + "}]\nstaticPods: [{name: a, pools: [" + strings.Repeat("b,", 500) + "]}]",
			"is not in nodePools"},
		"days":   {"rollout: {timeout: " + fill("1", size) + "d}", "is not a duration"},
		"ranges": {"network: {podCIDR: '" + fill("::/0,", size) + "'}", "network.podCIDR"},
		"empty containers": {"staticPods: [{name: a, manifest: '{apiVersion: v1, kind: Pod, spec: {containers: [" +
			strings.Repeat("{},", 20_000) + "]}}'}]", "name: is required"},
	} {
		t.Run(name, func(t *testing.T) {
			data := []byte(minimal + tc.text)
			// The YAML library alone asks for six times the size of a long text, as it grows its buffer.
			wantCheapRefusal(t, len(data), 20, tc.want, func() error {
				_, err := Load(data, Options{})
				return err
			})
		})
	}
}

func TestAssignmentsAreRefusedCheaply(t *testing.T) {
	live := mustLoad(t, minimal)
	var many, empty []string
	for i := range 100 {
		many = append(many, fmt.Sprintf("nodePools.p%d.taints=[%s]", i, strings.Repeat("a,", 20_000)))
	}
	for range 200_000 {
		empty = append(empty, "a")
	}
	for name, tc := range map[string]struct {
		assignments []string
		want        string
	}{
		"a crowded value": {[]string{"addons=" + fill("- - - - - - - - - - a\n", 2<<20)}, "more than 100000 keys and values"},
		"many values":     {many, "more than 100000 keys and values"},
		"many":            {empty, "more than 100000 keys and values"},
		"a long path":     {[]string{fill("a.", 1<<20) + "=a"}, "the path is too long"},
	} {
		t.Run(name, func(t *testing.T) {
			wantCheapRefusal(t, len(strings.Join(tc.assignments, " ")), 10, tc.want, func() error {
				_, err := Set(live, tc.assignments)
				return err
			})
		})
	}
}

func TestTextThatOnlyLooksCrowdedLoads(t *testing.T) {
	crowd := fill("- - - [a,a,{a: a}]\n", 300<<10)
	indented := "        " + strings.ReplaceAll(crowd, "\n", "\n        ")
	for name, text := range map[string]string{
		"a block":       "etcd:\n  extraFiles:\n    - name: a\n      content: |\n" + indented,
		"double quotes": fmt.Sprintf("etcd: {extraFiles: [{name: a, content: %q}]}", crowd),
		"single quotes": "etcd:\n  extraFiles:\n    - name: a\n      content: '\n" + indented + "'",
		"comments":      "# " + strings.ReplaceAll(crowd, "\n", "\n# "),
		"all it may":    "x-a: [" + strings.Repeat("a,", maxValues-7) + "]",
	} {
		t.Run(name, func(t *testing.T) { mustLoad(t, minimal+text) })
	}
}

func TestALargeObjectLoadsHoweverItsHeaderIsWritten(t *testing.T) {
	bulk := "[" + strings.Repeat("0,", maxValues) + "0]"
	object := `{"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}, "b": ` + bulk + "}"
	for _, manifest := range []string{
		object,
		"kind: List\nitems:\n- " + object,
		"h: &h {apiVersion: v1, kind: A, metadata: {name: a}}\n<<: *h\nb: " + bulk,
	} {
		if _, err := loadWith(minimal+"addons: [{name: a, files: [m]}]", map[string]string{"m": manifest}); err != nil {
			t.Errorf("%.40s: %v", manifest, err)
		}
	}
}

func TestAHopelessFileHasABoundedListOfMistakes(t *testing.T) {
	_, err := Load([]byte(minimal+"daemonSetTolerations: ["+strings.Repeat("{},", 5000)+"]"), Options{})
	if lines := strings.Split(err.Error(), "\n"); len(lines) != 101 || lines[100] != "and at least 900 more" {
		t.Errorf("got %d lines, the last being %q", len(lines), lines[len(lines)-1])
	}
}

func TestADenseObjectIsRefusedCheaply(t *testing.T) {
	const header = "apiVersion: v1\nkind: A\nmetadata: {name: a}\nb:\n"
	for field, size := range map[string]int{"addons: [{name: a, files: [m]}]": 5 << 20, "staticPods: [{name: a, file: m}]": 1<<20 - 100} {
		for name, text := range map[string]string{
			"YAML": header + fill("- - - - - - - - - - a\n", size) + "kind: B\n",
			"JSON": `{"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}, "b": [` + fill("0,", size) + `0], "kind": "B"}`,
		} {
			t.Run(name+" in "+field[:6], func(t *testing.T) {
				wantCheapRefusal(t, len(text), 4, "far more than any Kubernetes object", func() error {
					_, err := loadWith(minimal+field, map[string]string{"m": text})
					return err
				})
			})
		}
	}
}

func TestADenseObjectThatIsStoredStillLoads(t *testing.T) {
	live := mustLoad(t, minimal)
	live.Addons = []Addon{{Name: "a", Toggle: Toggle{Enable: true},
		Manifest: "{apiVersion: v1, kind: A, metadata: {name: a}, b: [" + strings.Repeat("0,", 200_000) + "]}\n"}}
	if _, err := Load(live.JSON(), Options{}); err == nil {
		t.Error("it is not dense enough to be refused as new")
	}
	if _, err := Load(live.JSON(), Options{Live: live}); err != nil {
		t.Error(err)
	}
	if _, err := live.Addons[0].Objects(); err != nil {
		t.Error(err)
	}
}
