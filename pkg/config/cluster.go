// Package config is the cluster file: its types, its loader and its rules.
//
// A Cluster that comes from this package is valid and has every default filled in, so no other
// package needs to know a default. Its JSON form is what raft stores.
package config

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
)

// The header of a cluster file.
const (
	APIVersion = "eyewall/v1"
	Kind       = "Cluster"
)

// The pools that every cluster has.
const (
	ControllerPool = "controller"
	DefaultPool    = "default"
)

// Cluster is one revision of a cluster's settings.
type Cluster struct {
	APIVersion           string         `json:"apiVersion"`
	Kind                 string         `json:"kind"`
	Name                 string         `json:"name"`
	KubernetesVersion    string         `json:"kubernetesVersion"`
	APIServer            APIServer      `json:"apiServer"`
	ControllerManager    Extras         `json:"controllerManager"`
	Scheduler            Extras         `json:"scheduler"`
	Etcd                 Extras         `json:"etcd"`
	Kubelet              Kubelet        `json:"kubelet"`
	PodSecurity          PodSecurity    `json:"podSecurity,omitzero"`
	NodePools            []NodePool     `json:"nodePools"`
	Network              Network        `json:"network"`
	Components           Components     `json:"components"`
	DaemonSetTolerations []string       `json:"daemonSetTolerations"`
	CloudProvider        string         `json:"cloudProvider"`
	Images               Images         `json:"images"`
	Registries           []Registry     `json:"registries,omitempty"`
	BootstrapToken       BootstrapToken `json:"bootstrapToken"`
	Certificates         Certificates   `json:"certificates"`
	Rollout              Rollout        `json:"rollout"`
	Backup               Backup         `json:"backup,omitzero"`
	Maintenance          Maintenance    `json:"maintenance,omitzero"`
	StaticPods           []StaticPod    `json:"staticPods"`
	Addons               []Addon        `json:"addons"`

	// Release is what the config is rendered with. It is no field of the file: a stored revision keeps
	// its own, a change inherits that of the live config, and nil means this program's.
	Release *release.Release `json:"-"`
}

// APIServer says how clients reach Kubernetes and how kube-apiserver runs.
type APIServer struct {
	// Hosts are load balancer names or addresses. The first goes into kubeconfigs, all into certificates.
	Hosts []string `json:"hosts"`
	// ExtraSANs are more names and addresses for the certificate. Nothing of Eyewall's dials them.
	ExtraSANs []string `json:"extraSANs,omitempty"`
	// VirtualIP is an address that one controller with a ready apiserver holds at a time.
	VirtualIP string `json:"virtualIP,omitempty"`
	// ExternalPort is the port that clients dial on Hosts. The apiserver itself always listens on 6443.
	ExternalPort int `json:"externalPort"`
	// LocalProxy stays nil when unset, because it then follows Hosts and VirtualIP. Read it with UsesLocalProxy.
	LocalProxy           *bool  `json:"localProxy"`
	Aggregation          bool   `json:"aggregation"`
	ServiceAccountIssuer string `json:"serviceAccountIssuer"`
	Audit                Audit  `json:"audit,omitzero"`
	OIDC                 OIDC   `json:"oidc,omitzero"`
	Extras
}

// UsesLocalProxy reports whether nodes balance over the apiservers themselves.
func (a APIServer) UsesLocalProxy() bool {
	if a.LocalProxy != nil {
		return *a.LocalProxy
	}
	return len(a.Hosts) == 0 || a.VirtualIP != ""
}

// Extras are the user's additions to one control plane pod.
type Extras struct {
	// ExtraArgs are "--flag=value" strings. They keep their order and replace a default of the same name,
	// except that the apiserver's admission plugins are added to NodeRestriction.
	ExtraArgs    []string          `json:"extraArgs"`
	ExtraFiles   []File            `json:"extraFiles"`
	ExtraVolumes []Volume          `json:"extraVolumes"`
	ExtraEnv     map[string]string `json:"extraEnv"`
	Tuning
	// MetricsAddress is for etcd only: HOST:PORT, at which every member also serves its metrics. HOST is 0.0.0.0, :: or NodeAddress.
	MetricsAddress string `json:"metricsAddress,omitempty"`
}

// NodeAddress stands for each host's own address, in Extras.MetricsAddress.
const NodeAddress = "node"

