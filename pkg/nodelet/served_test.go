package nodelet

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestOnlyTheCertificateInTheFileHasATimeOfRenewal(t *testing.T) {
	ca := testca.New(t)
	issue := func() tls.Certificate {
		issued := ca.Issue(pki.Leaf{CommonName: "etcd", Client: true, Lifetime: time.Hour})
		return testca.Must(tls.X509KeyPair([]byte(issued.Certificate), []byte(issued.Key)))
	}
	seen := &sighting{pair: issue()}
	own := seen.describe(&pb.Certificate{}, seen.pair.Leaf, pb.CertificateState_CERTIFICATE_STATE_SERVED)
	if want := pki.RenewalTime(seen.pair.Leaf); !own.GetRenewTime().AsTime().Equal(want) {
		t.Errorf("got %v, want a renewal at %s", own, want)
	}
	for name, leaf := range map[string]*x509.Certificate{"one that was replaced": issue().Leaf, "none": nil} {
		if got := seen.describe(&pb.Certificate{}, leaf, pb.CertificateState_CERTIFICATE_STATE_PENDING); got.GetRenewTime() != nil {
			t.Errorf("a socket that presents %s gives %v", name, got)
		}
	}
}
