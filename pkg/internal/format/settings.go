package format

import (
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

type setting struct {
	path  string
	since uint32
	set   func(*config.Cluster) bool
}

// settings holds the fields of the cluster file that are newer than format 1. Each is left out of the
// stored JSON while it is unset, so that a config without it stays what older releases wrote.
var settings = slices.Concat([]setting{
	{"rollout.soak", 2, func(c *config.Cluster) bool { return c.Rollout.Soak != 0 }},
	{"registries.name", 3, hasRegistries},
	{"registries.mirrors", 3, hasRegistries},
	{"registries.ca", 3, hasRegistries},
	{"registries.caFile", 3, hasRegistries},
	{"registries.username", 3, hasRegistries},
	{"registries.password", 3, hasRegistries},
	{"registries.passwordFile", 3, hasRegistries},
	{"registries.plainHTTP", 3, hasRegistries},
	{"apiServer.extraSANs", 4, func(c *config.Cluster) bool { return len(c.APIServer.ExtraSANs) > 0 }},
	{"network.nodeMaskSize", 4, func(c *config.Cluster) bool { return c.Network.NodeMaskSize != 0 }},
	{"network.mtu", 4, func(c *config.Cluster) bool { return c.Network.MTU != 0 }},
	{"components.coredns.replicas", 4, func(c *config.Cluster) bool { return c.Components.CoreDNSSettings.Replicas != 0 }},
	{"components.coredns.forward", 4, func(c *config.Cluster) bool { return len(c.Components.CoreDNSSettings.Forward) > 0 }},
	{"components.coredns.zones.name", 4, hasZones},
	{"components.coredns.zones.forward", 4, hasZones},
	{"components.coredns.extraConfig", 4, func(c *config.Cluster) bool { return c.Components.CoreDNSSettings.ExtraConfig != "" }},
	{"apiServer.virtualIP", 6, func(c *config.Cluster) bool { return c.APIServer.VirtualIP != "" }},
	{"maintenance.rebootCommand", 6, func(c *config.Cluster) bool { return c.Maintenance.RebootCommand != "" }},
	{"maintenance.autoReboot", 6, func(c *config.Cluster) bool { return c.Maintenance.AutoReboot }},
	{"maintenance.windows.days", 6, hasWindows},
	{"maintenance.windows.start", 6, hasWindows},
	{"maintenance.windows.length", 6, hasWindows},
	{"maintenance.windows.timeZone", 6, hasWindows},
	{"kubelet.identity", 7, func(c *config.Cluster) bool { return c.Kubelet.Identity != "" }},
	{"nodePools.defaultTaint", 8, lacksDefaultTaint},
},
	ofBackups(),
	ofHardening(),
	extras("apiServer", func(c *config.Cluster) config.Extras { return c.APIServer.Extras }),
	extras("controllerManager", func(c *config.Cluster) config.Extras { return c.ControllerManager }),
	extras("scheduler", func(c *config.Cluster) config.Extras { return c.Scheduler }),
	extras("etcd", func(c *config.Cluster) config.Extras { return c.Etcd }),
	tuning("components.coredns", func(c *config.Cluster) config.Tuning { return c.Components.CoreDNSSettings.Tuning }),
	tuning("components.kubeProxy", func(c *config.Cluster) config.Tuning { return c.Components.KubeProxy.Tuning }),
	tuning("components.cni", func(c *config.Cluster) config.Tuning { return c.Components.CNITuning }),
	ofAddons(func(a config.Addon) bool { return a.Namespace != "" }, "namespace"),
	ofAddons(func(a config.Addon) bool { return len(a.DependsOn) > 0 }, "dependsOn"),
	ofAddons(func(a config.Addon) bool { return len(a.Ignore) > 0 }, "ignore.fields", "ignore.kind", "ignore.namespace", "ignore.name"),
	ofAddons(func(a config.Addon) bool { return a.Rendered != nil },
		"rendered.chart", "rendered.version", "rendered.revision", "rendered.generated"),
	// The loader clears these.
	ofAddons(func(a config.Addon) bool { return a.Chart != nil || a.Kustomize != "" },
		"kustomize", "chart.repository", "chart.name", "chart.version", "chart.path", "chart.values", "chart.valuesFiles",
		"chart.apiVersions", "chart.skipCRDs", "chart.username", "chart.password", "chart.passwordFile", "chart.passCredentials",
		"chart.caFile", "chart.certFile", "chart.keyFile", "chart.plainHTTP"),
)

func ofAddons(set func(config.Addon) bool, fields ...string) (list []setting) {
	for _, field := range fields {
		list = append(list, setting{"addons." + field, 5, func(c *config.Cluster) bool { return slices.ContainsFunc(c.Addons, set) }})
	}
	return list
}

func extras(section string, of func(*config.Cluster) config.Extras) []setting {
	return append(tuning(section, func(c *config.Cluster) config.Tuning { return of(c).Tuning }),
		setting{section + ".metricsAddress", 4, func(c *config.Cluster) bool { return of(c).MetricsAddress != "" }})
}

func tuning(section string, of func(*config.Cluster) config.Tuning) []setting {
	return []setting{
		{section + ".resources.requests", 4, func(c *config.Cluster) bool { return len(of(c).Resources.Requests) > 0 }},
		{section + ".resources.limits", 4, func(c *config.Cluster) bool { return len(of(c).Resources.Limits) > 0 }},
		{section + ".patches", 4, func(c *config.Cluster) bool { return len(of(c).Patches) > 0 }},
	}
}

func lacksDefaultTaint(c *config.Cluster) bool {
	pool, ok := c.Pool(config.ControllerPool)
	return ok && !pool.HasDefaultTaint()
}

func hasZones(c *config.Cluster) bool { return len(c.Components.CoreDNSSettings.Zones) > 0 }

func hasWindows(c *config.Cluster) bool { return len(c.Maintenance.Windows) > 0 }

func hasRegistries(c *config.Cluster) bool { return len(c.Registries) > 0 }

// CheckConfig refuses a config that a cluster of the given format cannot store. An older controller would ignore the field.
func CheckConfig(c *config.Cluster, has uint32) error {
	for _, setting := range settings {
		if setting.since > has && setting.set(c) {
			// The operator wrote chart, and the loader made rendered of it.
			return Refuse(strings.Replace(setting.path, "rendered.chart", "chart", 1), setting.since, has)
		}
	}
	return nil
}