// Tuning adjusts the objects of a control plane program or of a component.
type Tuning struct {
	// Resources are those of the main container. Each is laid over Eyewall's of the same name.
	Resources Resources `json:"resources,omitzero"`
	// Patches are strategic merge patches, which are applied in order. Each names the kind of its object.
	Patches []json.RawMessage `json:"patches,omitempty"`
}

// Resources are a container's requests and limits.
type Resources struct {
	Requests corev1.ResourceList `json:"requests,omitempty"`
	Limits   corev1.ResourceList `json:"limits,omitempty"`
}

// File appears at /etc/kubernetes/extra/NAME in a control plane pod.
type File struct {
	Name    string `json:"name"`
	Content string `json:"content"`
	// File names a file to read Content from. The loader reads it and clears this field.
	File string `json:"file,omitempty"`
}

// Volume mounts a host path in a control plane pod.
type Volume struct {
	HostPath  string `json:"hostPath"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly"`
}

// Kubelet holds the kubelet settings of the whole cluster.
type Kubelet struct {
	KubeletSettings
	// DownloadURL is a mirror of the kubelet binary, with {version} and {arch}.
	DownloadURL string `json:"downloadURL"`
	// Identity says what a kubelet starts from. It is empty for SharedIdentity.
	Identity KubeletIdentity `json:"identity,omitempty"`
}

// KubeletSettings are laid over Eyewall's own: first the cluster's, then the pool's.
type KubeletSettings struct {
	// Config is a JSON object of KubeletConfiguration fields. It stays JSON because a field set to
	// zero differs from an absent one, which the upstream struct cannot always tell.
	Config    json.RawMessage `json:"config"`
	ExtraArgs []string        `json:"extraArgs"`
}

// NodePool is a set of hosts with the same labels, taints and kubelet settings.
type NodePool struct {
	Name    string            `json:"name"`
	Labels  map[string]string `json:"labels"`
	Taints  []Taint           `json:"taints"`
	Kubelet KubeletSettings   `json:"kubelet"`
	// Ephemeral hosts may vanish for good. One is forgotten after being silent for ForgetAfter.
	Ephemeral   bool     `json:"ephemeral"`
	ForgetAfter Duration `json:"forgetAfter,omitzero"`
	// DefaultTaint, if false, leaves ControllerTaint off the controllers. Nil means true.
	DefaultTaint *bool `json:"defaultTaint,omitempty"`
}

// Taint is a Kubernetes taint. A file may also spell it "key=value:Effect".
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// Provider names a pod network.
type Provider string

// The pod networks.
const (
	Flannel   Provider = "flannel"
	Cilium    Provider = "cilium"
	Routed    Provider = "routed"
	NoNetwork Provider = "none"
)

// Network holds the cluster's address ranges.
type Network struct {
	Provider    Provider `json:"provider"`
	PodCIDR     Prefixes `json:"podCIDR"`
	ServiceCIDR Prefixes `json:"serviceCIDR"`
	Domain      string   `json:"domain"`
	// NodeMaskSize is the prefix length of a node's part of the IPv4 range, or of the IPv6 range if that is
	// the only one. It is zero for the default, so read it with NodeBits.
	NodeMaskSize int `json:"nodeMaskSize,omitempty"`
	// MTU is that of the path between hosts, of which a tunnel takes its share. Zero means each host's own.
	MTU int `json:"mtu,omitempty"`
}

// Components are the built-in addons.
type Components struct {
	CoreDNS   Toggle    `json:"coredns"`
	KubeProxy KubeProxy `json:"kubeProxy"`
	CNI       Toggle    `json:"cni"`
	// In a file and in JSON, these are further fields of the sections coredns and cni.
	CoreDNSSettings CoreDNSSettings `json:"-" section:"coredns"`
	CNITuning       Tuning          `json:"-" section:"cni"`
}

// CoreDNSSettings say how the cluster's DNS runs.
type CoreDNSSettings struct {
	// Replicas is zero for a number that follows the cluster's size.
	Replicas int `json:"replicas,omitempty"`
	// Forward lists the resolvers for names outside the cluster, each an address with an optional port. Empty means the host's.
	Forward []string `json:"forward,omitempty"`
	Zones   []Zone   `json:"zones,omitempty"`
	// ExtraConfig is Corefile text: directives for the main server block, and whole server blocks.
	ExtraConfig string `json:"extraConfig,omitempty"`
	Tuning
}

