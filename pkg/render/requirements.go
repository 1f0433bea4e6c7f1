package render

import (
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Requirements returns what a config needs of a host in a pool.
func Requirements(c *config.Cluster, pool string) *pb.Requirements {
	needs := &pb.Requirements{
		KubernetesVersion: c.KubernetesVersion,
		LocalProxy:        c.APIServer.UsesLocalProxy(),
		Controller:        pool == config.ControllerPool,
	}
	if c.Components.CNI.Enable && c.Network.Provider != config.NoNetwork {
		needs.NetworkProvider = string(c.Network.Provider)
	}
	if c.Components.KubeProxy.Enable {
		needs.ProxyMode = c.Components.KubeProxy.Mode
	}
	needs.Registries, needs.SandboxImage = len(c.Registries) > 0, redirectedSandbox(c)
	return needs
}
