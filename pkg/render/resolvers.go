package render

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/corefile"
)

// resolverPreflight refuses a host whose resolver CoreDNS cannot use. An older cluster may count on such hosts joining.
const resolverPreflight difference = 4

// needsHostResolvers says whether CoreDNS forwards to the name servers that nodelet finds on a host in a pool.
// It returns nil if it does, and preflight is only to warn.
func needsHostResolvers(c *config.Cluster, pool string) *bool {
	own, dns := poolOf(c, pool).Kubelet, c.Components.CoreDNSSettings
	namesFile := func(settings []byte, args []string) bool {
		var fields struct{ ResolvConf *string }
		return json.Unmarshal(settings, &fields) == nil && fields.ResolvConf != nil ||
			slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--resolv-conf=") })
	}
	switch {
	case !c.Components.CoreDNS.Enable, !corefile.ForwardsToHost(dns.Forward, dns.ExtraConfig),
		namesFile(c.Kubelet.Config, c.Kubelet.ExtraArgs), namesFile(own.Config, own.ExtraArgs):
		return new(false)
	case lacks(c, resolverPreflight):
		return nil
	}
	return new(true)
}
