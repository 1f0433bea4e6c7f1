package render

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const loopback = "127.0.0.1"

// ExternalURL is where clients with no local proxy reach Kubernetes: the first of apiServer.hosts on
// the external port, or else the virtual IP, or else the first controller.
func ExternalURL(c *config.Cluster, firstController Node) string {
	return externalServer(c, firstController).https()
}

// EtcdPeerURL is where other members reach the etcd member at addr.
func EtcdPeerURL(addr netip.Addr) string { return hostPort{addr.String(), bundle.EtcdPeerPort}.https() }

// EtcdClientURL is where clients reach the etcd member at addr.
func EtcdClientURL(addr netip.Addr) string {
	return hostPort{addr.String(), bundle.EtcdClientPort}.https()
}

type hostPort struct {
	host string
	port int
}

func (h hostPort) String() string { return net.JoinHostPort(h.host, strconv.Itoa(h.port)) }
func (h hostPort) http() string   { return "http://" + h.String() }
func (h hostPort) https() string  { return "https://" + h.String() }

func externalServer(c *config.Cluster, firstController Node) hostPort {
	if len(c.APIServer.Hosts) > 0 {
		return hostPort{c.APIServer.Hosts[0], c.APIServer.ExternalPort}
	}
	if c.APIServer.VirtualIP != "" {
		return hostPort{c.APIServer.VirtualIP, bundle.APIServerPort}
	}
	return firstController.apiServer()
}

// nodeServer is where the kubelet and pods on the host's network reach Kubernetes. They cannot use
// the Service address, because they are what makes it work.
func nodeServer(t *Target, c *config.Cluster) hostPort {
	if t.usesLocalProxy(c) {
		return hostPort{loopback, bundle.ProxyPort}
	}
	return externalServer(c, t.Controllers[0])
}

// apiServerEndpoint is how nodelet calls the apiserver on n, as the holder of certificateFile.
func apiServerEndpoint(n Node, path, certificateFile string) *pb.Endpoint {
	return &pb.Endpoint{Url: n.apiServer().https() + path, CaFile: CAFile, CertificateFile: certificateFile}
}

func (n Node) primary() netip.Addr { return n.Addresses[0] }

func (n Node) apiServer() hostPort { return hostPort{n.primary().String(), bundle.APIServerPort} }

func (n Node) socket(port int) string { return hostPort{n.primary().String(), port}.String() }

// localAddress is where n's components serve what only their own host needs. Nodes with loopback
// addresses share one machine, so each keeps to its own.
func (n Node) localAddress() string {
	if n.primary().IsLoopback() {
		return n.primary().String()
	}
	return loopback
}

// addressFor returns n's address in the family of prefix.
func (n Node) addressFor(prefix netip.Prefix) (netip.Addr, bool) {
	i := slices.IndexFunc(n.Addresses, func(a netip.Addr) bool { return a.Is4() == prefix.Addr().Is4() })
	if i < 0 {
		return netip.Addr{}, false
	}
	return n.Addresses[i], true
}

// kubernetesAddresses returns n's addresses with the cluster's primary family first. The kubelet orders its
// pods' addresses as its own, and kube-proxy takes the first one's family for the primary.
func (n Node) kubernetesAddresses(c *config.Cluster) []netip.Addr {
	if first, ok := n.addressFor(c.Network.ServiceCIDR[0]); ok && first != n.primary() && !lacks(c, primaryFamilyFirst) {
		return []netip.Addr{first, n.primary()}
	}
	return n.Addresses
}

// texts spells out addresses or prefixes.
func texts[T netip.Addr | netip.Prefix](values []T) []string {
	var spelled []string
	for _, value := range values {
		spelled = append(spelled, fmt.Sprint(value))
	}
	return spelled
}
