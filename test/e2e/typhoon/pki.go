package typhoon

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// LifeLeft is what remains of the year that every certificate of a Site was given.
const LifeLeft = 20 * 24 * time.Hour

// A pair is what Terraform's tls provider makes: an RSA key in PKCS#1, and perhaps a certificate.
type pair struct {
	key         *rsa.PrivateKey
	certificate *x509.Certificate
}

func (p pair) keyPEM() string  { return encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(p.key)) }
func (p pair) certPEM() string { return encode("CERTIFICATE", p.certificate.Raw) }

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func newKey(t testing.TB) pair {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	cluster.Check(t, err)
	return pair{key: key}
}

// issue makes a CA if p is zero. Each of names is an address or a DNS name.
func (p pair) issue(t testing.TB, name, group string, names ...string) pair {
	t.Helper()
	issued, end := newKey(t), time.Now().Add(LifeLeft)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: end.Add(-8760 * time.Hour), NotAfter: end, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageKeyEncipherment | x509.KeyUsageDigitalSignature,
	}
	if group != "" {
		template.Subject.Organization = []string{group}
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	if p.key == nil {
		template.IsCA, template.KeyUsage, p = true, template.KeyUsage|x509.KeyUsageCertSign, pair{issued.key, template}
	} else {
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, p.certificate, issued.key.Public(), p.key)
	cluster.Check(t, err)
	issued.certificate, err = x509.ParseCertificate(der)
	cluster.Check(t, err)
	return issued
}

// assets are the same on every controller.
type assets struct {
	// files are by their paths.
	files            map[string]string
	bootstrap, state string
}

func newAssets(t testing.TB, name, apiName string, members []string) assets {
	t.Helper()
	kube, etcd := pair{}.issue(t, "kubernetes-ca", "typhoon"), pair{}.issue(t, "etcd-ca", "etcd")
	aggregation, accounts := pair{}.issue(t, "kubernetes-front-proxy-ca", ""), newKey(t)
	public, err := x509.MarshalPKIXPublicKey(accounts.key.Public())
	cluster.Check(t, err)
	a := assets{files: map[string]string{
		pkiDir + "etcd-client-ca.crt": etcd.certPEM(), etcdDir + "server-ca.crt": etcd.certPEM(), etcdDir + "peer-ca.crt": etcd.certPEM(),
		pkiDir + "aggregation-ca.crt":  aggregation.certPEM(),
		pkiDir + "service-account.key": accounts.keyPEM(), pkiDir + "service-account.pub": encode("PUBLIC KEY", public),
	}}
	local := append([]string{"localhost", "127.0.0.1"}, members...)
	for path, p := range map[string]pair{
		pkiDir + "ca": kube,
		pkiDir + "apiserver": kube.issue(t, "kube-apiserver", "system:masters", apiName, "10.3.0.1",
			"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"),
		pkiDir + "aggregation-client": aggregation.issue(t, "kube-apiserver", ""),
		pkiDir + "etcd-client":        etcd.issue(t, "etcd-client", "etcd", local...),
		etcdDir + "server":            etcd.issue(t, "etcd-server", "etcd", local...),
		etcdDir + "peer":              etcd.issue(t, "etcd-peer", "etcd", members...),
	} {
		a.files[path+".crt"], a.files[path+".key"] = p.certPEM(), p.keyPEM()
	}
	kubeconfig := func(user *api.AuthInfo) string {
		text, err := clientcmd.Write(api.Config{
			Clusters:  map[string]*api.Cluster{name: {Server: server(apiName), CertificateAuthorityData: []byte(kube.certPEM())}},
			AuthInfos: map[string]*api.AuthInfo{name: user},
			Contexts:  map[string]*api.Context{name: {Cluster: name, AuthInfo: name}}, CurrentContext: name,
		})
		cluster.Check(t, err)
		return string(text)
	}
	for file, p := range map[string]pair{
		"admin.conf":              kube.issue(t, "kubernetes-admin", "system:masters"),
		"controller-manager.conf": kube.issue(t, "system:kube-controller-manager", ""),
		"scheduler.conf":          kube.issue(t, "system:kube-scheduler", ""),
	} {
		a.files[pkiDir+file] = kubeconfig(&api.AuthInfo{ClientCertificateData: []byte(p.certPEM()), ClientKeyData: []byte(p.keyPEM())})
	}
	a.bootstrap = kubeconfig(&api.AuthInfo{Token: tokenID + "." + tokenSecret})
	a.state = state(t, map[string]map[string]pair{
		"module.another.module.bootstrap":      {"kube-ca": newKey(t), "etcd-ca": newKey(t)},
		"module." + name + ".module.bootstrap": {"kube-ca": kube, "etcd-ca": etcd, "aggregation-ca": aggregation, "service-account": accounts},
	})
	return a
}

// state returns a Terraform state with keys, by their modules and names.
func state(t testing.TB, modules map[string]map[string]pair) string {
	t.Helper()
	type object = map[string]any
	var resources []object
	for module, keys := range modules {
		for name, p := range keys {
			resources = append(resources, object{
				"module": module, "mode": "managed", "type": "tls_private_key", "name": name,
				"instances": []object{{"attributes": object{"algorithm": "RSA", "rsa_bits": 2048, "private_key_pem": p.keyPEM()}}},
			})
		}
	}
	text, err := json.MarshalIndent(object{"version": 4, "serial": 1, "lineage": "lab", "resources": resources}, "", "  ")
	cluster.Check(t, err)
	return string(text)
}
