package preflight

import (
	"strings"

	"github.com/google/nftables"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// firewall looks for a default that drops the pods' packets, as Docker's does. flannel and Cilium
// add rules of their own to that chain.
func (h host) firewall(k kernel) Result {
	if config.Provider(h.Provider) != config.Routed {
		return ok("not checked: only the provider routed depends on it")
	}
	// Asking would load the module.
	if s, _ := k.supportsAll(nfTables()); s != present || h.path("/") != "/" {
		return ok("not checked: nftables is not in use")
	}
	chains, err := (&nftables.Conn{}).ListChains()
	if err != nil {
		return ok("not checked: " + err.Error())
	}
	var dropping []string
	for _, chain := range chains {
		if chain.Hooknum != nil && *chain.Hooknum == *nftables.ChainHookForward &&
			chain.Policy != nil && *chain.Policy == nftables.ChainPolicyDrop {
			dropping = append(dropping, chain.Table.Name+"/"+chain.Name)
		}
	}
	if len(dropping) == 0 {
		return ok("no nftables chain drops forwarded packets by default")
	}
	return warning("forwarded packets are dropped by default in "+strings.Join(dropping, ", ")+", which cuts pods off",
		"unless a rule there does so already, accept packets from and to the pod range")
}
