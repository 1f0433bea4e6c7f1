// Package render turns a target into the desired state of each host. It reads no clock, no
// randomness and no file, so equal inputs give equal bytes.
package render

import (
	"net/netip"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Target is what a node should run: a config, the generations of each key, and the membership.
type Target struct {
	Configs Configs
	Keys    Keys
	// Controllers are those that serve Kubernetes, in the order in which they joined. Never empty.
	Controllers []Node
	// Servers are the addresses of every controlplane-d, as HOST:PORT.
	Servers []string
	// Renewal rises to have every leaf issued anew.
	Renewal uint32
	// Issuers are accepted besides those of the apiserver's config, while tokens from before a change may be in use.
	Issuers Issuers
	// SingleNode says that CoreDNS has at most one node to run on. Only Addons reads it.
	SingleNode bool
	// AdoptedFrom names the tool that made the cluster. It is empty if Eyewall did.
	AdoptedFrom string
	// Stage says how much of such a cluster is Eyewall's.
	Stage pb.AdoptionStage
	Old   OldHosts
}

// Configs holds the config revision of each part of the cluster. They differ while a change or an
// upgrade moves the parts one after another.
type Configs struct {
	Etcd      *config.Cluster
	APIServer *config.Cluster
	// Managers are the controller manager and the scheduler.
	Managers *config.Cluster
	// Kubelet covers all that workers have too: the local proxy, the pod network and users' static pods.
	Kubelet *config.Cluster
	// Addons covers the applier's work, Node labels and taints included.
	Addons *config.Cluster
}

// Uniform returns Configs with every part at the same revision.
func Uniform(c *config.Cluster) Configs { return Configs{c, c, c, c, c} }

// Keys holds the keys that reach hosts.
type Keys struct {
	// Kubernetes, Etcd and Aggregation are certificate authorities.
	Kubernetes, Etcd, Aggregation Keyring
	// Eyewall is Eyewall's own authority, of which only the certificates reach hosts. It is empty offline.
	Eyewall Keyring
	// ServiceAccount holds RSA keys.
	ServiceAccount Keyring
	// Encryption holds 32 random bytes per generation, for Secrets in etcd.
	Encryption Keyring
	// BootstrapToken holds tokens: the ID is public, and "ID.SECRET" is the secret.
	BootstrapToken Keyring
}

// Keyring is one key that signs and the set that is accepted, which includes it.
type Keyring struct {
	Signer   Key
	Accepted []Key
	// KubeletsFrom, unless it is zero, is the oldest generation whose certificates or tokens kubelets may keep.
	KubeletsFrom uint32
}

// Key is one generation of a key. Certificates and asymmetric keys are PEM.
type Key struct {
	Generation uint32
	Public     []byte
	Secret     []byte
}

// Node is one enrolled host.
type Node struct {
	// ID is empty for a host that is rendered offline.
	ID   string
	Name string
	// Addresses holds one address, or one of each family. The first is the primary.
	Addresses []netip.Addr
	// Pool is config.ControllerPool for a controller.
	Pool string
	// Subnet is the node's index among the pod subnets, for the routed network.
	Subnet int
	// Etcd is nil on workers, and on a controller that etcd does not know yet.
	Etcd *EtcdMember
	// Rebuilding marks a controller whose member is being rebuilt. EtcdAside names where its data goes, once it has left etcd.
	Rebuilding bool
	EtcdAside  string
	// Restarts holds, by component, a count that rises to restart it on this node alone.
	Restarts map[string]uint32
}

// EtcdMember is a controller's place in etcd.
type EtcdMember struct {
	// InitialCluster is the --initial-cluster flag, fixed when the member was added.
	InitialCluster string
	// Founder marks the member that creates the cluster. The others join an existing one.
	Founder bool
	// Learner marks a member that cannot serve an apiserver yet. Its host runs etcd alone.
	Learner bool
	// Started marks a member that has run, and so must never start again with no data.
	Started bool
	// SoleSurvivor marks a member that must drop all the others, after quorum was lost for good.
	SoleSurvivor bool
}
