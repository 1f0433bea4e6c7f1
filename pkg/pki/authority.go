// Package pki makes keys and certificates. It never reads the clock: the time is an argument.
package pki

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	// AuthorityLifetime is ten years.
	AuthorityLifetime = 10 * 365 * 24 * time.Hour
	// Backdate is how long before its issue a certificate is valid, for hosts whose clocks lag.
	Backdate = 5 * time.Minute
	// authorityBackdate is so long because nothing could replace an authority, or Eyewall's own
	// certificates, that a clock which was ahead had made not yet valid.
	authorityBackdate = 365 * 24 * time.Hour
	// maxChain is how many cross-certificates follow a leaf. Java's clients refuse a handshake with more than ten certificates.
	maxChain = 9
)

// Authority signs certificates.
type Authority struct {
	Certificate *x509.Certificate
	// Cross holds its cross-certificates in PEM, newest first. They go with each leaf, so that a peer
	// which trusts only an earlier generation accepts it.
	Cross []byte
	key   crypto.Signer
	// intermediates lead from an authority that is no root towards its root, and begin with its own certificate.
	intermediates []*x509.Certificate
}

// NewAuthority returns the certificate and key of a new CA, in PEM.
//
// The subject is unique and the path length unlimited, so that one generation can cross-sign the
// next: verifiers build chains by name.
func NewAuthority(name string, now time.Time) (certPEM, keyPEM []byte, err error) {
	if keyPEM, err = NewKey(); err != nil {
		return nil, nil, err
	}
	key, err := ParseKey(keyPEM)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name + "-ca-" + strings.ToLower(rand.Text()[:10])},
		NotBefore:             now.Add(-authorityBackdate),
		NotAfter:              now.Add(AuthorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	certPEM, err = sign(template, template, key.Public(), key)
	return certPEM, keyPEM, err
}

// LoadAuthority parses an authority. Its certificate comes first, and those of its issuers may follow.
func LoadAuthority(certPEM, keyPEM []byte) (*Authority, error) {
	certs, err := ParseCertificates(certPEM)
	if err != nil {
		return nil, fmt.Errorf("load an authority: %w", err)
	}
	key, err := ParseKey(keyPEM)
	if err != nil {
		return nil, fmt.Errorf("load the authority %s: %w", certs[0].Subject.CommonName, err)
	}
	return &Authority{Certificate: certs[0], key: key, intermediates: intermediates(certs)}, nil
}

func intermediates(certs []*x509.Certificate) (chain []*x509.Certificate) {
	for cert := certs[0]; !bytes.Equal(cert.RawIssuer, cert.RawSubject) && !slices.Contains(chain, cert); {
		chain = append(chain, cert)
		issuer := slices.IndexFunc(certs, func(ca *x509.Certificate) bool { return signed(ca, cert) })
		if issuer < 0 {
			break
		}
		cert = certs[issuer]
	}
	return chain
}

// Leaf describes a certificate to sign.
type Leaf struct {
	CommonName     string
	Organizations  []string
	DNSNames       []string
	Addresses      []netip.Addr
	URI            *url.URL
	Server, Client bool
	// Lifetime is cut to what the authority has left. Zero means the authority's whole span.
	Lifetime time.Duration
}

// Sign returns the leaf's certificate in PEM, followed by the cross-certificates that are still valid.
func (a *Authority) Sign(request Request, leaf Leaf, now time.Time) ([]byte, error) {
	if !now.Before(a.Certificate.NotAfter) {
		return nil, fmt.Errorf("the authority %s expired on %s", a.Certificate.Subject.CommonName, a.Certificate.NotAfter.Format(time.DateOnly))
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: leaf.CommonName, Organization: leaf.Organizations},
		DNSNames:              leaf.DNSNames,
		NotBefore:             now.Add(-Backdate),
		NotAfter:              a.Certificate.NotAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
	if leaf.Lifetime == 0 {
		template.NotBefore = a.Certificate.NotBefore
	} else if end := now.Add(leaf.Lifetime); end.Before(template.NotAfter) {
		template.NotAfter = end
	}
	for _, address := range leaf.Addresses {
		template.IPAddresses = append(template.IPAddresses, net.IP(address.AsSlice()))
	}
	if leaf.URI != nil {
		template.URIs = []*url.URL{leaf.URI}
	}
	if leaf.Server {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if leaf.Client {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	certificate, err := sign(template, a.Certificate, request.key, a.key)
	return append(certificate, a.chain(now, maxChain)...), err
}

// CrossSign returns the cross-certificates of the authority that replaces a: one that a signs, and then a's own.
func (a *Authority) CrossSign(successorPEM []byte, now time.Time) ([]byte, error) {
	certs, err := ParseCertificates(successorPEM)
	if err != nil {
		return nil, err
	}
	successor := certs[0]
	cross, err := sign(&x509.Certificate{
		RawSubject: successor.RawSubject, SubjectKeyId: successor.SubjectKeyId, NotBefore: successor.NotBefore, NotAfter: a.Certificate.NotAfter,
		KeyUsage: successor.KeyUsage, BasicConstraintsValid: true, IsCA: true,
	}, a.Certificate, successor.PublicKey, a.key)
	return append(cross, a.chain(now, maxChain-1)...), err
}

func (a *Authority) chain(now time.Time, most int) (chain []byte) {
	certs, _ := ParseCertificates(a.Cross) // A first generation has none.
	certs = append(certs, a.intermediates...)
	for _, cert := range certs[:min(len(certs), most)] {
		if now.Before(cert.NotAfter) {
			chain = append(chain, EncodeCertificate(cert)...)
		}
	}
	return chain
}

// IssuedBy reports whether one of the authorities, in PEM, signed a certificate itself.
func IssuedBy(cert *x509.Certificate, authorities []byte) bool {
	certs, _ := ParseCertificates(authorities) // None that can be read means none that signed.
	return slices.ContainsFunc(certs, func(ca *x509.Certificate) bool { return signed(ca, cert) })
}

func signed(ca, cert *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, ca.RawSubject) && cert.CheckSignatureFrom(ca) == nil
}

func sign(template, parent *x509.Certificate, public crypto.PublicKey, key crypto.Signer) ([]byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, key)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %s: %w", template.Subject.CommonName, err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: der}), nil
}

// RenewalTime returns when to replace a certificate: between 60 and 70 percent of its life. The
// serial number picks the point, so hosts that joined together do not renew together.
func RenewalTime(cert *x509.Certificate) time.Time {
	issued := cert.NotBefore.Add(Backdate)
	permille := 600 + new(big.Int).Mod(cert.SerialNumber, big.NewInt(100)).Int64()
	return issued.Add(cert.NotAfter.Sub(issued) / 1000 * time.Duration(permille))
}
