package render

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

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

// Images lists the images of Eyewall's own components that c runs, the sandbox image included, and then those that patches add to them.
func Images(c *config.Cluster) []string {
	names := []string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler, pauseImage}
	tunings := []config.Tuning{c.Etcd.Tuning, c.APIServer.Tuning, c.ControllerManager.Tuning, c.Scheduler.Tuning}
	if c.Components.KubeProxy.Enable {
		names, tunings = append(names, kubeProxyImage), append(tunings, c.Components.KubeProxy.Tuning)
	}
	if c.Components.CoreDNS.Enable {
		names, tunings = append(names, coreDNSImage), append(tunings, c.Components.CoreDNSSettings.Tuning)
	}
	if c.Components.CNI.Enable && c.Network.Provider == config.Flannel {
		names, tunings = append(names, flannelImage, flannelCNIImage), append(tunings, c.Components.CNITuning)
	}
	if c.Components.CNI.Enable && c.Network.Provider == config.Cilium {
		names, tunings = append(names, ciliumAgentImage, ciliumOperatorImage), append(tunings, c.Components.CNITuning)
	}
	references := make([]string, len(names))
	for i, name := range names {
		references[i] = image(c, name)
	}
	for _, user := range tunings {
		for _, added := range addedImages(user) {
			if !slices.Contains(references, added) {
				references = append(references, added)
			}
		}
	}
	return references
}

// addedImages patches empty workloads, in which only the user's containers come to have an image.
func addedImages(user config.Tuning) (images []string) {
	pod := &corev1.Pod{TypeMeta: typeMeta(corev1.SchemeGroupVersion, "Pod")}
	pods := &appsv1.Deployment{TypeMeta: typeMeta(appsv1.SchemeGroupVersion, "Deployment")}
	daemon := &appsv1.DaemonSet{TypeMeta: typeMeta(appsv1.SchemeGroupVersion, "DaemonSet")}
	// A config with a patch that cannot be merged does not load.
	_, _, _ = patch(user, pod), patch(user, pods), patch(user, daemon)
	for _, spec := range []*corev1.PodSpec{podSpecOf(pod), podSpecOf(pods), podSpecOf(daemon)} {
		for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
			if container.Image != "" {
				images = append(images, container.Image)
			}
		}
	}
	return images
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
