package desired

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Addresses returns a node's addresses, which were checked when it joined.
func Addresses(node *storage.Node) []netip.Addr {
	var addresses []netip.Addr
	for _, text := range node.GetAddresses() {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// OnLoopback reports whether the cluster's hosts are addresses of one machine's loopback interface.
func OnLoopback(s state.State) bool { return Addresses(s.Node(s.GetApplier()))[0].IsLoopback() }

// RenderNode returns a node as the renderer takes it.
func RenderNode(node *storage.Node) render.Node {
	n := render.Node{ID: node.GetId(), Name: node.GetName(), Addresses: Addresses(node), Pool: node.GetPool(), Subnet: int(node.GetSubnet())}
	rebuilding := node.GetController().GetRebuilding()
	n.Rebuilding, n.EtcdAside = rebuilding != nil, rebuilding.GetAside()
	if member := node.GetController().GetEtcd(); member != nil {
		n.Etcd = &render.EtcdMember{
			InitialCluster: member.GetInitialCluster(), Founder: member.GetFounder(), Started: member.GetStarted(),
			SoleSurvivor: member.GetSoleSurvivor(),
			// A controller that is leaving or being rebuilt runs etcd alone too, so that its apiserver stops while it can still say goodbye.
			Learner: member.GetLearner() || node.GetController().GetLeaveTime() != nil || n.Rebuilding,
		}
		if n.Etcd.InitialCluster == "" && len(n.Addresses) > 0 {
			n.Etcd.InitialCluster = n.Name + "=" + render.EtcdPeerURL(n.Addresses[0])
		}
	}
	return n
}

// CheckHost refuses a name or an address that a node of this cluster cannot have. A kubelet gets a
// serving certificate for its address from the Kubernetes CA, so an address at which clients expect
// the apiserver would let it pass for one. Controllers hold that CA's key anyway.
func CheckHost(c *config.Cluster, node *storage.Node, loopbackCluster bool) error {
	if len(node.GetName()) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(node.GetName())) > 0 {
		return refusal.Invalid.Errorf("%.80q is not a valid node name: use up to 63 lower-case letters, digits, '-' and '.'; "+
			"choose one with --name", node.GetName())
	}
	addresses := Addresses(node)
	if n := len(addresses); n != len(node.GetAddresses()) || n == 0 || n > 2 || n == 2 && addresses[0].Is4() == addresses[1].Is4() {
		return refusal.Invalid.Errorf("a host needs one IP address, or one IPv4 and one IPv6 address; give them with --address")
	}
	for i, address := range addresses {
		var problem string
		switch {
		case address.String() != node.GetAddresses()[i] || address.Is4In6() || address.Zone() != "":
			problem = "is not in its plain form"
		case !address.IsLoopback() && !address.IsGlobalUnicast():
			problem = "is not one at which other hosts can reach it"
		case c.Network.ServiceCIDR.Contains(address):
			problem = "is in the service range " + c.Network.ServiceCIDR.String()
		case c.Network.Provider != config.NoNetwork && c.Network.PodCIDR.Contains(address):
			problem = "is in the pod range " + c.Network.PodCIDR.String()
		case address.String() == c.APIServer.VirtualIP:
			problem = "is apiServer.virtualIP, which moves between the controllers"
		case address.IsLoopback() && !loopbackCluster:
			problem = "is a loopback address, and the cluster's hosts are not on loopback"
		case !address.IsLoopback() && loopbackCluster:
			problem = "is not a loopback address, and the cluster's hosts are on loopback"
		case node.GetController() == nil && slices.ContainsFunc(c.APIServer.Hosts, func(host string) bool {
			listed, err := netip.ParseAddr(host)
			return err == nil && listed.Unmap() == address
		}):
			problem = "is in apiServer.hosts, where clients expect the apiserver"
		default:
			continue
		}
		return refusal.Precondition.Errorf("the address %s of %s %s; choose another with --address", address, node.GetName(), problem)
	}
	return checkFamilies(c, node, addresses)
}

func checkFamilies(c *config.Cluster, node *storage.Node, addresses []netip.Addr) error {
	lacks := func(family netip.Prefix) bool {
		return !slices.ContainsFunc(addresses, func(address netip.Addr) bool { return address.Is4() == family.Addr().Is4() })
	}
	services := c.Network.ServiceCIDR[0]
	if node.GetController() != nil && lacks(services) {
		return refusal.Precondition.Errorf("a controller needs an address of the same IP family as the first service range, %s, "+
			"and %s has none; use --address IPv4,IPv6", services, node.GetName())
	}
	// Renderer 3 is the first that gives flannel the host's IPv6 address.
	if c.Network.Provider == config.Flannel && c.Release.Renderer() >= 3 && services.Addr().Is6() && lacks(services) {
		return refusal.Precondition.Errorf("flannel needs an IPv6 address on each host when the first pod range is %s, "+
			"and %s has none; join it with --address IPv4,IPv6", c.Network.PodCIDR[0], node.GetName())
	}
	for _, pods := range c.Network.PodCIDR {
		if c.Network.Provider == config.Routed && lacks(pods) {
			return refusal.Precondition.Errorf("the routed network reaches the pod range %s through a host address of the same IP family, "+
				"and %s has none; use --address IPv4,IPv6",
				pods, node.GetName())
		}
	}
	return nil
}
