package desired

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// KeyNames lists every key of a cluster.
func KeyNames() []string { return keys.Names(keys.Key.Stored) }

// GenerateKey makes a first generation of the named key.
func GenerateKey(name string, now time.Time) (key render.Key, err error) {
	key.Generation = 1
	switch keys.Named(name).Material {
	case keys.SigningPair:
		key.Public, key.Secret, err = pki.NewServiceAccountKey()
	case keys.Symmetric:
		key.Secret = pki.NewSymmetricKey()
	case keys.Token:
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
func RenderKeys(keyring func(name string) (render.Keyring, error)) (all render.Keys, err error) {
	for name, ring := range map[string]*render.Keyring{
		keys.KubernetesCA: &all.Kubernetes, keys.EtcdCA: &all.Etcd, keys.AggregationCA: &all.Aggregation,
		keys.ServiceAccount: &all.ServiceAccount, keys.Encryption: &all.Encryption, keys.BootstrapToken: &all.BootstrapToken,
	} {
		if *ring, err = keyring(name); err != nil {
			return render.Keys{}, err
		}
	}
	return all, nil
}

func keyLabel(name string, generation uint32) string {
	return fmt.Sprintf("generation %d of the %s key", generation, name)
}

func (r *Resolver) sealKey(s state.State, name string, key render.Key, now time.Time) (*storage.Key, error) {
	sealed, err := r.SealingKeys().Seal(s.GetSealingGeneration(), keyLabel(name, key.Generation), key.Secret)
	return &storage.Key{CreateTime: timestamppb.New(now), Public: key.Public, Secret: sealed}, err
}

// Key opens one generation of a key.
func (r *Resolver) Key(s state.State, name string, generation uint32) (render.Key, error) {
	key := s.Key(name, generation)
	if key == nil {
		return render.Key{}, fmt.Errorf("%s is not in the state", keyLabel(name, generation))
	}
	secret, err := r.SealingKeys().Open(keyLabel(name, generation), key.GetSecret())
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
	ring.KubeletsFrom = trust.GetKubeletsFrom()
	ring.Signer, err = r.Key(s, name, trust.GetSigner())
	return ring, err
}

// Signer returns the generation of a key that signs for the cluster.
func Signer(s state.State, name string) uint32 { return s.Trust(name).GetSigner() }

// Newest returns the generation of an authority that signs for people and for hosts that join: the one
// that a rotation is bringing in, if there is one. Its cross-certificate makes it good everywhere at
// once, and what it signs outlives the rotation.
func Newest(s state.State, name string) uint32 {
	return cmp.Or(s.Rotating(name).GetRotation().GetGeneration(), Signer(s, name))
}

// Trusted returns the certificates of an authority that are accepted or about to be, in PEM.
func Trusted(s state.State, name string) []byte {
	accepted := s.Trust(name).GetAccepted()
	if newest := Newest(s, name); !slices.Contains(accepted, newest) {
		accepted = append(slices.Clip(accepted), newest)
	}
	return Certificates(s, name, accepted...)
}

// Certificates returns those of some generations of an authority, in PEM.
func Certificates(s state.State, name string, generations ...uint32) []byte {
	var certs []byte
	for _, generation := range generations {
		certs = append(certs, s.Key(name, generation).GetPublic()...)
	}
	return certs
}

// Authority opens one generation of a certificate authority.
func (r *Resolver) Authority(s state.State, name string, generation uint32) (*pki.Authority, error) {
	r.authoritiesMu.Lock()
	defer r.authoritiesMu.Unlock()
	if last := r.authorities[name]; last.Authority != nil && last.stored == s.Key(name, generation) {
		return last.Authority, nil
	}
	key, err := r.Key(s, name, generation)
	if err != nil {
		return nil, err
	}
	ca, err := pki.LoadAuthority(key.Public, key.Secret)
	if err == nil {
		ca.Cross = s.Key(name, generation).GetCrossCertificates()
		r.authorities[name] = openAuthority{ca, s.Key(name, generation)}
	}
	return ca, err
}

// AdminName is the name of the credentials that a cluster starts with.
const AdminName = "admin"

// Admin returns the identity of those credentials.
func Admin(s state.State) identity.Identity {
	return identity.Identity{Role: identity.Admin, Name: AdminName, ID: s.GetAccess()[AdminName].GetId()}
}

// AdminClient returns what a controller needs to call etcd or Kubernetes, by the name of its authority:
// the CAs to trust, and a certificate with its key, in PEM. The key never leaves memory.
func (r *Resolver) AdminClient(s state.State, authority string, now time.Time) (trusted, pair []byte, err error) {
	ca, err := r.Authority(s, authority, Signer(s, authority))
	if err != nil {
		return nil, nil, err
	}
	key, request, err := pki.NewKeyAndRequest()
	if err != nil {
		return nil, nil, err
	}
	leaf := pki.Leaf{CommonName: "eyewall:controlplane-d", Organizations: []string{render.AdminGroup}, Client: true, Lifetime: time.Hour}
	certificate, err := ca.Sign(request, leaf, now)
	return Trusted(s, authority), append(certificate, key...), err
}

// SignIdentity returns the certificate of one of Eyewall's own identities.
func (r *Resolver) SignIdentity(s state.State, who identity.Identity, request pki.Request, now time.Time) ([]byte, error) {
	ca, err := r.Authority(s, state.EyewallCA, Newest(s, state.EyewallCA))
	if err != nil {
		return nil, err
	}
	return ca.Sign(request, who.Leaf(Addresses(s.Node(who.Name))...), now)
}
