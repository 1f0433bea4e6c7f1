package render

import "github.com/eyewall-k8s/eyewall/pkg/config"

// A difference is something that older versions of the renderer lack. Its value is the first version that has it.
type difference uint32

const (
	// nodeCriticalControlPlane gives the control plane's pods the highest priority. The kubelet then
	// stops them last at a shutdown, and preempts them for no other pod.
	nodeCriticalControlPlane difference = 2
	// kubeProxyReadiness keeps a rollout of kube-proxy from the next node until the last one has answered for some seconds.
	kubeProxyReadiness difference = 2
)

// lacks reports whether a config is rendered by a version from before a difference.
func lacks(c *config.Cluster, d difference) bool { return c.Release.Renderer() < uint32(d) }
