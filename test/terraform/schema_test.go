package terraform

import (
	"encoding/json"
	"regexp"
	"testing"
)

// block is a part of `tofu providers schema -json`.
type block struct {
	Description string
	Attributes  map[string]struct {
		Description string
		Sensitive   bool
		Nested      *block `json:"nested_type"`
	}
	Blocks map[string]struct{ Block block } `json:"block_types"`
}

// secretName matches the names of attributes that hold a key or a token, or a file that may.
var secretName = regexp.MustCompile(`(^|_)(credentials|token|secrets?(_file)?|key|password|passphrase|kubeconfig|user_data(_base64)?)$`)

func TestEveryAttributeIsDescribedAndEverySecretIsSensitive(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.Configure(t, "")
	type schemas map[string]struct{ Block block }
	var all struct {
		Providers map[string]struct {
			Provider  struct{ Block block }
			Resources schemas `json:"resource_schemas"`
			Data      schemas `json:"data_source_schemas"`
			Ephemeral schemas `json:"ephemeral_resource_schemas"`
		} `json:"provider_schemas"`
	}
	if err := json.Unmarshal([]byte(f.Run("providers", "schema", "-json").OK(t).Stdout), &all); err != nil {
		t.Fatal(err)
	}
	provider := all.Providers["registry.opentofu.org/eyewall-k8s/eyewall"]
	if len(provider.Provider.Block.Attributes) == 0 {
		t.Fatal("the provider has no schema")
	}
	if len(provider.Resources) == 0 || len(provider.Data) == 0 || len(provider.Ephemeral) == 0 {
		t.Fatalf("a kind of schema is missing: %v", provider)
	}
	checkBlock(t, "provider", provider.Provider.Block)
	for _, kind := range []schemas{provider.Resources, provider.Data, provider.Ephemeral} {
		for name, schema := range kind {
			if schema.Block.Description == "" {
				t.Errorf("%s has no description", name)
			}
			checkBlock(t, name, schema.Block)
		}
	}
}

func checkBlock(t *testing.T, path string, b block) {
	t.Helper()
	for name, attribute := range b.Attributes {
		if attribute.Description == "" {
			t.Errorf("%s.%s has no description", path, name)
		}
		// The provider's config is a path. Any other is a cluster file, which may hold passwords.
		if (secretName.MatchString(name) || name == "config" && path != "provider") && !attribute.Sensitive {
			t.Errorf("%s.%s is not sensitive", path, name)
		}
		if attribute.Nested != nil {
			checkBlock(t, path+"."+name, *attribute.Nested)
		}
	}
	for name, nested := range b.Blocks {
		checkBlock(t, path+"."+name, nested.Block)
	}
}
