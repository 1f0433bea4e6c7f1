package inherit

import (
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

const (
	// leastLife is time for a small cluster to be adopted, and then to rotate.
	leastLife = time.Hour
	reissue   = "sign its certificate again with the same key and subject"
	handOut   = "put that on every host, and restart what reads it"
)

// Authority takes a CA's file of certificates and its key. The certificate of that key comes first in the result.
// The others, be they its issuers or strangers, stay trusted until the CA is rotated.
func Authority(certPEM, keyPEM []byte, now time.Time) (render.Key, error) {
	certs, err := pki.ParseCertificates(certPEM)
	if err != nil {
		return render.Key{}, fmt.Errorf("the CA's certificate cannot be read: %w; put its file back, from another controller", err)
	}
	signer, err := pki.ParseKey(keyPEM)
	if err != nil {
		return render.Key{}, fmt.Errorf("the key of the CA %q cannot be read: %w; Eyewall signs with it, so put it beside "+
			"the certificate, in PEM and with no passphrase", certs[0].Subject, err)
	}
	var own *x509.Certificate
	for _, cert := range certs {
		// A CA whose life was extended may be there twice.
		if same(signer.Public(), cert.PublicKey) && (own == nil || cert.NotAfter.After(own.NotAfter) && !cert.NotBefore.After(now)) {
			own = cert
		}
	}
	if own == nil {
		return render.Key{}, fmt.Errorf("the key does not belong to the CA %q; put the right one in its place, from another controller "+
			"or from where the CA was made", certs[0].Subject)
	}
	if err := checkLife(own, now); err != nil {
		return render.Key{}, err
	}
	key := render.Key{Generation: 1, Public: pki.EncodeCertificate(own)}
	for i, cert := range certs {
		if !cert.Equal(own) && !slices.ContainsFunc(certs[:i], cert.Equal) {
			key.Public = append(key.Public, pki.EncodeCertificate(cert)...)
		}
	}
	if key.Secret, err = encode(signer); err != nil {
		return render.Key{}, err
	}
	if err := trySigning(key, now); err != nil {
		return render.Key{}, fmt.Errorf("the CA %q cannot sign the certificates that Eyewall needs (%w); %s, as a CA with no limits "+
			"on names or uses, %s", own.Subject, err, reissue, handOut)
	}
	return key, nil
}

func checkLife(ca *x509.Certificate, now time.Time) error {
	end := ca.NotAfter.UTC().Format(time.RFC3339)
	switch {
	case now.Before(ca.NotBefore):
		return fmt.Errorf("the CA %q is not valid until %s; correct this host's clock", ca.Subject, ca.NotBefore.UTC().Format(time.RFC3339))
	case !now.Before(ca.NotAfter):
		return fmt.Errorf("the CA %q expired at %s; %s and a later end, %s", ca.Subject, end, reissue, handOut)
	case ca.NotAfter.Sub(now) < leastLife:
		return fmt.Errorf("the CA %q expires at %s, too soon to adopt the cluster and then rotate it; %s and a later end, %s",
			ca.Subject, end, reissue, handOut)
	}
	return nil
}

// trySigning finds every limit that would make verifiers refuse our leaves: no CA at all, a weak key, constraints on names or uses.
func trySigning(key render.Key, now time.Time) error {
	ca, err := pki.LoadAuthority(key.Public, key.Secret)
	if err != nil {
		return err
	}
	_, request, err := pki.NewKeyAndRequest()
	if err != nil {
		return err
	}
	signed, err := ca.Sign(request, pki.Leaf{
		CommonName: "eyewall:trial", DNSNames: []string{"localhost", "kubernetes.default.svc"},
		Addresses: []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, Server: true, Client: true, Lifetime: time.Minute,
	}, now)
	if err != nil {
		return err
	}
	leaf, err := pki.ParseCertificates(signed)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca.Certificate)
	for _, use := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if _, err := leaf[0].Verify(x509.VerifyOptions{Roots: roots, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{use}}); err != nil {
			return err
		}
	}
	return nil
}

// AuthorityNotes says what an operator should know, before the adoption, of a key that Authority returned.
func AuthorityNotes(name string, key render.Key, now time.Time) []string {
	certs, err := pki.ParseCertificates(key.Public)
	if err != nil {
		return nil
	}
	row := keys.Named(name)
	var notes []string
	if end := certs[0].NotAfter; end.Sub(now) < keys.AuthorityRenewal {
		notes = append(notes, fmt.Sprintf("%s expires on %s, so Eyewall rotates it by itself once the adoption has ended; "+
			"earlier certificates of it, such as those in kubeconfigs, stop working shortly before that day", row.Title, end.Format(time.DateOnly)))
	}
	for _, line := range row.Limits(certs, now) {
		notes = append(notes, fmt.Sprintf("when %s is rotated: %s", row.Title, line))
	}
	return notes
}
