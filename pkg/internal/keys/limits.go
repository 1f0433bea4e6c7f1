package keys

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"
)

// AuthorityRenewal is the life that an authority has left when the leader rotates it.
const AuthorityRenewal = 90 * 24 * time.Hour

// Vouches reports whether those who trust only a CA's file of certificates accept a successor that its first has cross-signed.
func Vouches(certs []*x509.Certificate) bool { return !certs[0].MaxPathLenZero }

// Limits says what else stops working at a rotation because of the old CA's own file of certificates, of which the first signs.
func (k Key) Limits(certs []*x509.Certificate, now time.Time) (lines []string) {
	end := certs[0].NotAfter
	switch vouches := Vouches(certs); {
	case !vouches && k.KeptByPods:
		lines = append(lines, "the old CA has a path length of 0, so no cross-certificate helps: once the apiservers use the new one, earlier "+
			"kubeconfigs stop working, and so do pods that read the CA only at start, such as kube-proxy, CoreDNS and the pod network's, "+
			"unless they are restarted between the rotation's first phase and then")
	case !vouches && k.Published:
		lines = append(lines, "the old CA has a path length of 0, so no cross-certificate helps: restart each extension server "+
			"that reads its CA only at start")
	case k.KeptByPods && end.Sub(now) < 365*24*time.Hour:
		lines = append(lines, fmt.Sprintf("pods that read the CA only at start, such as kube-proxy, CoreDNS and the pod network's, lose the API "+
			"when the old CA expires on %s; restart them between the rotation and that day", end.Format(time.DateOnly)))
	}
	var others []string
	for _, cert := range certs[1:] {
		if name := cert.Subject.String(); name != certs[0].Subject.String() && !slices.Contains(others, name) {
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		lines = append(lines, fmt.Sprintf("the other CAs in its file, %q, stop being trusted with it", others))
	}
	return lines
}