// Zone is a DNS domain that has resolvers of its own.
type Zone struct {
	Name    string   `json:"name"`
	Forward []string `json:"forward"`
}

// Toggle switches a component or an addon.
type Toggle struct {
	Enable bool `json:"enable"`
	// Keep leaves the objects of a disabled component in the cluster, for others to manage.
	Keep bool `json:"keep,omitempty"`
}

// KubeProxy holds kube-proxy's settings.
type KubeProxy struct {
	Toggle
	// Mode is ipvs, nftables or iptables. It is fixed when the cluster is created and does not follow upgrades.
	Mode string `json:"mode"`
	// Config is a JSON object of KubeProxyConfiguration fields, laid over Eyewall's own.
	Config json.RawMessage `json:"config"`
	Tuning
}

// Images redirects the images that Eyewall runs.
type Images struct {
	// Registry replaces the registry host of every image that has no override.
	Registry string `json:"registry"`
	// Overrides maps an image's name, such as kube-apiserver, to a whole reference.
	Overrides map[string]string `json:"overrides"`
}

// Registry says how hosts pull from one registry.
type Registry struct {
	// Name is the host, with its port if images' names have one.
	Name string `json:"name"`
	// Mirrors are tried in order before the registry itself. Each is HOST[:PORT][/PATH], and is reached
	// as the Registry of that host says, if there is one.
	Mirrors []string `json:"mirrors,omitempty"`
	// CA holds certificates in PEM, which are trusted for this registry besides the host's own.
	CA string `json:"ca,omitempty"`
	// CAFile names a file to read CA from. The loader reads it and clears this field.
	CAFile   string `json:"caFile,omitempty"`
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	// PasswordFile names a file to read Password from. The loader reads it and clears this field.
	PasswordFile string `json:"passwordFile,omitempty"`
	// PlainHTTP is for a registry that has no TLS.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
}

// BootstrapToken is the rotation schedule of the token that kubelets start from.
type BootstrapToken struct {
	RotateEvery Duration `json:"rotateEvery"`
	Overlap     Duration `json:"overlap"`
}

// Certificates holds the lifetimes of leaf certificates.
type Certificates struct {
	Lifetime        Duration `json:"lifetime"`
	KubeletLifetime Duration `json:"kubeletLifetime"`
}

// Rollout paces changes.
type Rollout struct {
	// Timeout is how long one wave of nodes may take to become healthy.
	Timeout Duration `json:"timeout"`
	// MaxUnavailable is the size of a wave of workers: a number, or a percentage such as "10%".
	MaxUnavailable string `json:"maxUnavailable"`
	// Soak is how long a host must go on working after a change before it passes its gate.
	Soak Duration `json:"soak,omitzero"`
}

// StaticPod is a user's pod that runs on every host of some pools.
type StaticPod struct {
	Name string `json:"name"`
	// Pools is empty for every pool.
	Pools    []string `json:"pools"`
	Manifest string   `json:"manifest"`
	// File names a file to read Manifest from. The loader reads it and clears this field.
	File string `json:"file,omitempty"`
}

// Addon is a set of the user's objects that Eyewall keeps applied.
type Addon struct {
	Name string `json:"name"`
	Toggle
	// SystemTolerations gives the addon's DaemonSets the tolerations of kube-proxy.
	SystemTolerations bool `json:"systemTolerations,omitempty"`
	// Namespace is for the objects that name none. It is created if need be.
	Namespace string `json:"namespace,omitempty"`
	// DependsOn names the addons and components that must be ready before this one is applied.
	DependsOn []string `json:"dependsOn,omitempty"`
	// Ignore names fields that others may change.
	Ignore []IgnoreRule `json:"ignore,omitempty"`
	// Rendered says which chart Manifest came from.
	Rendered *RenderedChart `json:"rendered,omitempty"`
	Manifest string         `json:"manifest"`
	// Files, Chart and Kustomize are the other sources of Manifest. The loader makes it from them, and clears them.
	Files     []string `json:"files,omitempty"`
	Chart     *Chart   `json:"chart,omitempty"`
	Kustomize string   `json:"kustomize,omitempty"`
}

// Duration is a time.Duration that is written as text and may be given in days.
type Duration time.Duration
