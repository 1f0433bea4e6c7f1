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

// EtcdTakesTwoLearners reports whether the members that c renders have room for a second learner, by a flag of Eyewall's.
// Before 3.6 etcd has no such flag. An image that does not give its version is that old only if it needs the old progress flag.
func EtcdTakesTwoLearners(c *config.Cluster) bool {
	version, user := c.EtcdRelease(), flags(c.Etcd.ExtraArgs)
	old := version != nil && version.Major() == 3 && version.Minor() < 6 ||
		version == nil && user.has("experimental-watch-progress-notify-interval")
	_, inEnv := c.Etcd.ExtraEnv["ETCD_MAX_LEARNERS"]
	return !lacks(c, twoLearners) && !old && !inEnv && !user.has("max-learners") && !user.has("experimental-max-learners")
}
