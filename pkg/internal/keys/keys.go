// Package keys is the table of all that can be rotated. Code that treats keys differently asks the
// table for a property, and never compares names.
package keys

import (
	"slices"
	"time"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// The names.
const (
	KubernetesCA   = "kubernetes"
	EtcdCA         = "etcd"
	AggregationCA  = "aggregation"
	EyewallCA      = "eyewall"
	ServiceAccount = "service-account"
	Encryption     = "encryption"
	BootstrapToken = "bootstrap-token"
	Sealing        = "sealing"
	Leaves         = "leaves"
)

// TokenRefresh is how long kubelets may take to replace every projected token, 24 hours, with an hour to spare.
const TokenRefresh = 25 * time.Hour

// Material is what one generation of a key consists of.
type Material int

// The materials.
const (
	// NotStored has no generations in the state, and so no overlap between two.
	NotStored Material = iota
	Authority
	SigningPair
	Symmetric
	Token
)

// Method is how a key is replaced.
type Method int

// The methods.
const (
	// Rolling restarts the processes that read the key, through the gates.
	Rolling Method = iota
	// CrossSigned restarts nothing, since cross-certificates let two generations meet in any order.
	// Only controlplane-d and nodelet use such a key.
	CrossSigned
	// Preempting waits for nothing, not even a rotation of the same key, since it may answer a leak.
	Preempting
	// Resealing hands the key from controller to controller, and never through raft.
	Resealing
	// Reissuing has every host ask for new certificates.
	Reissuing
)

// Key is one row of the table.
type Key struct {
	Name string
	// Title names it in a sentence.
	Title    string
	Secret   pb.Secret
	Material Material
	Method   Method
	// AdminOnly is true if an operator may not rotate it.
	AdminOnly bool
	// OnWorkers is true if workers rest on it too, so that its old generation must outlast the last of them.
	OnWorkers bool
	// SignsKubelets is true if kubelets have certificates from it, and SignsPods if pods have tokens from it.
	SignsKubelets, SignsPods bool
	// EncryptsSecrets is true if Secrets in etcd must be rewritten before its old generation goes.
	EncryptsSecrets bool
	// Published is true if Kubernetes tells extension servers to trust it, and goes on doing so until it is told to stop.
	Published bool
	// KeptByPods is true if pods keep a generation that they have read, so that each must vouch for all later ones.
	KeptByPods bool
	// PinnedByJoinTokens is true if join tokens end with its old generation.
	PinnedByJoinTokens bool
	// Overlap is how long the old generation stays accepted, unless the operator or the cluster file says.
	Overlap time.Duration
}

var table = []Key{
	{
		Name: KubernetesCA, Title: "the kubernetes CA", Secret: pb.Secret_SECRET_KUBERNETES_CA, Material: Authority,
		OnWorkers: true, SignsKubelets: true, Published: true, KeptByPods: true,
	},
	{Name: EtcdCA, Title: "the etcd CA", Secret: pb.Secret_SECRET_ETCD_CA, Material: Authority},
	{Name: AggregationCA, Title: "the aggregation CA", Secret: pb.Secret_SECRET_AGGREGATION_CA, Material: Authority, Published: true},
	{
		Name: EyewallCA, Title: "the eyewall CA", Secret: pb.Secret_SECRET_EYEWALL_CA, Material: Authority, Method: CrossSigned,
		AdminOnly: true, OnWorkers: true, PinnedByJoinTokens: true,
	},
	{
		Name: ServiceAccount, Title: "the service-account key", Secret: pb.Secret_SECRET_SERVICE_ACCOUNT_KEY, Material: SigningPair,
		SignsPods: true, Overlap: TokenRefresh,
	},
	{Name: Encryption, Title: "the encryption key", Secret: pb.Secret_SECRET_ENCRYPTION_KEY, Material: Symmetric, EncryptsSecrets: true},
	{Name: BootstrapToken, Title: "the bootstrap token", Secret: pb.Secret_SECRET_BOOTSTRAP_TOKEN, Material: Token, Method: Preempting},
	{Name: Sealing, Title: "the sealing key", Secret: pb.Secret_SECRET_SEALING_KEY, Method: Resealing, AdminOnly: true},
	{Name: Leaves, Title: "the leaf certificates", Secret: pb.Secret_SECRET_CERTIFICATES, Method: Reissuing},
}

// Named returns a key's row. A name that is no key's has the zero row.
func Named(name string) Key { return find(func(key Key) bool { return key.Name == name }) }

// For returns the row of a secret of the API, or the zero row.
func For(secret pb.Secret) Key { return find(func(key Key) bool { return key.Secret == secret }) }

func find(matches func(Key) bool) Key {
	if i := slices.IndexFunc(table, matches); i >= 0 {
		return table[i]
	}
	return Key{}
}

// Stored reports whether the state holds the key's generations.
func (k Key) Stored() bool { return k.Material != NotStored }

// Names lists the keys that match.
func Names(matches func(Key) bool) (names []string) {
	for _, key := range table {
		if matches(key) {
			names = append(names, key.Name)
		}
	}
	return names
}
