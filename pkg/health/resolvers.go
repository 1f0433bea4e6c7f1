package health

import (
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/corefile"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// resolverProblems names the hosts whose name servers CoreDNS cannot forward to. Each is a warning
// for as long as CoreDNS does well on other hosts, and otherwise the likely cause that it does not.
func (s *Survey) resolverProblems(c *config.Cluster) (problems []*pb.Problem) {
	if dns := c.Components.CoreDNSSettings; !c.Components.CoreDNS.Enable || !corefile.ForwardsToHost(dns.Forward, dns.ExtraConfig) {
		return nil
	}
	seen, _ := s.kubernetes()
	blocks := pb.Condition_CONDITION_UNSPECIFIED
	if ownsNetwork(c) && slices.ContainsFunc(seen.GetAddons(), func(addon *pb.AddonStatus) bool {
		return addon.GetName() == config.CoreDNSSwitch && !addon.GetAvailable()
	}) {
		blocks = pb.Condition_CONDITION_READY
	}
	for _, node := range s.Nodes {
		if fault := node.Report.GetResolverFault(); fault != "" && node.Connected {
			problems = append(problems, &pb.Problem{
				Blocks: blocks, Node: node.Record.GetName(), Component: "resolver",
				Message: fault + "; list your network's name servers with `ctl config set 'components.coredns.forward=[ADDRESS]'`, " +
					"or add one to that file and delete CoreDNS's pods",
			})
		}
	}
	return problems
}
