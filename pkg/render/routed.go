package render

import (
	"cmp"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Routes renders the routes to the pods of nodes, which every host shares. The piece is empty unless
// the network is routed and enabled.
func Routes(t *Target, nodes []Node) *pb.Spec {
	c := t.Configs.Kubelet
	if c.Network.Provider != config.Routed || !c.Components.CNI.Enable {
		return &pb.Spec{}
	}
	network := &pb.RoutedNetwork{}
	for _, n := range slices.SortedFunc(slices.Values(nodes), func(a, b Node) int { return cmp.Compare(a.Subnet, b.Subnet) }) {
		for _, subnet := range c.Network.NodeSubnets(n.Subnet) {
			if gateway, ok := n.addressFor(subnet); ok {
				network.Routes = append(network.Routes, &pb.Route{Subnet: subnet.String(), Gateway: gateway.String()})
			}
		}
	}
	return &pb.Spec{Network: network}
}

// nodeNetwork renders n's own share of the routed network, or nil if it should have none.
func nodeNetwork(c *config.Cluster, n Node) *pb.RoutedNetwork {
	switch cni := c.Components.CNI; {
	case c.Network.Provider != config.Routed:
		return nil
	case cni.Enable:
		return &pb.RoutedNetwork{
			Subnets: texts(c.Network.NodeSubnets(n.Subnet)), ClusterRanges: texts(c.Network.PodCIDR), Mtu: uint32(c.Network.MTU),
		}
	case cni.Keep:
		return &pb.RoutedNetwork{Keep: true}
	default:
		return nil
	}
}
