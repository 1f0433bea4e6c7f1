package yamltext

import (
	"testing"

	"sigs.k8s.io/yaml"
)

func TestAnyTextIsReadBack(t *testing.T) {
	for _, text := range []string{"plain", "é😀", "\x7f", "\u009b😀", "\uffff", "\u0085--- a"} {
		data, err := Marshal(map[string]string{"a": text})
		var got map[string]string
		if err != nil || yaml.Unmarshal(data, &got) != nil || got["a"] != text {
			t.Errorf("%q became %q: %v", text, data, err)
		}
	}
	if got := string(FromJSON([]byte(`{"a":["b"]}`))); got != "a:\n- b\n" {
		t.Errorf("ordinary text became %q", got)
	}
}
