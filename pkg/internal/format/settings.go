package format

import "github.com/eyewall-k8s/eyewall/pkg/config"

// settings holds the fields of the cluster file that are newer than format 1. Each is left out of the
// stored JSON while it is unset, so that a config without it stays what older releases wrote.
var settings = []struct {
	path  string
	since uint32
	set   func(*config.Cluster) bool
}{
	{"rollout.soak", 2, func(c *config.Cluster) bool { return c.Rollout.Soak != 0 }},
	{"registries.name", 3, hasRegistries},
	{"registries.mirrors", 3, hasRegistries},
	{"registries.ca", 3, hasRegistries},
	{"registries.caFile", 3, hasRegistries},
	{"registries.username", 3, hasRegistries},
	{"registries.password", 3, hasRegistries},
	{"registries.passwordFile", 3, hasRegistries},
	{"registries.plainHTTP", 3, hasRegistries},
}

func hasRegistries(c *config.Cluster) bool { return len(c.Registries) > 0 }

// CheckConfig refuses a config that a cluster of the given format cannot store. An older controller would ignore the field.
func CheckConfig(c *config.Cluster, has uint32) error {
	for _, setting := range settings {
		if setting.since > has && setting.set(c) {
			return Refuse(setting.path, setting.since, has)
		}
	}
	return nil
}
