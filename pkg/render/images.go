package render

import (
	"cmp"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// The keys of images.overrides, besides the names of the control plane's pods.
const (
	kubeProxyImage      = "kube-proxy"
	coreDNSImage        = "coredns"
	pauseImage          = "pause"
	flannelImage        = "flannel"
	flannelCNIImage     = "flannel-cni"
	ciliumAgentImage    = "cilium-agent"
	ciliumOperatorImage = "cilium-operator"
)

// pauseTag is all that differs between Kubernetes minors: every flag that is rendered has the same
// name and meaning from 1.33 to 1.37.
func pauseTag(c *config.Cluster) string {
	switch minor := c.Minor(); {
	case minor <= 33:
		return "3.10"
	case minor <= 35:
		return "3.10.1"
	default:
		return "3.10.2"
	}
}

// Images lists the images of Eyewall's own components that c runs, the sandbox image included.
func Images(c *config.Cluster) []string {
	names := []string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler, pauseImage}
	if c.Components.KubeProxy.Enable {
		names = append(names, kubeProxyImage)
	}
	if c.Components.CoreDNS.Enable {
		names = append(names, coreDNSImage)
	}
	if c.Components.CNI.Enable && c.Network.Provider == config.Flannel {
		names = append(names, flannelImage, flannelCNIImage)
	}
	if c.Components.CNI.Enable && c.Network.Provider == config.Cilium {
		names = append(names, ciliumAgentImage, ciliumOperatorImage)
	}
	references := make([]string, len(names))
	for i, name := range names {
		references[i] = image(c, name)
	}
	return references
}

// image returns the reference that c gives the named image.
func image(c *config.Cluster, name string) string {
	if override := c.Images.Overrides[name]; override != "" {
		return override
	}
	reference := upstreamImage(c, name)
	if c.Images.Registry == "" {
		return reference
	}
	_, repository, _ := strings.Cut(reference, "/")
	return c.Images.Registry + "/" + repository
}

func upstreamImage(c *config.Cluster, name string) string {
	if name == pauseImage {
		return "registry.k8s.io/pause:" + pauseTag(c)
	}
	return cmp.Or(c.Release.Image(name), "registry.k8s.io/"+name+":"+c.KubernetesVersion)
}
