package desired

import (
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	// successionFormat is the first that keeps the cross-certificates of the retired generations of Eyewall's CA.
	successionFormat = 9
	// maxSuccession is how many rotations durable credentials may miss: ten years of monthly ones, in about 75 KiB.
	maxSuccession = 120
)

// Succession returns the cross-certificates that lead to a generation of Eyewall's CA from earlier ones, in PEM, newest first.
func Succession(key *storage.Key) []byte {
	return slices.Concat(key.GetCrossCertificates(), key.GetEarlierCrossCertificates())
}

// inheritedSuccession returns what the successor of a generation keeps of its Succession.
func inheritedSuccession(key *storage.Key) (kept []byte) {
	certs, _ := pki.ParseCertificates(Succession(key)) // A first generation has none.
	for _, cert := range certs[:min(len(certs), maxSuccession-1)] {
		kept = append(kept, pki.EncodeCertificate(cert)...)
	}
	return kept
}
