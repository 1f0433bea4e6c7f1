package identity

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

const (
	credentialsVersion = "eyewall/v1"
	credentialsKind    = "Credentials"
)

// Credentials are all that a program needs to call a cluster. ctl, nodelet and controlplane-d keep
// theirs in the same format.
type Credentials struct {
	Cluster string `yaml:"cluster"`
	// Servers are controllers, as HOST:PORT.
	Servers []string `yaml:"servers"`
	// LearnedServers are the controllers as ctl last heard of them. They are tried after Servers.
	LearnedServers []string `yaml:"learnedServers,omitempty"`
	// Addresses are those of the host. Only a host's credentials have them.
	Addresses []string `yaml:"addresses,omitempty"`
	// Port is where a controller listens. Only its credentials have it.
	Port int `yaml:"port,omitempty"`
	// CA, Certificate and Key are PEM.
	CA          string `yaml:"ca"`
	Certificate string `yaml:"certificate"`
	Key         string `yaml:"key"`
	// DurableKey, in PEM, is the key that the cluster has recorded for durable credentials. It gets them a new certificate after a
	// rotation of the CA that they missed. A renewal replaces Key, and never this.
	DurableKey string `yaml:"durableKey,omitempty"`
}

type credentialsFile struct {
	APIVersion  string `yaml:"apiVersion"`
	Kind        string `yaml:"kind"`
	Credentials `yaml:",inline"`
}

// String leaves the key out.
func (c Credentials) String() string { return "credentials for " + c.Cluster }

// GoString leaves the key out.
func (c Credentials) GoString() string { return c.String() }

// LogValue leaves the key out.
func (c Credentials) LogValue() slog.Value { return slog.StringValue(c.String()) }

// Marshal returns the file that ParseCredentials reads.
func (c *Credentials) Marshal() []byte {
	data, err := yaml.Marshal(credentialsFile{credentialsVersion, credentialsKind, *c})
	if err != nil {
		panic(err) // Strings and numbers always encode.
	}
	return data
}

// ReadCredentials reads a credentials file. A missing one gives an error that wraps fs.ErrNotExist.
func ReadCredentials(path string) (*Credentials, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read credentials: %w", err)
	}
	c, err := ParseCredentials(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// ParseCredentials checks a credentials file. No error repeats its contents.
func ParseCredentials(data []byte) (*Credentials, error) {
	const fix = "; use admin.yaml from a controller's data directory"
	var file struct {
		credentialsFile `yaml:",inline"`
		// KubernetesVersion gives away a cluster file, whose kind is optional.
		KubernetesVersion string `yaml:"kubernetesVersion"`
	}
	err := yaml.Unmarshal(data, &file)
	switch {
	case file.Kind == "Cluster" || file.KubernetesVersion != "":
		return nil, errors.New("this is a cluster file, not Eyewall credentials" + fix)
	case file.Kind == "Config":
		return nil, errors.New("this is a kubeconfig, which is for kubectl, not Eyewall credentials" + fix)
	case err != nil || file.Kind != credentialsKind:
		return nil, errors.New("this is not an Eyewall credentials file, or it is damaged" + fix)
	case file.APIVersion != credentialsVersion:
		return nil, errors.New("these credentials have a format that this release does not know; use a newer release")
	}
	if _, err := file.Identity(); err != nil {
		return nil, fmt.Errorf("the credentials are damaged: %w", err)
	}
	return &file.Credentials, nil
}

// Identity returns who holds the credentials.
func (c *Credentials) Identity() (Identity, error) {
	pair, _, err := c.load()
	if err != nil {
		return Identity{}, err
	}
	return FromCertificate(pair.Leaf)
}

// Renewed returns c with other authorities to trust and another certificate and key, all in PEM.
func (c Credentials) Renewed(ca, certificate, key string) *Credentials {
	c.CA, c.Certificate, c.Key = ca, certificate, key
	return &c
}

// Trusts reports whether pin is that of a CA of this cluster.
func (c *Credentials) Trusts(pin Pin) bool {
	authorities, _ := pki.ParseCertificates([]byte(c.CA))
	for _, ca := range authorities {
		if PinOf(ca) == pin {
			return true
		}
	}
	return false
}

func (c *Credentials) load() (tls.Certificate, *x509.CertPool, error) {
	pair, err := tls.X509KeyPair([]byte(c.Certificate), []byte(c.Key))
	if err != nil {
		return pair, nil, errors.New("the certificate and key are not a pair")
	}
	// Without the cross-certificate of a retired CA, a peer that still trusts only that one gets a clear error.
	pair.Certificate = append(pair.Certificate[:1], slices.DeleteFunc(pair.Certificate[1:], func(der []byte) bool {
		cross, err := x509.ParseCertificate(der)
		return err != nil || !pki.IssuedBy(cross, []byte(c.CA))
	})...)
	roots, err := pki.Pool([]byte(c.CA))
	if err != nil {
		return pair, nil, fmt.Errorf("in the CA, %w", err)
	}
	return pair, roots, nil
}

// Fingerprint identifies a set of CA certificates in PEM.
func Fingerprint(authorities []byte) string {
	sum := sha256.Sum256(authorities)
	return hex.EncodeToString(sum[:16])
}
