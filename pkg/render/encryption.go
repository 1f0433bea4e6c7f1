package render

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// These types are the part of the apiserver's EncryptionConfiguration that is used here. Upstream's
// own would bring in all of k8s.io/apiserver.
type (
	encryptionFile struct {
		metav1.TypeMeta
		Resources []encryptedResources `json:"resources"`
	}
	encryptedResources struct {
		Resources []string             `json:"resources"`
		Providers []encryptionProvider `json:"providers"`
	}
	encryptionProvider struct {
		Secretbox *secretbox `json:"secretbox,omitempty"`
		Identity  *struct{}  `json:"identity,omitempty"`
	}
	secretbox struct {
		Keys []secretboxKey `json:"keys"`
	}
	secretboxKey struct {
		Name   string `json:"name"`
		Secret []byte `json:"secret"`
	}
)

// encryptionKeyName can never change, since each stored Secret is prefixed with the name of its key.
func encryptionKeyName(generation uint32) string { return fmt.Sprintf("generation-%d", generation) }

// EncryptedPrefix is how a Secret in etcd begins if this generation of the key encrypts it.
func EncryptedPrefix(generation uint32) string {
	return "k8s:enc:secretbox:v1:" + encryptionKeyName(generation) + ":"
}

// encryptionConfig encrypts Secrets with the signer, and reads them with any accepted key or in plain text.
func encryptionConfig(ring Keyring) ([]byte, error) {
	entry := func(key Key) secretboxKey {
		return secretboxKey{Name: encryptionKeyName(key.Generation), Secret: key.Secret}
	}
	keys := []secretboxKey{entry(ring.Signer)}
	for _, key := range ring.byGeneration() {
		if key.Generation != ring.Signer.Generation {
			keys = append(keys, entry(key))
		}
	}
	data, err := yaml.Marshal(encryptionFile{
		TypeMeta: metav1.TypeMeta{APIVersion: "apiserver.config.k8s.io/v1", Kind: "EncryptionConfiguration"},
		Resources: []encryptedResources{{
			Resources: []string{"secrets"},
			Providers: []encryptionProvider{{Secretbox: &secretbox{Keys: keys}}, {Identity: &struct{}{}}},
		}},
	})
	if err != nil {
		return nil, fmt.Errorf("render the encryption config: %w", err)
	}
	return data, nil
}
