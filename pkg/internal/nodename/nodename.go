// Package nodename says which valid names a new node may still not take. Nodes that have one keep it.
package nodename

import (
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
)

// CheckNew refuses the names by which every host knows itself. A host has one when nothing has named
// it yet, so the next such host would collide with it, and whatever looked the name up would find itself.
func CheckNew(name string) error {
	labels := strings.Split(strings.ToLower(strings.TrimSuffix(name, ".")), ".")
	// All beneath .localhost is loopback (RFC 6761). The rest are from the distributions' /etc/hosts.
	if labels[len(labels)-1] == "localhost" ||
		slices.Contains([]string{"localhost", "localhost4", "localhost6", "ip6-localhost", "ip6-loopback"}, labels[0]) {
		return refusal.Invalid.Errorf("%.80q cannot be a node's name, since every host calls itself that; "+
			"name the host with `hostnamectl set-hostname NAME`, or choose a name with --name", name)
	}
	return nil
}
