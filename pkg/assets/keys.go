package assets

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// keyring takes keys from an earlier run's folder, and makes those that it lacks.
type keyring struct {
	folder      *folder
	now         time.Time
	authorities map[string]*pki.Authority
}

// keyFiles returns where the two halves of a key lie. A key with no public half has no first path.
func keyFiles(name string) (public, secret string) {
	switch keys.Named(name).Material {
	case keys.SigningPair:
		return "tls/" + name + ".pub", "tls/" + name + ".key"
	case keys.Symmetric:
		return "", "tls/" + name + ".key"
	case keys.Token:
		return "", "tls/" + name
	}
	return "tls/" + name + "-ca.crt", "tls/" + name + "-ca.key"
}

func (k *keyring) load(name string) (render.Keyring, error) {
	publicPath, secretPath := keyFiles(name)
	key := render.Key{Generation: 1}
	var publicErr, secretErr error
	key.Secret, secretErr = os.ReadFile(k.folder.path(secretPath))
	if publicErr = secretErr; publicPath != "" {
		key.Public, publicErr = os.ReadFile(k.folder.path(publicPath))
	}
	err := errors.Join(publicErr, secretErr)
	if errors.Is(publicErr, fs.ErrNotExist) && errors.Is(secretErr, fs.ErrNotExist) {
		key, err = desired.GenerateKey(name, k.now)
	}
	if err == nil {
		err = k.check(name, &key)
	}
	if err != nil {
		return render.Keyring{}, fmt.Errorf("the %s key in %s is damaged or incomplete: %w; "+
			"put it back, or render a new cluster into an empty folder", name, k.folder.path("tls"), err)
	}
	k.folder.add(entry{path: secretPath, content: key.Secret, mode: 0o600})
	if publicPath != "" {
		k.folder.add(entry{path: publicPath, content: key.Public, mode: 0o644})
	}
	return render.Keyring{Signer: key, Accepted: []render.Key{key}}, nil
}

// check refuses a key that would not work, and notes what is needed to use it.
func (k *keyring) check(name string, key *render.Key) error {
	switch keys.Named(name).Material {
	case keys.SigningPair:
		_, err := pki.ParseKey(key.Secret)
		return err
	case keys.Symmetric:
		if len(key.Secret) != 32 {
			return errors.New("it is not 32 bytes")
		}
		return nil
	case keys.Token:
		if key.Secret = bytes.TrimSpace(key.Secret); !bootstraputil.IsValidBootstrapToken(string(key.Secret)) {
			return errors.New("it is not a bootstrap token")
		}
		key.Public, _, _ = bytes.Cut(key.Secret, []byte("."))
		return nil
	}
	if _, err := tls.X509KeyPair(key.Public, key.Secret); err != nil {
		return errors.New("the certificate and key are not a pair")
	}
	if k.authorities == nil {
		k.authorities = map[string]*pki.Authority{}
	}
	var err error
	k.authorities[name], err = pki.LoadAuthority(key.Public, key.Secret)
	return err
}

// leaf returns the certificate and key at path if they still fit and are not due, or else new ones.
func (k *keyring) leaf(path string, description *pb.Certificate) ([]byte, error) {
	leaf, err := bundle.Leaf(description)
	if err != nil {
		return nil, err
	}
	ca := k.authorities[description.GetAuthority()]
	old, _ := os.ReadFile(k.folder.path(path))
	if pair, err := tls.X509KeyPair(old, old); err == nil && fits(pair.Leaf, leaf) &&
		pair.Leaf.CheckSignatureFrom(ca.Certificate) == nil && k.now.Before(pki.RenewalTime(pair.Leaf)) {
		return old, nil
	}
	key, request, err := pki.NewKeyAndRequest()
	if err != nil {
		return nil, err
	}
	certificate, err := ca.Sign(request, leaf, k.now)
	return append(certificate, key...), err
}

func fits(cert *x509.Certificate, leaf pki.Leaf) bool {
	var addresses []net.IP
	for _, address := range leaf.Addresses {
		addresses = append(addresses, address.AsSlice())
	}
	return cert.Subject.CommonName == leaf.CommonName && slices.Equal(cert.Subject.Organization, leaf.Organizations) &&
		slices.Equal(cert.DNSNames, leaf.DNSNames) && slices.EqualFunc(cert.IPAddresses, addresses, net.IP.Equal) &&
		cert.NotAfter.Sub(cert.NotBefore) <= leaf.Lifetime+pki.Backdate+time.Second
}

func (k *keyring) addKubeconfigs(target *render.Target) error {
	const adminPath = "tls/admin.pem"
	cluster := target.Configs.APIServer
	// It lasts as long as the other leaves: with no server, nothing could issue the next.
	pem, err := k.leaf(adminPath, &pb.Certificate{
		Authority: state.KubernetesCA, CommonName: render.AdminUser, Organizations: []string{render.AdminGroup}, Client: true,
		Lifetime: durationpb.New(cluster.Certificates.Lifetime.Std()),
	})
	if err != nil {
		return err
	}
	k.folder.add(entry{path: adminPath, content: pem, mode: 0o600})

	admin := kubeconfig.Config{
		Cluster: cluster.Name, Server: render.ExternalURL(cluster, target.Controllers[0]), CA: target.Keys.Kubernetes.Signer.Public,
		Mergeable: true,
	}
	kubelet := admin
	split := max(0, bytes.Index(pem, []byte("-----BEGIN PRIVATE")))
	admin.User, admin.Certificate, admin.Key = render.AdminUser, pem[:split], pem[split:]
	kubelet.User, kubelet.Token = render.BootstrapUser, string(target.Keys.BootstrapToken.Signer.Secret)
	for name, config := range map[string]kubeconfig.Config{"admin": admin, "kubelet": kubelet} {
		file, err := config.YAML()
		if err != nil {
			return err
		}
		k.folder.add(entry{path: "auth/kubeconfig-" + name, content: file, mode: 0o600})
	}
	return nil
}
