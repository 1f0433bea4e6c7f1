package render

import "github.com/eyewall-k8s/eyewall/pkg/config"

// progressFlag has the name that this etcd knows. 3.6 knows both, and refuses them together, so there it is the user's.
func progressFlag(c *config.Cluster) string {
	const name = "watch-progress-notify-interval"
	version := c.EtcdRelease()
	if version != nil && version.Major() == 3 && version.Minor() < 6 || flags(c.Etcd.ExtraArgs).has("experimental-"+name) {
		return "--experimental-" + name + "=5s"
	}
	return "--" + name + "=5s"
}
