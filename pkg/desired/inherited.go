package desired

import (
	"bytes"
	"crypto/x509"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/state"
)

// SignerCertificates returns the certificate of an authority's signer, and those that were inherited with it. Another key has none.
func SignerCertificates(s state.State, name string) []*x509.Certificate {
	certs, _ := pki.ParseCertificates(Certificates(s, name, Signer(s, name)))
	return certs
}

// Retired returns, in PEM, the certificates of an authority's former generations that apiservers trust no more. One that was inherited
// with another authority too, as a common root is, retires with the last of them.
func Retired(s state.State, name string) (retired []byte) {
	var trusted []byte
	for _, published := range keys.Names(func(key keys.Key) bool { return key.Published }) {
		trusted = append(trusted, Certificates(s, published, s.Trust(published).GetAccepted()...)...)
	}
	certs, _ := pki.ParseCertificates(Certificates(s, name, s.Generations(name)...)) // The leader signs with them, so they are sound.
	for _, cert := range certs {
		if encoded := pki.EncodeCertificate(cert); !bytes.Contains(trusted, encoded) {
			retired = append(retired, encoded...)
		}
	}
	return retired
}

// PodsWait returns how long a rotation that begins now leaves for restarting pods, before the new generation signs. It is zero
// unless the old one cannot vouch for it. As at the end of an unattended overlap, nothing should break long before it has to.
func PodsWait(s state.State, name string, now time.Time) time.Duration {
	const lastWeek = 7 * 24 * time.Hour
	certs := SignerCertificates(s, name)
	if len(certs) == 0 || !keys.Named(name).KeptByPods || keys.Vouches(certs) {
		return 0
	}
	left := certs[0].NotAfter.Sub(now)
	return min(keys.AuthorityRenewal, max(0, left-lastWeek, left/2)).Truncate(time.Minute)
}
