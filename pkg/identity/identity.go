// Package identity says who is on each end of an Eyewall connection: the roles, the certificates
// that carry them, the files that hold those, and the tokens that a host trades for one.
//
// Peers are verified by role, never by address.
package identity

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"net/netip"
	"net/url"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

// Role is what a caller may do.
type Role string

// The roles.
const (
	// Anonymous has no certificate.
	Anonymous Role = "anonymous"
	// Node is a nodelet, on a worker or a controller.
	Node Role = "node"
	// Controller is a controlplane-d.
	Controller Role = "controller"
	Viewer     Role = "viewer"
	Operator   Role = "operator"
	Admin      Role = "admin"
)

// Operates reports whether r is a role of people and automation.
func (r Role) Operates() bool { return r == Viewer || r == Operator || r == Admin }

const uriScheme = "eyewall"

// Identity is the holder of a certificate.
type Identity struct {
	Role Role
	Name string
	// ID ties the certificate to one record in the cluster's state. A name can be used again; an ID cannot.
	ID string
}

// NewID returns a random ID that is also a valid label value.
func NewID() string { return randomHex(8) }

func randomHex(bytes int) string {
	id := make([]byte, bytes)
	_, _ = rand.Read(id) // Documented never to fail.
	return hex.EncodeToString(id)
}

// String returns "role/name".
func (i Identity) String() string {
	if i.Name == "" {
		return string(i.Role)
	}
	return string(i.Role) + "/" + i.Name
}

// URI returns the identity as its certificate holds it.
func (i Identity) URI() *url.URL {
	return &url.URL{Scheme: uriScheme, Host: string(i.Role), Path: "/" + i.Name + "/" + i.ID}
}

// FromURI undoes URI.
func FromURI(uri *url.URL) (Identity, error) {
	parts := strings.Split(uri.Path, "/")
	if uri.Scheme != uriScheme || len(parts) != 3 || parts[2] == "" && Role(uri.Host) != Anonymous {
		return Identity{}, errors.New("the certificate holds no Eyewall identity")
	}
	return Identity{Role: Role(uri.Host), Name: parts[1], ID: parts[2]}, nil
}

// FromCertificate reads the identity in a certificate, which the caller has verified.
func FromCertificate(cert *x509.Certificate) (Identity, error) {
	if len(cert.URIs) != 1 {
		return Identity{}, errors.New("the certificate holds no Eyewall identity")
	}
	return FromURI(cert.URIs[0])
}

// Leaf describes the identity's certificate. It lasts as long as its CA: every call is checked
// against the state, so removal does not wait for expiry, and a cluster that was off for a year
// still forms a quorum. A controller's addresses are there for tools that verify by name.
func (i Identity) Leaf(addresses ...netip.Addr) pki.Leaf {
	leaf := pki.Leaf{CommonName: i.Name, URI: i.URI(), Client: true}
	if i.Role == Controller {
		leaf.Server, leaf.Addresses, leaf.DNSNames = true, addresses, []string{ServerName}
	}
	return leaf
}
