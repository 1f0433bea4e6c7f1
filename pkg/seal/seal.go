// Package seal encrypts secrets before they enter raft. The keys are in a file on each controller,
// so raft's log and snapshots alone give nothing away.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	keySize    = 32
	fileFormat = 1
)

// Keys are the sealing keys, by generation. They never change once made.
type Keys struct{ keys map[uint32][]byte }

// Generate returns a first generation.
func Generate() *Keys { return &Keys{keys: map[uint32][]byte{1: pki.NewSymmetricKey()}} }

// Import returns the Keys that Export gave.
func Import(keys map[uint32][]byte) (*Keys, error) {
	if len(keys) == 0 {
		return nil, errors.New("there is no sealing key")
	}
	for generation, key := range keys {
		if len(key) != keySize {
			return nil, fmt.Errorf("sealing key %d has %d bytes, not %d", generation, len(key), keySize)
		}
	}
	return &Keys{keys: maps.Clone(keys)}, nil
}

// Marshal returns the key file.
func (k *Keys) Marshal() ([]byte, error) {
	return protojson.Marshal(&storage.SealingKeys{Format: fileFormat, Keys: k.keys})
}

// Unmarshal reads a key file. No error quotes it.
func Unmarshal(data []byte) (*Keys, error) {
	file := &storage.SealingKeys{}
	if (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, file) != nil {
		return nil, errors.New("the sealing key file is damaged; copy it from another controller")
	}
	if file.GetFormat() > fileFormat {
		return nil, fmt.Errorf("the sealing key file has format %d and this release reads up to %d; run the newer release that wrote it",
			file.GetFormat(), fileFormat)
	}
	return Import(file.GetKeys())
}

// Export returns the keys themselves, for a new controller.
func (k *Keys) Export() map[uint32][]byte { return maps.Clone(k.keys) }

// Generations lists those that k holds, oldest first.
func (k *Keys) Generations() []uint32 { return slices.Sorted(maps.Keys(k.keys)) }

// Has reports whether k holds a generation.
func (k *Keys) Has(generation uint32) bool { return k.keys[generation] != nil }

// WithNew returns k and a new key of this generation.
func (k *Keys) WithNew(generation uint32) *Keys {
	return k.With(&Keys{keys: map[uint32][]byte{generation: pki.NewSymmetricKey()}})
}

// With returns k and the generations of other that k lacks.
func (k *Keys) With(other *Keys) *Keys {
	keys := other.Export()
	maps.Copy(keys, k.keys)
	return &Keys{keys: keys}
}

// From returns k without the generations below oldest.
func (k *Keys) From(oldest uint32) *Keys {
	keys := k.Export()
	maps.DeleteFunc(keys, func(generation uint32, _ []byte) bool { return generation < oldest })
	return &Keys{keys: keys}
}

// String keeps the keys out of formatted text.
func (k Keys) String() string { return "[sealing keys]" }

// GoString keeps the keys out of formatted text.
func (k Keys) GoString() string { return k.String() }

// LogValue keeps the keys out of logs.
func (k Keys) LogValue() slog.Value { return slog.StringValue(k.String()) }

// Seal encrypts a secret. The label says what it is: it opens under no other, so sealed values
// cannot be swapped.
func (k *Keys) Seal(generation uint32, label string, secret []byte) (*storage.Sealed, error) {
	aead, err := k.aead(generation)
	if err != nil {
		return nil, err
	}
	return &storage.Sealed{Generation: generation, Ciphertext: aead.Seal(nil, nil, secret, []byte(label))}, nil
}

// Open undoes Seal.
func (k *Keys) Open(label string, sealed *storage.Sealed) ([]byte, error) {
	aead, err := k.aead(sealed.GetGeneration())
	if err != nil {
		return nil, err
	}
	secret, err := aead.Open(nil, nil, sealed.GetCiphertext(), []byte(label))
	if err != nil {
		return nil, fmt.Errorf("cannot unseal %s: the sealing key is another cluster's, or the data is damaged", label)
	}
	return secret, nil
}

// Digest is a keyed hash. Unlike a plain one, it lets nobody test guesses at a secret.
func (k *Keys) Digest(generation uint32, purpose string, data []byte) ([]byte, error) {
	key, err := k.derive(generation, "digest/"+purpose)
	if err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, key)
	mac.Write(data)
	return mac.Sum(nil), nil
}

func (k *Keys) aead(generation uint32) (cipher.AEAD, error) {
	key, err := k.derive(generation, "seal")
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (k *Keys) derive(generation uint32, purpose string) ([]byte, error) {
	key, ok := k.keys[generation]
	if !ok {
		return nil, fmt.Errorf("this controller lacks generation %d of the sealing key; "+
			"it gets it from another controller that answers, or copy the key file from one", generation)
	}
	return hkdf.Expand(sha256.New, key, "eyewall/"+purpose, keySize)
}
