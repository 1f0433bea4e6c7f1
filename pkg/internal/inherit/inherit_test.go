package inherit_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/inherit"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

func block(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func newKey() *ecdsa.PrivateKey { return testca.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func pkcs8(key crypto.Signer) []byte {
	return block("PRIVATE KEY", testca.Must(x509.MarshalPKCS8PrivateKey(key)))
}

type authority struct {
	*x509.Certificate
	key crypto.Signer
	pem []byte
}

// newCA makes a root, unless it has an issuer. change may be nil.
func newCA(name string, key crypto.Signer, issuer *authority, change func(*x509.Certificate)) *authority {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: tc.Start().Add(-time.Hour), NotAfter: tc.Start().AddDate(10, 0, 0),
		KeyUsage: x509.KeyUsageCertSign, BasicConstraintsValid: true, IsCA: true,
	}
	if change != nil {
		change(template)
	}
	if issuer == nil {
		issuer = &authority{Certificate: template, key: key}
	}
	der := testca.Must(x509.CreateCertificate(rand.Reader, template, issuer.Certificate, key.Public(), issuer.key))
	return &authority{testca.Must(x509.ParseCertificate(der)), key, block("CERTIFICATE", der)}
}

func ending(left time.Duration) func(*x509.Certificate) {
	return func(c *x509.Certificate) { c.NotAfter = tc.Start().Add(left) }
}

// verify checks a server's chain from ca against one root.
func verify(ca *pki.Authority, root []byte) error {
	_, request, _ := pki.NewKeyAndRequest()
	chain := testca.Must(ca.Sign(request, pki.Leaf{CommonName: "leaf", Server: true, Lifetime: time.Hour}, tc.Start()))
	_, err := testca.Must(pki.ParseCertificates(chain))[0].Verify(x509.VerifyOptions{
		Roots: testca.Must(pki.Pool(root)), Intermediates: testca.Must(pki.Pool(chain)), CurrentTime: tc.Start(),
	})
	return err
}

func TestAnInheritedCASignsAndVouchesForItsSuccessor(t *testing.T) {
	rsaKey, ecKey := testca.Must(rsa.GenerateKey(rand.Reader, 2048)), newKey()
	root, stranger := newCA("root", newKey(), nil, nil), newCA("stranger", newKey(), nil, nil)
	ofRSA, ofEC, beneath := newCA("ca", rsaKey, nil, nil), newCA("ca", ecKey, nil, nil), newCA("ca", ecKey, root, nil)
	oneMore := newCA("ca", ecKey, nil, func(c *x509.Certificate) { c.MaxPathLen = 1 })
	// Go gives an ID to whatever it knows to be a CA.
	noID := newCA("ca", ecKey, nil, func(c *x509.Certificate) {
		c.BasicConstraintsValid, c.IsCA = false, false
		c.ExtraExtensions = []pkix.Extension{{Id: []int{2, 5, 29, 19}, Critical: true, Value: []byte{0x30, 3, 1, 1, 0xff}}}
	})
	sec1 := append(block("EC PARAMETERS", []byte{6}), block("EC PRIVATE KEY", testca.Must(x509.MarshalECPrivateKey(ecKey)))...)
	for name, c := range map[string]struct {
		certs, key, trusted []byte
		count               int
	}{
		"PKCS#1":                  {ofRSA.pem, block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey)), ofRSA.pem, 1},
		"RSA in PKCS#8":           {ofRSA.pem, pkcs8(rsaKey), ofRSA.pem, 1},
		"SEC 1":                   {ofEC.pem, sec1, ofEC.pem, 1},
		"a path length of 1":      {oneMore.pem, sec1, oneMore.pem, 1},
		"no subject key ID":       {noID.pem, sec1, noID.pem, 1},
		"an intermediate":         {slices.Concat(beneath.pem, root.pem), sec1, root.pem, 2},
		"one without its root":    {beneath.pem, sec1, root.pem, 1},
		"not first, and twice":    {slices.Concat(stranger.pem, ofEC.pem, stranger.pem, ofEC.pem), sec1, ofEC.pem, 2},
		"extended":                {slices.Concat(newCA("ca", ecKey, nil, ending(-time.Minute)).pem, ofEC.pem), sec1, ofEC.pem, 2},
		"the key in the file too": {slices.Concat(sec1, ofEC.pem), slices.Concat(ofEC.pem, sec1), ofEC.pem, 1},
	} {
		key, err := inherit.Authority(c.certs, c.key, tc.Start())
		if err != nil || bytes.Count(key.Public, []byte("BEGIN")) != c.count || bytes.Count(key.Secret, []byte("BEGIN")) != 1 {
			t.Errorf("%s: %v, with the public part\n%s", name, err, key.Public)
			continue
		}
		ca := testca.Must(pki.LoadAuthority(key.Public, key.Secret))
		nextCert, nextKey, _ := pki.NewAuthority("next", tc.Start())
		next := testca.Must(pki.LoadAuthority(nextCert, nextKey))
		next.Cross = testca.Must(ca.CrossSign(nextCert, tc.Start()))
		if own, crossed := verify(ca, c.trusted), verify(next, c.trusted); own != nil || crossed != nil {
			t.Errorf("%s: its own leaf: %v; its successor's: %v", name, own, crossed)
		}
	}
}

