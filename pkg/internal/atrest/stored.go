package atrest

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/nacl/secretbox"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	cbcCipher       = "aescbc"
	gcmCipher       = "aesgcm"
	secretboxCipher = "secretbox"

	encryptedMark    = "k8s:enc:"
	secretboxKeySize = 32
	nonceSize        = 24

	// Registry is where apiservers keep every object in etcd.
	Registry = "/registry/"
	// SecretsPrefix is where they keep Secrets.
	SecretsPrefix = Registry + Secrets + "/"

	// protobufMark begins an object of one of Kubernetes' own kinds. Custom resources are JSON or CBOR.
	protobufMark = "k8s\x00"
	cborMark     = "\xd9\xd9\xf7"
)

// ErrNoKey says that no accepted generation opens an object, which no apiserver can then read either.
var ErrNoKey = errors.New("no key of the cluster opens it")

func prefix(cipher, key string) string { return encryptedMark + cipher + ":v1:" + key + ":" }

func encrypted(stored []byte) bool { return bytes.HasPrefix(stored, []byte(encryptedMark)) }

// KindOf returns the kind of an object that is stored in plain text, as protobuf or JSON.
func KindOf(stored []byte) (kind schema.GroupKind, known bool) {
	var envelope runtime.Unknown
	var err error
	if body, ok := bytes.CutPrefix(stored, []byte(protobufMark)); ok {
		err = envelope.Unmarshal(body)
	} else {
		err = json.Unmarshal(stored, &envelope.TypeMeta)
	}
	return schema.FromAPIVersionAndKind(envelope.APIVersion, envelope.Kind).GroupKind(), err == nil && envelope.Kind != ""
}

// Rewriter encrypts stored objects anew, as an apiserver would.
type Rewriter struct {
	readers []provider
	prefix  string
	key     *[secretboxKeySize]byte
}

// NewRewriter reads with the accepted generations, and writes with one of them that is Eyewall's own.
func NewRewriter(accepted []Key, generation uint32) (*Rewriter, error) {
	r, err := ringOf(accepted)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(r.own, func(key namedKey) bool { return key.Name == keyName(generation) && len(key.Secret) == secretboxKeySize })
	if i < 0 {
		return nil, fmt.Errorf("generation %d of the encryption key is not one to write with", generation)
	}
	w := &Rewriter{readers: r.ownProvider(), prefix: Prefix(generation), key: (*[secretboxKeySize]byte)(r.own[i].Secret)}
	for _, old := range r.inherited {
		w.readers = append(w.readers, old.Providers...)
	}
	return w, nil
}

// Stale reports whether a stored object is encrypted with another key than the one that w writes with.
func (w *Rewriter) Stale(stored []byte) bool {
	return encrypted(stored) && !bytes.HasPrefix(stored, []byte(w.prefix))
}

// Rewrite returns the new stored form of the object at a key of etcd.
func (w *Rewriter) Rewrite(etcdKey string, stored []byte) ([]byte, error) {
	plain, err := w.open(etcdKey, stored)
	if err != nil {
		return nil, err
	}
	var nonce [nonceSize]byte
	_, _ = rand.Read(nonce[:]) // It never fails.
	return secretbox.Seal(append([]byte(w.prefix), nonce[:]...), plain, &nonce, w.key), nil
}

func (w *Rewriter) open(etcdKey string, stored []byte) ([]byte, error) {
	if !encrypted(stored) {
		return stored, nil
	}
	for _, p := range w.readers {
		name, keys := p.cipher()
		for _, key := range keys {
			box, named := bytes.CutPrefix(stored, []byte(prefix(name, key.Name)))
			if !named {
				continue
			}
			if plain, ok := decrypt(name, key.Secret, etcdKey, box); ok {
				return plain, nil
			}
		}
	}
	return nil, ErrNoKey
}

func decrypt(name string, key []byte, etcdKey string, box []byte) (plain []byte, ok bool) {
	if name == secretboxCipher {
		if len(box) < nonceSize {
			return nil, false
		}
		return secretbox.Open(nil, box[nonceSize:], (*[nonceSize]byte)(box), (*[secretboxKeySize]byte)(key))
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, false
	}
	if name == cbcCipher {
		return decryptCBC(block, box)
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, false
	}
	plain, err = aead.Open(nil, nil, box, []byte(etcdKey))
	return plain, err == nil
}

func decryptCBC(block cipher.Block, box []byte) (plain []byte, ok bool) {
	if len(box) < 2*aes.BlockSize || len(box)%aes.BlockSize != 0 {
		return nil, false
	}
	plain = make([]byte, len(box)-aes.BlockSize)
	cipher.NewCBCDecrypter(block, box[:aes.BlockSize]).CryptBlocks(plain, box[aes.BlockSize:])
	padding := plain[len(plain)-1]
	if padding == 0 || padding > aes.BlockSize {
		return nil, false
	}
	plain, ok = bytes.CutSuffix(plain, bytes.Repeat([]byte{padding}, int(padding)))
	// CBC proves nothing, and two rules may each have a key of this name. The wrong one leaves good padding once in 256 times.
	return plain, ok && (bytes.HasPrefix(plain, []byte(protobufMark)) || bytes.HasPrefix(plain, []byte(cborMark)) || json.Valid(plain))
}
