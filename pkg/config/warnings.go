package config

import (
	"fmt"
	"maps"
	"slices"
)

// Warnings returns what is valid but probably not meant, each as "field: problem; fix". None quotes a
// file's content, a variable's value or a flag's value, but for a name that Kubernetes or the cluster file defines.
func (c *Cluster) Warnings() []string { return (&warner{Cluster: c}).all() }

// WarningsOfAdopted is Warnings for a cluster that another tool made. That has a CoreDNS and a kube-proxy of its own while
// Eyewall's are disabled, and their settings are ready for when Eyewall takes them over.
func (c *Cluster) WarningsOfAdopted() []string { return (&warner{Cluster: c, adopted: true}).all() }

func (w *warner) all() []string {
	w.warnOfVersions()
	w.warnOfSchedules()
	w.warnOfMaintenance()
	w.warnOfNetwork()
	w.warnOfComponents()
	w.warnOfControlPlane()
	w.warnOfPools()
	w.warnOfKubelets()
	w.warnOfStaticPods()
	w.warnOfAddons()
	if len(w.warnings) > maxPrinted {
		return append(w.warnings[:maxPrinted], "there are more warnings; mend these to see the rest")
	}
	return w.warnings
}

// warner collects the warnings of one cluster.
type warner struct {
	*Cluster
	adopted  bool
	warnings []string
}

func (w *warner) warn(when bool, format string, args ...any) {
	if !when || len(w.warnings) > maxPrinted {
		return
	}
	if text := fmt.Sprintf(format, args...); !slices.Contains(w.warnings, text) {
		w.warnings = append(w.warnings, text)
	}
}

// installsMore reports whether the file has workloads of the user's, which may stand in for something of ours.
func (c *Cluster) installsMore() bool {
	return len(c.StaticPods) > 0 || slices.ContainsFunc(c.Addons, func(a Addon) bool { return a.Enable || a.Keep })
}

// runs reports whether Eyewall installs that pod network.
func (c *Cluster) runs(p Provider) bool { return c.Network.Provider == p && c.Components.CNI.Enable }

// runsNetwork reports whether Eyewall installs any pod network.
func (c *Cluster) runsNetwork() bool {
	return c.Network.Provider != NoNetwork && c.Components.CNI.Enable
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
