package render

import (
	"bytes"
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// The credentials of nodelet and the kubelet. Those of a control plane pod lie in its own directory.
const (
	// CAFile holds every accepted generation of the Kubernetes CA.
	CAFile = bundle.PKIDir + "/ca.crt"
	// KubeletServingFile is the kubelet's serving certificate and key.
	KubeletServingFile = bundle.PKIDir + "/kubelet-server.pem"
	// HealthClientFile lets nodelet ask an apiserver whether it is ready, and grants nothing more.
	HealthClientFile = bundle.PKIDir + "/health-client.pem"
	// ApplierClientFile is in system:masters. Only controllers have it.
	ApplierClientFile = bundle.PKIDir + "/applier-client.pem"
)

// authority is a CA as a certificate's description names it.
type authority struct {
	name string
	Keyring
}

func (k Keys) kubernetesCA() authority  { return authority{"kubernetes", k.Kubernetes} }
func (k Keys) etcdCA() authority        { return authority{"etcd", k.Etcd} }
func (k Keys) aggregationCA() authority { return authority{"aggregation", k.Aggregation} }

// sign completes the description of a leaf with its signer and its lifetime.
func (a authority) sign(c *config.Cluster, leaf *pb.Certificate) *pb.Certificate {
	leaf.Authority = a.name
	leaf.Generation = a.Signer.Generation
	leaf.Lifetime = durationpb.New(c.Certificates.Lifetime.Std())
	return leaf
}

// byGeneration returns the accepted keys in an order that does not depend on which of them signs,
// so that a new signer restarts nothing that only verifies.
func (r Keyring) byGeneration() []Key {
	return slices.SortedFunc(slices.Values(r.Accepted), func(a, b Key) int { return cmp.Compare(a.Generation, b.Generation) })
}

// trusted returns the public halves of all accepted generations as one PEM file.
func (r Keyring) trusted() []byte { return r.trustedFrom(0) }

func (r Keyring) trustedFrom(generation uint32) []byte {
	var blocks [][]byte
	for _, key := range r.byGeneration() {
		if key.Generation >= generation {
			blocks = append(blocks, key.Public)
		}
	}
	return joinPEM(blocks...)
}

func joinPEM(blocks ...[]byte) []byte {
	var file []byte
	for _, block := range blocks {
		file = append(append(file, bytes.TrimSpace(block)...), '\n')
	}
	return file
}

// distinct drops repeats and keeps the order.
func distinct[T comparable](values []T) []T {
	var kept []T
	for _, value := range values {
		if !slices.Contains(kept, value) {
			kept = append(kept, value)
		}
	}
	return kept
}

// The identity of an admin kubeconfig.
const (
	AdminUser  = "admin"
	AdminGroup = "system:masters"
)

// BootstrapUser names the user in a kubeconfig that holds the bootstrap token.
const BootstrapUser = "kubelet-bootstrap"
