// Package secrets makes, before a cluster exists, what its hosts need to find each other with nobody
// logging in: Eyewall's CA, a join token for each role, and the admin's credentials.
package secrets

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	kind = "Secrets"
	// controllerTokenTTL runs from init, so the files can be made long before.
	controllerTokenTTL = 24 * time.Hour
)

// Secrets is secrets.yaml. It holds the tokens hashed, as the cluster will.
type Secrets struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	// CACertificate and CAKey are Eyewall's CA, in PEM.
	CACertificate   string `yaml:"caCertificate"`
	CAKey           string `yaml:"caKey"`
	AdminID         string `yaml:"adminID"`
	ControllerToken Token  `yaml:"controllerToken"`
	WorkerToken     Token  `yaml:"workerToken"`
	// DurableAdmin is absent unless Set.AddDurable has made one.
	DurableAdmin DurableAdmin `yaml:"durableAdmin,omitempty"`
}

// Token is a join token without its secret.
type Token struct {
	ID string `yaml:"id"`
	// SecretHash is in hex.
	SecretHash string `yaml:"secretHash"`
}

// String leaves the key out.
func (s Secrets) String() string { return "first-boot secrets" }

// GoString leaves the key out.
func (s Secrets) GoString() string { return s.String() }

// LogValue leaves the key out.
func (s Secrets) LogValue() slog.Value { return slog.StringValue(s.String()) }

// Marshal returns the file that Parse and `controlplane-d init --secrets-file` read.
func (s *Secrets) Marshal() []byte {
	data, err := yaml.Marshal(s)
	if err != nil {
		panic(err) // Strings always encode.
	}
	return data
}

// Set is all that is made for one cluster. Printing or logging it shows no secret.
type Set struct {
	// Secrets go to the first controller alone.
	Secrets *Secrets
	// ControllerToken is good for a day after the cluster is created, and WorkerToken, for the default pool, until it is revoked.
	ControllerToken, WorkerToken identity.JoinToken
	// Admin is admin.yaml.
	Admin *identity.Credentials
}

// LogValue leaves the secrets out.
func (s Set) LogValue() slog.Value { return Secrets{}.LogValue() }

// New makes the secrets of a new cluster in memory. servers, each HOST:PORT, go into the credentials, and may be none.
func New(servers []string, now time.Time) (*Set, error) {
	caCertificate, caKey, err := pki.NewAuthority(state.EyewallCA, now)
	if err != nil {
		return nil, err
	}
	ca, err := pki.LoadAuthority(caCertificate, caKey)
	if err != nil {
		return nil, err
	}
	admin := identity.Identity{Role: identity.Admin, Name: desired.AdminName, ID: identity.NewID()}
	adminKey, request, err := pki.NewKeyAndRequest()
	if err != nil {
		return nil, err
	}
	adminCertificate, err := ca.Sign(request, admin.Leaf(), now)
	if err != nil {
		return nil, err
	}

	set := &Set{
		Secrets: &Secrets{
			APIVersion: config.APIVersion, Kind: kind, CACertificate: string(caCertificate), CAKey: string(caKey), AdminID: admin.ID,
		},
		Admin: &identity.Credentials{
			Servers: slices.Clone(servers), CA: string(caCertificate), Certificate: string(adminCertificate), Key: string(adminKey),
		},
	}
	set.ControllerToken, set.Secrets.ControllerToken = newToken(ca)
	set.WorkerToken, set.Secrets.WorkerToken = newToken(ca)
	return set, nil
}

func newToken(ca *pki.Authority) (identity.JoinToken, Token) {
	token := identity.JoinToken{ID: identity.NewTokenID(), Pin: identity.PinOf(ca.Certificate)}
	_, _ = rand.Read(token.Secret[:]) // Documented never to fail.
	return token, Token{ID: token.ID, SecretHash: hex.EncodeToString(token.SecretHash())}
}

// Generate writes a New set into dir, as secrets.yaml, controller.token, worker.token and admin.yaml. It replaces
// nothing, since a cluster may depend on what is there. servers go into admin.yaml, and may be none.
func Generate(dir string, servers []string, now time.Time) error {
	set, err := New(servers, now)
	if err != nil {
		return err
	}
	files := map[string][]byte{
		"secrets.yaml":     set.Secrets.Marshal(),
		"controller.token": []byte(set.ControllerToken.Reveal() + "\n"),
		"worker.token":     []byte(set.WorkerToken.Reveal() + "\n"),
		layout.AdminFile:   set.Admin.Marshal(),
	}
	for name := range files {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s already holds secrets, and a cluster may depend on them; choose an empty folder", dir)
		}
	}
	err = os.MkdirAll(dir, 0o700)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return err
}

// Read checks a secrets.yaml. No error repeats its contents.
func Read(path string) (*Secrets, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--secrets-file: %w", err)
	}
	return parse(data, path)
}

// Parse checks the text of a secrets.yaml. No error repeats it.
func Parse(data []byte) (*Secrets, error) { return parse(data, "the secrets file") }

func parse(data []byte, name string) (*Secrets, error) {
	s := &Secrets{}
	if yaml.Unmarshal(data, s) != nil || s.Kind != kind {
		return nil, fmt.Errorf("%s is not the secrets.yaml of `ctl secrets generate`, or it is damaged", name)
	}
	if s.APIVersion != config.APIVersion {
		return nil, fmt.Errorf("%s has a format that this release does not know; use the release that wrote it", name)
	}
	_, err := tls.X509KeyPair([]byte(s.CACertificate), []byte(s.CAKey))
	twoTokens := s.ControllerToken.hash() != nil && s.WorkerToken.hash() != nil && s.ControllerToken.ID != s.WorkerToken.ID
	durableIsWhole := s.DurableAdmin == DurableAdmin{} || s.DurableAdmin.Record(time.Time{}) != nil
	if err != nil || s.AdminID == "" || !twoTokens || !durableIsWhole {
		return nil, fmt.Errorf("%s is damaged or cut short; copy it again", name)
	}
	return s, nil
}

func (t Token) hash() []byte {
	if hash, err := hex.DecodeString(t.SecretHash); err == nil && len(hash) == sha256.Size && t.ID != "" {
		return hash
	}
	return nil
}

// JoinTokens returns the records of the two tokens, for a cluster that is created now.
func (s *Secrets) JoinTokens(now time.Time) []*storage.JoinToken {
	return []*storage.JoinToken{{
		Id: s.ControllerToken.ID, SecretHash: s.ControllerToken.hash(), Role: pb.NodeRole_NODE_ROLE_CONTROLLER, Pool: config.ControllerPool,
		CreateTime: timestamppb.New(now), ExpireTime: timestamppb.New(now.Add(controllerTokenTTL)),
	}, {
		Id: s.WorkerToken.ID, SecretHash: s.WorkerToken.hash(), Role: pb.NodeRole_NODE_ROLE_WORKER, Pool: config.DefaultPool,
		CreateTime: timestamppb.New(now),
	}}
}
