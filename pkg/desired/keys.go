package desired

import (
	"crypto/tls"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// KeyNames lists every key of a cluster.
func KeyNames() []string {
	return []string{
		state.EyewallCA, state.KubernetesCA, state.EtcdCA, state.AggregationCA,
		state.ServiceAccountKey, state.EncryptionKey, state.BootstrapToken,
	}
}

// GenerateKey makes a first generation of the named key.
func GenerateKey(name string, now time.Time) (key render.Key, err error) {
	key.Generation = 1
	switch name {
	case state.ServiceAccountKey:
		key.Public, key.Secret, err = pki.NewServiceAccountKey()
	case state.EncryptionKey:
		key.Secret = pki.NewSymmetricKey()
	case state.BootstrapToken:
		var token string
		if token, err = bootstraputil.GenerateBootstrapToken(); err == nil {
			key.Public, key.Secret = []byte(token[:6]), []byte(token)
		}
	default:
		key.Public, key.Secret, err = pki.NewAuthority(name, now)
	}
	return key, err
}

// RenderKeys gathers the keys that reach hosts.
func RenderKeys(keyring func(name string) (render.Keyring, error)) (keys render.Keys, err error) {
	for name, ring := range map[string]*render.Keyring{
		state.KubernetesCA: &keys.Kubernetes, state.EtcdCA: &keys.Etcd, state.AggregationCA: &keys.Aggregation,
		state.ServiceAccountKey: &keys.ServiceAccount, state.EncryptionKey: &keys.Encryption, state.BootstrapToken: &keys.BootstrapToken,
	} {
		if *ring, err = keyring(name); err != nil {
			return render.Keys{}, err
		}
	}
	return keys, nil
}

func keyLabel(name string, generation uint32) string {
	return fmt.Sprintf("generation %d of the %s key", generation, name)
}

func (r *Resolver) sealKey(s state.State, name string, key render.Key, now time.Time) (*storage.Key, error) {
	sealed, err := r.keys.Seal(s.GetSealingGeneration(), keyLabel(name, key.Generation), key.Secret)
	return &storage.Key{CreateTime: timestamppb.New(now), Public: key.Public, Secret: sealed}, err
}

// Key opens one generation of a key.
func (r *Resolver) Key(s state.State, name string, generation uint32) (render.Key, error) {
	key := s.GetKeyrings()[name].GetGenerations()[generation]
	if key == nil {
		return render.Key{}, fmt.Errorf("%s is not in the state", keyLabel(name, generation))
	}
	secret, err := r.keys.Open(keyLabel(name, generation), key.GetSecret())
	return render.Key{Generation: generation, Public: key.GetPublic(), Secret: secret}, err
}

func (r *Resolver) keyring(s state.State, name string, trust *storage.Trust) (ring render.Keyring, err error) {
	for _, generation := range trust.GetAccepted() {
		key, err := r.Key(s, name, generation)
		if err != nil {
			return ring, err
		}
		ring.Accepted = append(ring.Accepted, key)
	}
	ring.Signer, err = r.Key(s, name, trust.GetSigner())
	return ring, err
}

// Signer returns the generation of a key that signs for the cluster.
func Signer(s state.State, name string) uint32 { return s.GetTarget().GetKeys()[name].GetSigner() }

// Trusted returns the accepted certificates of an authority, in PEM.
func Trusted(s state.State, name string) []byte {
	var certs []byte
	for _, generation := range s.GetTarget().GetKeys()[name].GetAccepted() {
		certs = append(certs, s.GetKeyrings()[name].GetGenerations()[generation].GetPublic()...)
	}
	return certs
}

// Authority opens one generation of a certificate authority.
func (r *Resolver) Authority(s state.State, name string, generation uint32) (*pki.Authority, error) {
	key, err := r.Key(s, name, generation)
	if err != nil {
		return nil, err
	}
	return pki.LoadAuthority(key.Public, key.Secret)
}

// AdminName is the name of the credentials that a cluster starts with.
const AdminName = "admin"

// Admin returns the identity of those credentials.
func Admin(s state.State) identity.Identity {
	return identity.Identity{Role: identity.Admin, Name: AdminName, ID: s.GetAccess()[AdminName].GetId()}
}

// EtcdTLS returns what a controller needs to call etcd. The key never leaves memory.
func (r *Resolver) EtcdTLS(s state.State, now time.Time) (*tls.Config, error) {
	ca, err := r.Authority(s, state.EtcdCA, Signer(s, state.EtcdCA))
	if err != nil {
		return nil, err
	}
	key, request, err := pki.NewKeyAndRequest()
	if err != nil {
		return nil, err
	}
	certificate, err := ca.Sign(request, pki.Leaf{CommonName: "eyewall:controlplane-d", Client: true, Lifetime: time.Hour}, now)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, err
	}
	roots, err := pki.Pool(Trusted(s, state.EtcdCA))
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, MinVersion: tls.VersionTLS12}, err
}

// SignIdentity returns the certificate of one of Eyewall's own identities.
func (r *Resolver) SignIdentity(s state.State, who identity.Identity, request pki.Request, now time.Time) ([]byte, error) {
	ca, err := r.Authority(s, state.EyewallCA, Signer(s, state.EyewallCA))
	if err != nil {
		return nil, err
	}
	return ca.Sign(request, who.Leaf(Addresses(s.GetNodes()[who.Name])...), now)
}
