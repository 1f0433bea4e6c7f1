// Package inherit makes first generations of the keys that a cluster had before it was adopted.
// Each error is a sentence with its way out, and holds no secret.
package inherit

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/internal/atrest"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

// Encryption takes the apiserver's EncryptionConfiguration. Nil means that it has none, and Secrets are plain.
func Encryption(file []byte) (render.Key, error) {
	key, err := atrest.Inherit(file)
	return render.Key(key), err
}

// PlainSecrets reports whether a key that Encryption returned writes Secrets in plain text.
func PlainSecrets(key render.Key) bool {
	scope, err := atrest.ScopeOf(key.Public)
	return err == nil && scope.PlainSecrets
}

// ServiceAccount takes the key that signs tokens, and the files of those that verify them. All stay valid until the key is rotated.
func ServiceAccount(privatePEM []byte, publicPEMs ...[]byte) (render.Key, error) {
	signer, err := pki.ParseKey(privatePEM)
	if err != nil {
		return render.Key{}, fmt.Errorf("the service-account key cannot be read: %w; "+
			"put back the file of --service-account-signing-key-file, from another controller", err)
	}
	if !signsTokens(signer.Public()) {
		return render.Key{}, errors.New("the service-account key is neither RSA nor ECDSA on P-256, P-384 or P-521; " +
			"give the apiservers one that Kubernetes can sign with")
	}
	verifiers := []crypto.PublicKey{signer.Public()}
	for _, file := range publicPEMs {
		found := publicKeys(file)
		if len(found) == 0 {
			return render.Key{}, errors.New("a file of --service-account-key-file holds no RSA or ECDSA key; put it back, from another controller")
		}
		verifiers = append(verifiers, found...)
	}
	key := render.Key{Generation: 1}
	for i, public := range verifiers {
		if slices.ContainsFunc(verifiers[:i], func(earlier crypto.PublicKey) bool { return same(earlier, public) }) {
			continue
		}
		der, err := x509.MarshalPKIXPublicKey(public)
		if err != nil {
			return render.Key{}, fmt.Errorf("encode a public service-account key: %w", err)
		}
		key.Public = append(key.Public, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})...)
	}
	key.Secret, err = encode(signer)
	return key, err
}

// publicKeys reads a file as the apiserver does, which takes certificates and private keys too, and skips all else.
func publicKeys(file []byte) (keys []crypto.PublicKey) {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		var public crypto.PublicKey
		if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
			public = key
		} else if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			public = cert.PublicKey
		} else if private, err := pki.ParseKey(pem.EncodeToMemory(block)); err == nil {
			public = private.Public()
		}
		if signsTokens(public) {
			keys = append(keys, public)
		}
	}
	return keys
}

func signsTokens(key crypto.PublicKey) bool {
	if key, ok := key.(*ecdsa.PublicKey); ok {
		return key.Curve != elliptic.P224()
	}
	_, ok := key.(*rsa.PublicKey)
	return ok
}

func same(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}

// encode leaves behind whatever else the key's file held.
func encode(key crypto.Signer) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encode a key: %w", err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
}
