// Package takeover reads a cluster that another tool made, and works out how Eyewall would run it.
//
// Gather does all the I/O, and changes nothing. Translate is a pure function of what it found.
package takeover

import (
	"crypto/x509"
	"io/fs"
	"net/netip"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/etcd"
)

// Facts is what one controller can learn of its cluster.
type Facts struct {
	// Tool is a name of package adoption.
	Tool string
	Now  time.Time
	// Obstacles are what could not be read, and what a tool's own reader refuses. Each is a sentence with its way out.
	Obstacles []string
	// Changes are further lines for the plan, about what only that tool has.
	Changes []string

	// Programs holds this host's control plane, by the names in package bundle. One that is no pod is described as if it were.
	Programs map[string]*corev1.Pod
	// Files holds what the programs' flags, variables and files name, by the path on this host. What does not exist is absent.
	Files map[string]File
	// PrivateKeys are in PEM, and come from anywhere. Each CA takes the one that fits its certificate.
	PrivateKeys [][]byte

	// Name is the cluster's, and Endpoint the HOST[:PORT] at which clients reach Kubernetes.
	Name, Endpoint string
	// Self is the name of this host's Node.
	Self string
	// Hosts is in the order of their names, and empty if Kubernetes did not answer.
	Hosts []*Host
	// Members is empty if etcd did not answer.
	Members []Member

	// DNSAddresses are those of the cluster's DNS Service.
	DNSAddresses []string
	// CoreDNS and KubeProxy are nil in a cluster that lacks them.
	CoreDNS   *appsv1.Deployment
	KubeProxy *appsv1.DaemonSet
	// Corefile and KubeProxyConfig are the texts that those two are given.
	Corefile, KubeProxyConfig string
	// SystemLabels are those of the namespace kube-system.
	SystemLabels map[string]string
}

// File is something on this host.
type File struct {
	Mode fs.FileMode
	// Content is that of a regular file.
	Content []byte
	// Empty marks a directory with nothing in it.
	Empty bool
}

// Host is one Node, and what runs on it.
type Host struct {
	Node *corev1.Node
	// StaticPods holds the mirror pods in kube-system, by the name in their manifests.
	StaticPods map[string]*corev1.Pod
	// KubeletConfig is the KubeletConfiguration in force, as JSON. It is nil if the kubelet did not answer.
	KubeletConfig []byte
	// KubeletArgs is nil if the kubelet does not tell its command line.
	KubeletArgs []string
	// Version and Certificate are those of the host's apiserver, if it has one that answers.
	Version     string
	Certificate *x509.Certificate
}

// Member is one of etcd's.
type Member struct {
	etcd.Member
	// Addresses are those that the host of its peer URL stands for.
	Addresses []netip.Addr
	// Report is zero if it did not answer.
	Report etcd.Report
}
