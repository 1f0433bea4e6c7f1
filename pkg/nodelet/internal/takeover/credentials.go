package takeover

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

const (
	nodeUserPrefix = "system:node:"
	// adoptedCertificate is named as the kubelet names those that it gets itself.
	adoptedCertificate = bundle.KubeletDir + "/pki/kubelet-client-adopted.pem"
)

// Credentials say how our kubelet comes by the old one's identity. Kubernetes has no token for it to ask with.
type Credentials struct {
	// OldKubeconfig is the path of the old kubelet's, and Kubeconfig is the text of ours.
	OldKubeconfig string
	Kubeconfig    []byte
}

// Identity is a kubelet's client certificate and its key.
type Identity struct {
	tls.Certificate
	pem []byte
	// stored is true if it is the one in the kubelet's own store.
	stored bool
}

// Name returns that of the Node.
func (i *Identity) Name() string {
	return strings.TrimPrefix(i.Leaf.Subject.CommonName, nodeUserPrefix)
}

func parseIdentity(certificate, key []byte) (*Identity, error) {
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil || !strings.HasPrefix(pair.Leaf.Subject.CommonName, nodeUserPrefix) {
		return nil, errors.New("it has no client certificate of a node")
	}
	der, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return nil, err
	}
	id := &Identity{Certificate: pair}
	for _, block := range pair.Certificate {
		id.pem = append(id.pem, pki.EncodeCertificate(&x509.Certificate{Raw: block})...)
	}
	id.pem = append(id.pem, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})...)
	return id, nil
}

// ReadIdentity returns what a kubelet with a kubeconfig presents. One that rotates its certificate uses the newer one in its
// store, even if the kubeconfig embeds the first.
func ReadIdentity(root, kubeconfig string) (*Identity, error) {
	data, err := readRegular(filepath.Join(root, kubeconfig))
	if err != nil {
		return nil, err
	}
	var config clientcmdv1.Config
	// The parser's error could quote a key.
	if yaml.Unmarshal(data, &config) != nil || len(config.AuthInfos) == 0 {
		return nil, fmt.Errorf("%s is no kubeconfig with a user", kubeconfig)
	}
	user := config.AuthInfos[0].AuthInfo
	if i := slices.IndexFunc(config.Contexts, func(c clientcmdv1.NamedContext) bool { return c.Name == config.CurrentContext }); i >= 0 {
		for _, named := range config.AuthInfos {
			if named.Name == config.Contexts[i].Context.AuthInfo {
				user = named.AuthInfo
			}
		}
	}
	load := func(inline []byte, file string) []byte {
		if len(inline) > 0 {
			return inline
		}
		if !path.IsAbs(file) {
			file = path.Join(path.Dir(kubeconfig), file)
		}
		data, _ := readRegular(filepath.Join(root, file)) // What is missing does not parse.
		return data
	}
	named, err := parseIdentity(load(user.ClientCertificateData, user.ClientCertificate), load(user.ClientKeyData, user.ClientKey))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kubeconfig, err)
	}
	current := load(nil, bundle.KubeletClientCertificate)
	stored, err := parseIdentity(current, current)
	if err == nil && stored.Name() == named.Name() && !stored.Leaf.NotBefore.Before(named.Leaf.NotBefore) &&
		slices.Equal(stored.Leaf.RawIssuer, named.Leaf.RawIssuer) {
		stored.stored = true
		return stored, nil
	}
	return named, nil
}

// keepCredentials runs while no kubelet does.
func (t *Takeover) keepCredentials(p *part, c *Credentials) error {
	if c == nil {
		return nil
	}
	old := c.OldKubeconfig
	if old == bundle.KubeletKubeconfig && t.recorded(old) {
		// An earlier try may have replaced it.
		old = Dir + old
	}
	id, err := ReadIdentity(t.Root, old)
	if err != nil {
		return fmt.Errorf("read the old kubelet's credentials: %w", err)
	}
	write := func(hostPath string, content []byte) error {
		if err := inTurn(func() error { return t.record(p, hostPath, false) }, t.save); err != nil {
			return err
		}
		t.beforeChange()
		return disk.WritePrivate(t.path(hostPath), content)
	}
	if !id.stored {
		// The kubelet renews its certificate only if this path is a link.
		link := t.path(bundle.KubeletClientCertificate)
		if err := inTurn(
			func() error { return t.record(p, bundle.KubeletClientCertificate, false) },
			func() error { return write(adoptedCertificate, id.pem) },
			func() error { return t.remove(bundle.KubeletClientCertificate) },
			func() error {
				return cmp.Or(os.Symlink(t.path(adoptedCertificate), link), disk.SyncDir(path.Dir(link)))
			},
		); err != nil {
			return fmt.Errorf("put the old kubelet's certificate at %s: %w", bundle.KubeletClientCertificate, err)
		}
	}
	return write(bundle.KubeletKubeconfig, c.Kubeconfig)
}
