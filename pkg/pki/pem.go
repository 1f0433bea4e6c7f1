package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
)

const (
	certificateBlock = "CERTIFICATE"
	privateKeyBlock  = "PRIVATE KEY"
	publicKeyBlock   = "PUBLIC KEY"
)

// NewKey returns a new ECDSA P-256 key in PEM.
func NewKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate a key: %w", err)
	}
	return encodeKey(key)
}

// NewServiceAccountKey returns a new key pair in PEM. It is RSA, which cloud OIDC providers need.
func NewServiceAccountKey() (public, private []byte, err error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, nil, fmt.Errorf("generate a service-account key: %w", err)
	}
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, nil, fmt.Errorf("encode a public key: %w", err)
	}
	private, err = encodeKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: publicKeyBlock, Bytes: der}), private, err
}

// NewSymmetricKey returns 32 random bytes.
func NewSymmetricKey() []byte {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // Documented never to fail.
	return key
}

func encodeKey(key crypto.Signer) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encode a key: %w", err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: privateKeyBlock, Bytes: der}), nil
}

// ParseKey returns the first private key in data, which may be in PKCS#8, PKCS#1 or SEC 1.
func ParseKey(data []byte) (crypto.Signer, error) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		var key any
		var err error
		switch {
		case block.Type == "ENCRYPTED "+privateKeyBlock || block.Headers["DEK-Info"] != "":
			return nil, errors.New("the private key has a passphrase")
		case block.Type == privateKeyBlock:
			key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
		case block.Type == "RSA "+privateKeyBlock:
			key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
		case block.Type == "EC "+privateKeyBlock:
			key, err = x509.ParseECPrivateKey(block.Bytes)
		default:
			continue
		}
		if signer, ok := key.(crypto.Signer); err == nil && ok {
			return signer, nil
		}
		return nil, errors.New("the private key is damaged")
	}
	return nil, errors.New("there is no private key")
}

// ParseCertificates returns the certificates in data, of which there is at least one.
func ParseCertificates(data []byte) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != certificateBlock {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("a certificate is damaged: %w", err)
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, errors.New("there is no certificate")
	}
	return certs, nil
}

// EncodeCertificate returns a certificate in PEM.
func EncodeCertificate(cert *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: cert.Raw})
}

// Pool returns the certificates in data as trust roots.
func Pool(data []byte) (*x509.CertPool, error) {
	certs, err := ParseCertificates(data)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool, nil
}

// NewRequest returns a DER certificate request for a key in PEM. It holds no names: the signer chooses them.
func NewRequest(keyPEM []byte) ([]byte, error) {
	key, err := ParseKey(keyPEM)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return nil, fmt.Errorf("make a certificate request: %w", err)
	}
	return der, nil
}

// Request is a public key whose holder has proved to have the private one.
type Request struct {
	key crypto.PublicKey
	// KeyHash is the SHA-256 of the public key.
	KeyHash []byte
}

// ParseRequest checks a DER certificate request and keeps only its key.
func ParseRequest(der []byte) (Request, error) {
	csr, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return Request{}, errors.New("the certificate request is not valid DER")
	}
	if key, ok := csr.PublicKey.(*ecdsa.PublicKey); !ok || key.Curve != elliptic.P256() {
		return Request{}, errors.New("the certificate request's key must be ECDSA P-256")
	}
	if err := csr.CheckSignature(); err != nil {
		return Request{}, errors.New("the certificate request is not signed by its own key")
	}
	sum := sha256.Sum256(csr.RawSubjectPublicKeyInfo)
	return Request{key: csr.PublicKey, KeyHash: sum[:]}, nil
}

// NewKeyAndRequest returns a new key and its request, for a signer in the same process.
func NewKeyAndRequest() ([]byte, Request, error) {
	key, err := NewKey()
	if err != nil {
		return nil, Request{}, err
	}
	request, err := RequestFor(key)
	return key, request, err
}

// RequestFor returns the request of a key in PEM, for a signer in the same process.
func RequestFor(key []byte) (Request, error) {
	der, err := NewRequest(key)
	if err != nil {
		return Request{}, err
	}
	return ParseRequest(der)
}

// NewKeyAndCSR returns a new key and its DER certificate request, for a signer elsewhere.
func NewKeyAndCSR() (key, csr []byte, err error) {
	if key, err = NewKey(); err != nil {
		return nil, nil, err
	}
	csr, err = NewRequest(key)
	return key, csr, err
}