func TestACAThatCannotServeIsRefusedWithItsWayOut(t *testing.T) {
	key := newKey()
	with := func(change func(*x509.Certificate)) []byte { return newCA("ca", key, nil, change).pem }
	for name, c := range map[string]struct {
		certs, key []byte
		want       string
	}{
		"no certificate": {nil, pkcs8(key), "there is no certificate; put its file back"},
		"no key":         {with(nil), nil, "there is no private key; Eyewall signs with it"},
		"a passphrase":   {with(nil), block("ENCRYPTED PRIVATE KEY", []byte{1}), "has a passphrase"},
		"a damaged key":  {with(nil), block("RSA PRIVATE KEY", []byte{1}), "damaged"},
		"another's key":  {with(nil), pkcs8(newKey()), "does not belong"},
		"expired":        {with(ending(-time.Minute)), pkcs8(key), "expired at 2029-12-31T23:59:00Z; sign its certificate again"},
		"about to":       {with(ending(time.Minute)), pkcs8(key), "too soon"},
		"not yet valid":  {with(func(c *x509.Certificate) { c.NotBefore = tc.Start().Add(time.Hour) }), pkcs8(key), "clock"},
		"no CA":          {with(func(c *x509.Certificate) { c.IsCA = false }), pkcs8(key), "cannot sign"},
		"limited names":  {with(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} }), pkcs8(key), "no limits"},
		"servers only": {
			with(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }), pkcs8(key), "no limits",
		},
	} {
		if _, err := inherit.Authority(c.certs, c.key, tc.Start()); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestThePlanTellsOfACAsLimits(t *testing.T) {
	key, root := newKey(), newCA("root", newKey(), nil, nil)
	for want, certs := range map[string][]byte{
		"":                         newCA("ca", key, nil, nil).pem,
		"rotates it by itself":     newCA("ca", key, nil, ending(72*time.Hour)).pem,
		"expires on 2030-07-20; r": newCA("ca", key, nil, ending(200*24*time.Hour)).pem,
		"path length of 0":         newCA("ca", key, nil, func(c *x509.Certificate) { c.MaxPathLenZero = true }).pem,
		`["CN=root"], stop being`:  slices.Concat(newCA("ca", key, root, nil).pem, root.pem),
	} {
		notes := inherit.AuthorityNotes(keys.KubernetesCA, testca.Must(inherit.Authority(certs, pkcs8(key), tc.Start())), tc.Start())
		if !strings.Contains(strings.Join(notes, "\n"), want) || want == "" && len(notes) > 0 {
			t.Errorf("got %q, want %q", notes, want)
		}
	}
}

func TestEveryServiceAccountKeyStaysValid(t *testing.T) {
	signer, asPublic, asCertificate, asPrivate := newKey(), newKey(), newKey(), newKey()
	public := func(key crypto.Signer) []byte {
		return block("PUBLIC KEY", testca.Must(x509.MarshalPKIXPublicKey(key.Public())))
	}
	key, err := inherit.ServiceAccount(pkcs8(signer),
		slices.Concat(public(asPublic), public(signer)), newCA("ca", asCertificate, nil, nil).pem, pkcs8(asPrivate), public(asPublic))
	if want := slices.Concat(public(signer), public(asPublic), public(asCertificate), public(asPrivate)); !bytes.Equal(key.Public, want) {
		t.Errorf("got %v and\n%s", err, key.Public)
	}
	if _, err := inherit.ServiceAccount(pkcs8(signer), []byte("text")); err == nil {
		t.Error("a file without keys is taken")
	}
	if _, err := inherit.ServiceAccount(public(signer)); err == nil {
		t.Error("a public key is taken as the signer")
	}
}
