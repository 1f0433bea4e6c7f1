package upgradecheck

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// newestKnownEtcd is the last minor version of etcd 3 that checkEtcd covers.
const newestKnownEtcd = 7

// checkEtcdPin tells of an etcd that an upgrade of Kubernetes leaves a minor version behind, as it does an adopted cluster's.
func (c *Check) checkEtcdPin() {
	unpinned := *c.next
	unpinned.Images.Overrides = nil
	pinned, usual := c.next.EtcdRelease(), unpinned.EtcdRelease()
	if pinned != nil && usual != nil && pinned.Major() == usual.Major() && pinned.Minor() < usual.Minor() {
		c.warn("etcd-pin", fmt.Sprintf("etcd stays at %s, by images.overrides.etcd, where Eyewall's default is %s", pinned, usual),
			fmt.Sprintf("afterwards set that to the newest patch release of %d.%d, and then remove it", pinned.Major(), pinned.Minor()))
	}
}

func (c *Check) checkEtcd(to *version.Version) {
	ofV2 := []string{
		"enable-v2", "experimental-enable-v2v3", "proxy", "proxy-failure-wait", "proxy-refresh-interval", "proxy-dial-timeout",
		"proxy-write-timeout", "proxy-read-timeout",
	}
	for _, f := range flagsOf("etcd", c.next.Etcd.ExtraArgs) {
		message := fmt.Sprintf("%s: etcd %d.%d does not start with --%s", f.path, to.Major(), to.Minor(), f.name)
		switch {
		case to.Minor() >= 6 && slices.Contains(ofV2, f.name):
			c.block("flag/"+f.name, message, "remove it")
		case to.Minor() >= 7 && strings.HasPrefix(f.name, "experimental-"):
			c.block("flag/"+f.name, message, "use its name without experimental-, or the feature gate that replaces it")
		}
	}
	if to.Minor() > newestKnownEtcd {
		c.skip("removals", fmt.Sprintf("what etcd removed after 3.%d, the newest that this release of Eyewall knows", newestKnownEtcd),
			"read etcd's upgrade guide")
	}
}
