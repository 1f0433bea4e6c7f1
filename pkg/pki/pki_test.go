package pki_test

import (
	"crypto/x509"
	"math/big"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

func newCSR() []byte { return testca.Must(pki.NewRequest(testca.Must(pki.NewKey()))) }

func sign(ca *testca.CA, leaf pki.Leaf, now time.Time) (*x509.Certificate, error) {
	data, err := ca.Sign(testca.Must(pki.ParseRequest(newCSR())), leaf, now)
	if err != nil {
		return nil, err
	}
	return testca.Must(pki.ParseCertificates(data))[0], nil
}

func TestALeafIsGoodOnlyForItsNamesAndUse(t *testing.T) {
	ca, roots := testca.New(t), x509.NewCertPool()
	roots.AddCert(ca.Certificate)
	cert := testca.Must(sign(ca,
		pki.Leaf{Server: true, DNSNames: []string{"a.example"}, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")}}, time.Now()))
	for name, c := range map[string]struct {
		options x509.VerifyOptions
		ok      bool
	}{
		"its name":          {x509.VerifyOptions{DNSName: "a.example"}, true},
		"its address":       {x509.VerifyOptions{DNSName: "192.0.2.1"}, true},
		"a clock that lags": {x509.VerifyOptions{CurrentTime: time.Now().Add(-pki.Backdate / 2)}, true},
		"another address":   {x509.VerifyOptions{DNSName: "192.0.2.2"}, false},
		"a client":          {x509.VerifyOptions{KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}, false},
	} {
		c.options.Roots = roots
		if _, err := cert.Verify(c.options); (err == nil) != c.ok {
			t.Errorf("%s: %v", name, err)
		}
	}
	if cert.IsCA {
		t.Error("the leaf is a CA")
	}
}

func TestALeafNeverOutlivesItsAuthority(t *testing.T) {
	ca, now := testca.New(t), time.Now().Truncate(time.Second)
	end := ca.Certificate.NotAfter
	for lifetime, want := range map[time.Duration]time.Time{0: end, time.Hour: now.Add(time.Hour), 2 * pki.AuthorityLifetime: end} {
		if got := testca.Must(sign(ca, pki.Leaf{Lifetime: lifetime}, now)).NotAfter; !got.Equal(want) {
			t.Errorf("a lifetime of %s ends at %s, want %s", lifetime, got, want)
		}
	}
	if _, err := sign(ca, pki.Leaf{}, end); err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("an expired authority: %v", err)
	}
}

func TestGenerationsCanCrossSign(t *testing.T) {
	a, b := testca.New(t).Certificate, testca.New(t).Certificate
	if a.Subject.String() == b.Subject.String() || a.MaxPathLenZero {
		t.Errorf("subjects %s and %s, path length %d", a.Subject, b.Subject, a.MaxPathLen)
	}
}

func TestRenewalFallsBetweenSixtyAndSeventyPercent(t *testing.T) {
	issued := time.Unix(1e9, 0)
	for serial, hours := range map[int64]time.Duration{100: 600, 42: 642, 199: 699} {
		cert := &x509.Certificate{SerialNumber: big.NewInt(serial), NotBefore: issued.Add(-pki.Backdate), NotAfter: issued.Add(1000 * time.Hour)}
		if got := pki.RenewalTime(cert).Sub(issued); got != hours*time.Hour {
			t.Errorf("serial %d renews after %s", serial, got)
		}
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	_, rsa, err := pki.NewServiceAccountKey()
	if err != nil {
		t.Fatal(err)
	}
	damaged := slices.Clone(newCSR())
	damaged[len(damaged)-1] ^= 1
	requests := map[string][]byte{"not valid DER": []byte("text"), "P-256": testca.Must(pki.NewRequest(rsa)), "not signed": damaged}
	for want, der := range requests {
		if _, err := pki.ParseRequest(der); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
