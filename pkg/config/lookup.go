package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

var versionPattern = regexp.MustCompile(`^v1\.([1-9]\d{0,2})\.(?:0|[1-9]\d{0,2})(?:-(?:alpha|beta|rc)\.\d{1,3})?$`)

// Minor returns the minor number of the Kubernetes version: 34 for v1.34.3.
func (c *Cluster) Minor() int {
	m := versionPattern.FindStringSubmatch(c.KubernetesVersion)
	if m == nil {
		return 0
	}
	minor, _ := strconv.Atoi(m[1]) // The pattern admits only digits.
	return minor
}

// Pool returns the named pool.
func (c *Cluster) Pool(name string) (NodePool, bool) {
	for _, pool := range c.NodePools {
		if pool.Name == name {
			return pool, true
		}
	}
	return NodePool{}, false
}

// Contents points to every bulky text, so that a store can keep them apart from the settings: the
// extra files of the apiserver, controller manager, scheduler and etcd, then the manifests of static
// pods, then those of addons, each followed by what its chart generated, and last an audit policy.
// The order survives Clone, JSON and FromJSON.
func (c *Cluster) Contents() []*string {
	var contents []*string
	for _, pod := range c.controlPlane() {
		for i := range pod.ExtraFiles {
			contents = append(contents, &pod.ExtraFiles[i].Content)
		}
	}
	for i := range c.StaticPods {
		contents = append(contents, &c.StaticPods[i].Manifest)
	}
	for i := range c.Addons {
		contents = append(contents, &c.Addons[i].Manifest)
		if rendered := c.Addons[i].Rendered; rendered != nil && rendered.Generated != "" {
			contents = append(contents, &rendered.Generated)
		}
	}
	if c.APIServer.Audit.Policy != "" {
		contents = append(contents, &c.APIServer.Audit.Policy)
	}
	return contents
}

// Wave returns how many of the given workers may change at once. A percentage rounds down, and
// the result is at least 1.
func (r Rollout) Wave(workers int) int {
	number, percent := strings.CutSuffix(r.MaxUnavailable, "%")
	size, err := strconv.Atoi(number)
	if err != nil {
		return 1
	}
	if percent {
		size = workers * size / 100
	}
	return max(1, size)
}

// ImageNames returns the valid keys of Images.Overrides.
func ImageNames() []string {
	return []string{
		"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "coredns", "pause",
		"flannel", "flannel-cni", "cilium-agent", "cilium-operator",
	}
}

// controlPlanePod is the Extras of one pod, and their place in the file.
type controlPlanePod struct {
	path string
	*Extras
}

func (c *Cluster) controlPlane() []controlPlanePod {
	return []controlPlanePod{
		{"apiServer", &c.APIServer.Extras},
		{"controllerManager", &c.ControllerManager},
		{"scheduler", &c.Scheduler},
		{"etcd", &c.Etcd},
	}
}

// kubeletLayer is the KubeletSettings of the cluster or of one pool, and their place in the file.
type kubeletLayer struct {
	path string
	*KubeletSettings
}

func (c *Cluster) kubeletLayers() []kubeletLayer {
	layers := []kubeletLayer{{"kubelet", &c.Kubelet.KubeletSettings}}
	for i := range c.NodePools {
		layers = append(layers, kubeletLayer{document.Item("nodePools", i) + ".kubelet", &c.NodePools[i].Kubelet})
	}
	return layers
}

// ControllerTaint keeps workloads off controllers.
const ControllerTaint = "node-role.kubernetes.io/controller"

// HasDefaultTaint reports whether Eyewall adds ControllerTaint to the pool's own taints.
func (p NodePool) HasDefaultTaint() bool {
	return p.Name == ControllerPool && (p.DefaultTaint == nil || *p.DefaultTaint)
}

// ControllerTaints returns the keys of the taints that mark a controller, which CoreDNS and Eyewall's DaemonSets tolerate.
// Without the default taint, kubeadm's and the pool's own for a role stand in for it.
func (c *Cluster) ControllerTaints() []string {
	const roles = "node-role.kubernetes.io/"
	keys := []string{ControllerTaint}
	if pool, ok := c.Pool(ControllerPool); ok && !pool.HasDefaultTaint() {
		keys = append(keys, roles+"control-plane")
		for _, taint := range pool.Taints {
			if strings.HasPrefix(taint.Key, roles) && !slices.Contains(keys, taint.Key) {
				keys = append(keys, taint.Key)
			}
		}
	}
	return keys
}

// SystemTaints returns the keys of the taints that a node can have before Eyewall's DaemonSets run on it.
func (c *Cluster) SystemTaints() []string {
	keys := append(c.ControllerTaints(), "node.kubernetes.io/not-ready")
	if c.CloudProvider != "" {
		// It stays until the cloud provider has seen the node.
		keys = append(keys, "node.cloudprovider.kubernetes.io/uninitialized")
	}
	return keys
}
