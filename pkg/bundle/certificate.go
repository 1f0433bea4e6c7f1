package bundle

import (
	"fmt"
	"net/netip"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Leaf returns what an authority must sign for a certificate that a bundle describes.
func Leaf(c *pb.Certificate) (pki.Leaf, error) {
	leaf := pki.Leaf{
		CommonName: c.GetCommonName(), Organizations: c.GetOrganizations(), DNSNames: c.GetDnsNames(),
		Server: c.GetServer(), Client: c.GetClient(), Lifetime: c.GetLifetime().AsDuration(),
	}
	for _, text := range c.GetIpAddresses() {
		address, err := netip.ParseAddr(text)
		if err != nil {
			return leaf, fmt.Errorf("the certificate %s: %w", c.GetPath(), err)
		}
		leaf.Addresses = append(leaf.Addresses, address)
	}
	return leaf, nil
}
