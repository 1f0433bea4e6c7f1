package render

import (
	"fmt"

	"github.com/eyewall-k8s/eyewall/pkg/internal/atrest"
)

// EncryptedPrefix is how a Secret in etcd begins if this generation of the key encrypts it.
func EncryptedPrefix(generation uint32) string { return atrest.Prefix(generation) }

// encryptionConfig writes with the signer, and reads with any accepted key.
func encryptionConfig(ring Keyring) ([]byte, error) {
	var accepted []atrest.Key
	for _, key := range ring.byGeneration() {
		accepted = append(accepted, atrest.Key(key))
	}
	data, err := atrest.Config(atrest.Key(ring.Signer), accepted)
	if err != nil {
		return nil, fmt.Errorf("render the encryption config: %w", err)
	}
	return data, nil
}
