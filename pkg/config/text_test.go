package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

func TestATextLoadsAsItsFileDoes(t *testing.T) {
	const head = "apiVersion: eyewall/v1\nkind: Cluster\nname: lab\nkubernetesVersion: v1.34.1\n"
	dir, text := t.TempDir(), head+"addons: [{name: all, files: [.]}]\n"
	for name, content := range map[string]string{"cluster.yaml": text, "a.yaml": "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want, err := config.LoadFile(filepath.Join(dir, "cluster.yaml"), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	got, err := config.Generators{}.LoadText(text, config.TextOptions{Dir: dir})
	if err != nil || string(got.JSON()) != string(want.JSON()) {
		t.Errorf("the folder that holds the text's own file loads otherwise: %v", err)
	}

	missing := head + "addons: [{name: all, files: [missing.yaml]}]\n"
	if _, err := (config.Generators{}).LoadText(missing, config.TextOptions{Dir: dir}); err == nil ||
		!strings.HasPrefix(err.Error(), "line 5: addons[0].files[0]: cannot read") {
		t.Errorf("a missing file: %v", err)
	}
	if got, err := (config.Generators{}).LoadText(missing, config.TextOptions{WithoutAddons: true}); err != nil || len(got.Addons) > 0 {
		t.Errorf("without addons: %v, %v", got, err)
	}
}
