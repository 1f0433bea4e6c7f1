// Package upgradecheck finds what would fail under a newer Kubernetes or etcd, before anything moves. It calls a finding a blocker
// only if the failure is certain. Findings name flags and gates, but hold no other text from a flag's value.
package upgradecheck

import (
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Host is one node, as the leader sees it.
type Host struct {
	Name, Pool string
	Connected  bool
	Facts      *pb.HostFacts
}

// Check collects the findings of one change.
type Check struct {
	Result *pb.UpgradeCheck

	live, next *config.Cluster
	ignore     []string
}

// Run checks a change against the hosts, the config and the addons that it leads to. The blockers with an ID in
// ignore are set aside. It returns nil if the change upgrades nothing.
func Run(live, next *config.Cluster, hosts []Host, addons []*pb.Addon, ignore []string) *Check {
	c := &Check{Result: &pb.UpgradeCheck{}, live: live, next: next, ignore: ignore}
	was, now := live.EtcdRelease(), next.EtcdRelease()
	// An image whose tag is no version may be any.
	newEtcd := now != nil && (was == nil || was.Minor() != now.Minor())
	newKubernetes := live.KubernetesVersion != next.KubernetesVersion
	if !newEtcd && !newKubernetes {
		return nil
	}
	if newEtcd {
		c.checkEtcd(now)
	}
	if newKubernetes {
		c.checkHosts(hosts)
	}
	if c.CrossesMinor() {
		c.checkSettings()
		c.checkEtcdPin()
		c.checkAddons(addons)
	}
	if c.CrossesMinor() && next.Minor() > newestKnown {
		c.skip("removals", fmt.Sprintf("what Kubernetes removed after 1.%d, the newest that this release of Eyewall knows", newestKnown),
			"read the release notes of "+c.target()+", or upgrade Eyewall first")
	}
	return c
}

// CrossesMinor reports whether Kubernetes goes to another minor version. A patch release removes nothing.
func (c *Check) CrossesMinor() bool { return c.live.Minor() != c.next.Minor() }

func (c *Check) target() string { return fmt.Sprintf("1.%d", c.next.Minor()) }

func (c *Check) block(id, message, fix string, nodes ...string) {
	list := &c.Result.Blockers
	if slices.Contains(c.ignore, id) {
		list = &c.Result.Ignored
	}
	add(list, id, message, fix, nodes)
}

func (c *Check) warn(id, message, fix string, nodes ...string) {
	add(&c.Result.Warnings, id, message, fix, nodes)
}

func (c *Check) skip(id, what, fix string, nodes ...string) {
	add(&c.Result.Unchecked, id, what, fix, nodes)
}

// add makes one finding of those that say the same.
func add(list *[]*pb.UpgradeFinding, id, message, fix string, nodes []string) {
	for _, finding := range *list {
		if finding.GetMessage() == message && finding.GetFix() == fix {
			finding.Nodes = append(finding.Nodes, nodes...)
			return
		}
	}
	*list = append(*list, &pb.UpgradeFinding{Id: id, Message: message, Fix: fix, Nodes: nodes})
}
