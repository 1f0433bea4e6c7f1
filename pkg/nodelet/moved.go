package nodelet

import (
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// movedServer returns this host's own controlplane-d, if `controlplane-d change-address` has moved it since a bundle was made.
func (h Host) movedServer(held *pb.Spec) []string {
	left, err := identity.ReadCredentials(h.enrolmentPath())
	if err != nil || held == nil || len(left.Servers) != 1 || slices.Contains(held.GetServers(), left.Servers[0]) {
		return nil
	}
	return left.Servers
}
