package desired

import (
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/atrest"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Authorities lists the keys that are certificate authorities.
func Authorities() []string {
	return keys.Names(func(key keys.Key) bool { return key.Material == keys.Authority })
}

// Expiry returns when the signer of an authority expires.
func Expiry(s state.State, name string) (time.Time, error) {
	certs, err := pki.ParseCertificates(Certificates(s, name, Signer(s, name)))
	if err != nil {
		return time.Time{}, err
	}
	return certs[0].NotAfter, nil
}

// NextKey makes the next generation of a key. That of an authority is cross-signed by the present signer.
func (r *Resolver) NextKey(s state.State, name string, now time.Time) (*storage.Key, error) {
	generated, err := GenerateKey(name, now)
	if err != nil {
		return nil, err
	}
	generated.Generation = s.NextGeneration(name)
	if keys.Named(name).EncryptsSecrets {
		if generated.Public, err = atrest.Successor(s.Key(name, Signer(s, name)).GetPublic()); err != nil {
			return nil, err
		}
	}
	key, err := r.sealKey(s, name, generated, now)
	key.Unshared = name == state.BootstrapToken && r.TokenUnshared(s)
	if err != nil || keys.Named(name).Material != keys.Authority {
		return key, err
	}
	signer, err := r.Authority(s, name, Signer(s, name))
	if err != nil {
		return nil, err
	}
	// Only pods keep a CA that they have read. Every other verifier is Eyewall's to update.
	if !keys.Named(name).KeptByPods {
		signer = new(*signer)
		signer.Cross = nil
	}
	if name == state.EyewallCA && s.GetFormat() >= successionFormat {
		key.EarlierCrossCertificates = inheritedSuccession(s.Key(name, Signer(s, name)))
	}
	key.CrossCertificates, err = signer.CrossSign(key.GetPublic(), now)
	return key, err
}

// Reseal returns a command that moves the next secrets of s under its newest sealing key, or nil if none is left.
func (r *Resolver) Reseal(s state.State) (*storage.Command, error) {
	reseal, size := &storage.Reseal{Generation: s.GetLastSealingGeneration()}, 0
	for _, secret := range s.Secrets() {
		if secret.GetSealed().GetGeneration() == reseal.GetGeneration() || size >= chunkSize/2 {
			continue
		}
		label := labelOf(secret)
		plain, err := r.SealingKeys().Open(label, secret.GetSealed())
		if err != nil {
			return nil, err
		}
		if secret.Sealed, err = r.SealingKeys().Seal(reseal.GetGeneration(), label, plain); err != nil {
			return nil, err
		}
		reseal.Secrets, size = append(reseal.Secrets, secret), size+len(plain)
	}
	if len(reseal.GetSecrets()) == 0 {
		return nil, nil
	}
	return &storage.Command{Action: &storage.Command_Reseal{Reseal: reseal}}, nil
}
