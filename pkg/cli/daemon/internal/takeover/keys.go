package takeover

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/inherit"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

// authority is a CA, by the apiserver's flag that names its certificate.
type authority struct {
	name, flag string
	// alike are the flags of another program that must name the same CA, since Eyewall has one for all these uses.
	program, alike string
}

func authorities() []authority {
	return []authority{
		{keys.KubernetesCA, "client-ca-file", bundle.ControllerManager, "root-ca-file cluster-signing-cert-file " +
			"cluster-signing-kubelet-client-cert-file cluster-signing-kubelet-serving-cert-file " +
			"cluster-signing-kube-apiserver-client-cert-file cluster-signing-legacy-unknown-cert-file"},
		{keys.EtcdCA, "etcd-cafile", bundle.Etcd, "trusted-ca-file peer-trusted-ca-file"},
		{name: keys.AggregationCA, flag: "requestheader-client-ca-file"},
	}
}

func (t *translator) takeKeys() {
	for _, ca := range authorities() {
		switch {
		case ca.name == keys.EtcdCA && t.f.Programs[bundle.Etcd] == nil: // External etcd is an obstacle already.
		case ca.name == keys.AggregationCA && !t.f.flags(bundle.APIServer).has(ca.flag):
		default:
			t.takeAuthority(ca)
		}
	}
	t.takeServiceAccount()
	t.takeEncryption()
}

// keyFiles returns the contents of the files that one of the apiserver's flags names, which every controller must have alike.
func (t *translator) keyFiles(name string) (contents [][]byte, ok bool) {
	paths := t.f.flags(bundle.APIServer).values(name)
	if len(paths) == 0 {
		t.obstaclef("the apiserver has no --%s, from which Eyewall takes the cluster's keys; give it that flag first", name)
	}
	for _, p := range paths {
		host := t.f.onHost(bundle.APIServer, p)
		if len(t.f.Files[host].Content) == 0 {
			t.obstaclef("the apiserver's --%s names %s, which is missing or empty on this host; put it back, from another controller", name, p)
			return nil, false
		}
		if t.digest(host); !slices.Contains(t.plan.Record.KeyFiles, host) {
			t.plan.Record.KeyFiles = append(t.plan.Record.KeyFiles, host)
		}
		contents = append(contents, t.f.Files[host].Content)
	}
	return contents, len(paths) > 0
}

func (t *translator) takeAuthority(ca authority) {
	files, ok := t.keyFiles(ca.flag)
	if !ok {
		return
	}
	file, title := files[len(files)-1], keys.Named(ca.name).Title
	path := t.f.onHost(bundle.APIServer, t.f.flags(bundle.APIServer).value(ca.flag))
	certificates, err := pki.ParseCertificates(file)
	if err != nil {
		t.obstaclef("%s cannot be read: %v; put it back, from another controller", path, err)
		return
	}
	for _, name := range t.f.flags(ca.program).names() {
		others, _ := pki.ParseCertificates(t.f.named(ca.program, name))
		if among(ca.alike, name) && slices.ContainsFunc(others, func(other *x509.Certificate) bool { return !hasCA(certificates, other) }) {
			t.obstaclef("%s: --%s names another CA than %s, and Eyewall has one for both; move the cluster to one of them first",
				ca.program, name, path)
		}
	}
	// The controller manager's key comes first: of several CAs in one file, it is the one that signs.
	candidates := append([][]byte{t.f.named(bundle.ControllerManager, "cluster-signing-key-file")}, t.f.PrivateKeys...)
	i := slices.IndexFunc(candidates, func(key []byte) bool { return fitsOne(key, certificates) })
	if i < 0 {
		t.obstaclef("%s (%s) has no key here that fits it, in PEM and with no passphrase, and Eyewall signs with it; %s",
			title, path, t.tool.findKey(path))
		return
	}
	key, err := inherit.Authority(file, candidates[i], t.f.Now)
	if t.takeKey(ca.name, key, err) {
		t.plan.Changes = append(t.plan.Changes, inherit.AuthorityNotes(ca.name, key, t.f.Now)...)
	}
}

// hasCA goes by the key, since a CA whose life was extended is the same CA.
func hasCA(list []*x509.Certificate, ca *x509.Certificate) bool {
	return slices.ContainsFunc(list, func(c *x509.Certificate) bool {
		return bytes.Equal(c.RawSubjectPublicKeyInfo, ca.RawSubjectPublicKeyInfo)
	})
}

func fitsOne(keyPEM []byte, certificates []*x509.Certificate) bool {
	key, err := pki.ParseKey(keyPEM)
	if err != nil {
		return false
	}
	public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && slices.ContainsFunc(certificates, func(c *x509.Certificate) bool { return public.Equal(c.PublicKey) })
}

func (t *translator) takeKey(name string, key render.Key, err error) bool {
	if err != nil {
		t.obstaclef("%v", err)
		return false
	}
	t.plan.Keys[name] = key
	return true
}

func (t *translator) takeServiceAccount() {
	if t.f.flags(bundle.APIServer).has("service-account-signing-endpoint") {
		t.obstaclef("the apiserver has its tokens signed elsewhere (--service-account-signing-endpoint); " +
			"move it to --service-account-signing-key-file first")
		return
	}
	private, hasPrivate := t.keyFiles("service-account-signing-key-file")
	public, hasPublic := t.keyFiles("service-account-key-file")
	if hasPrivate && hasPublic {
		key, err := inherit.ServiceAccount(private[len(private)-1], public...)
		t.takeKey(keys.ServiceAccount, key, err)
	}
}

func (t *translator) takeEncryption() {
	const name = "encryption-provider-config"
	var file []byte
	if t.f.flags(bundle.APIServer).value(name) != "" {
		files, ok := t.keyFiles(name)
		if !ok {
			return
		}
		file = files[len(files)-1]
	}
	switch key, err := inherit.Encryption(file); {
	case !t.takeKey(keys.Encryption, key, err):
	case inherit.PlainSecrets(key):
		t.keptf("Secrets stay in plain text in etcd; after the adoption, `ctl rotate encryption-key` encrypts them")
	default:
		t.keptf("Secrets stay encrypted with the cluster's own keys, until `ctl rotate encryption-key`")
	}
}

// checkSigned refuses apiservers whose clients trust another CA than the one that Eyewall would sign for them with.
func (t *translator) checkSigned() {
	trusted, err := pki.ParseCertificates(t.plan.Keys[keys.KubernetesCA].Public)
	if err != nil {
		return // The CA is an obstacle already.
	}
	if others := where(t.controllers, func(h *Host) bool {
		return h.Certificate != nil && h.Certificate.CheckSignatureFrom(trusted[0]) != nil
	}); len(others) > 0 {
		t.obstaclef("the apiserver's certificate on %s is not signed by the CA whose key this host has, so clients would refuse Eyewall's; "+
			"issue it from that CA first, or finish the change of CAs that is under way", some(others))
	}
}
