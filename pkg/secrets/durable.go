package secrets

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

var durableName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)

// DurableAdmin is a second admin that a cluster starts with, without its key. Its credentials never expire, and outlive
// rotations of Eyewall's CA that they miss. In Kubernetes it is in system:masters, as the first admin is.
type DurableAdmin struct {
	Name string `yaml:"name"`
	ID   string `yaml:"id"`
	// KeyHash is the SHA-256 of its public key, in hex.
	KeyHash string `yaml:"keyHash"`
}

// AddDurable gives the Secrets their one DurableAdmin, and returns its credentials. They name the same servers as Admin.
func (s *Set) AddDurable(name string, now time.Time) (*identity.Credentials, error) {
	if s.Secrets.DurableAdmin != (DurableAdmin{}) {
		return nil, errors.New("these secrets have a durable admin already; issue further credentials once the cluster runs")
	}
	ca, err := pki.LoadAuthority([]byte(s.Secrets.CACertificate), []byte(s.Secrets.CAKey))
	if err != nil {
		return nil, err
	}
	key, request, err := pki.NewKeyAndRequest()
	if err != nil {
		return nil, err
	}
	admin := DurableAdmin{Name: name, ID: identity.NewID(), KeyHash: hex.EncodeToString(request.KeyHash)}
	if admin.Record(now) == nil {
		return nil, fmt.Errorf(`a durable admin's name has up to 64 letters, digits and ".-_@", and is not %q`, desired.AdminName)
	}
	certificate, err := ca.Sign(request, identity.Identity{Role: identity.Admin, Name: name, ID: admin.ID}.Leaf(), now)
	if err != nil {
		return nil, err
	}
	s.Secrets.DurableAdmin = admin
	return &identity.Credentials{
		Servers: slices.Clone(s.Admin.Servers),
		CA:      s.Secrets.CACertificate, Certificate: string(certificate), Key: string(key), DurableKey: string(key),
	}, nil
}

// Record returns the admin's record for a cluster that is created now, or nil if it is absent or damaged.
func (d DurableAdmin) Record(now time.Time) *storage.Access {
	hash, err := hex.DecodeString(d.KeyHash)
	if err != nil || len(hash) != sha256.Size || d.ID == "" || !durableName.MatchString(d.Name) || d.Name == desired.AdminName {
		return nil
	}
	return &storage.Access{
		Id: d.ID, Name: d.Name, Role: string(identity.Admin), CreateTime: timestamppb.New(now), DurableKeyHash: hash,
		KubernetesGroups: []string{render.AdminGroup},
	}
}
