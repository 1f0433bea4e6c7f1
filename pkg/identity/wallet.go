package identity

import (
	"crypto/tls"
	"crypto/x509"
	"sync/atomic"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

// Wallet holds credentials that are renewed while they are in use. It is safe for concurrent use.
type Wallet struct{ held atomic.Pointer[loaded] }

type loaded struct {
	credentials *Credentials
	pair        tls.Certificate
	roots       *x509.CertPool
}

// NewWallet returns a Wallet that holds c.
func NewWallet(c *Credentials) (*Wallet, error) {
	w := &Wallet{}
	return w, w.Set(c)
}

// Set replaces the credentials, for the connections that are made from now on. c must not change afterwards.
func (w *Wallet) Set(c *Credentials) error {
	pair, roots, err := c.load()
	if err == nil {
		w.held.Store(&loaded{c, pair, roots})
	}
	return err
}

// Credentials returns those that are held. They must not be modified.
func (w *Wallet) Credentials() *Credentials { return w.held.Load().credentials }

// IssuedBy reports whether one of the authorities, in PEM, signed the certificate that is held.
func (w *Wallet) IssuedBy(authorities []byte) bool {
	return pki.IssuedBy(w.held.Load().pair.Leaf, authorities)
}

// ClientTLS authenticates with what is held at each handshake, and accepts any controller of its cluster.
func (w *Wallet) ClientTLS() *tls.Config {
	config := verifyController(func([]*x509.Certificate) *x509.CertPool { return w.held.Load().roots })
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &w.held.Load().pair, nil }
	return config
}
