// Package testca gives tests the credentials of a cluster that does not exist.
package testca

import (
	"crypto/tls"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

// Must returns the result of set-up that has no reason to fail.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// CA is one cluster's authority.
type CA struct {
	*pki.Authority
	pem []byte
}

// New returns an authority that no other trusts.
func New(t testing.TB) *CA {
	t.Helper()
	cert, key, err := pki.NewAuthority("test", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return &CA{Must(pki.LoadAuthority(cert, key)), cert}
}

// Credentials returns those of a holder whose name is also its ID.
func (ca *CA) Credentials(role identity.Role, name string) *identity.Credentials {
	return ca.Issue(identity.Identity{Role: role, Name: name, ID: name}.Leaf())
}

// Issue returns credentials with any certificate.
func (ca *CA) Issue(leaf pki.Leaf) *identity.Credentials {
	key := Must(pki.NewKey())
	cert := Must(ca.Sign(Must(pki.ParseRequest(Must(pki.NewRequest(key)))), leaf, time.Now()))
	return &identity.Credentials{Cluster: "test", CA: string(ca.pem), Certificate: string(cert), Key: string(key)}
}

// Token returns a join token that pins the authority.
func (ca *CA) Token() identity.JoinToken {
	return identity.JoinToken{
		ID: "0123abcd", Secret: [identity.TokenSecretSize]byte([]byte("sixteen-byte-key")), Pin: identity.PinOf(ca.Certificate),
	}
}

// ClientTLS returns the client's side of a role.
func (ca *CA) ClientTLS(role identity.Role, name string) *tls.Config {
	if role == identity.Anonymous {
		return ca.Token().ClientTLS()
	}
	return Must(ca.Credentials(role, name).ClientTLS())
}
