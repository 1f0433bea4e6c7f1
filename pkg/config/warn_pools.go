package config

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func (w *warner) warnOfPools() {
	daemons, dnsFits := strings.Join(w.systemDaemonSets(), " and "), false
	for _, pool := range w.NodePools {
		fits := true
		for _, taint := range pool.Taints {
			w.warn(daemons != "" && !w.daemonSetsTolerate(taint),
				"nodePools.%s.taints: %s keeps %s off this pool's nodes; add %[2]s to daemonSetTolerations", pool.Name, taint.Key, daemons)
			fits = fits && (taint.Effect == "PreferNoSchedule" || slices.Contains(w.ControllerTaints(), taint.Key))
		}
		dnsFits = dnsFits || fits
		for _, key := range []string{corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable} {
			_, set := pool.Labels[key]
			w.warn(set, "nodePools.%s.labels: each kubelet sets %s itself, and the scheduler relies on it; remove it", pool.Name, key)
		}
		w.warn(pool.Ephemeral && pool.ForgetAfter.Std() < time.Minute,
			"nodePools.%s.forgetAfter: %s is less than a reboot takes, and a forgotten host must join again; use 5m or more",
			pool.Name, pool.ForgetAfter)
	}
	w.warn(!dnsFits && w.Components.CoreDNS.Enable && len(w.Components.CoreDNSSettings.Patches) == 0,
		"nodePools: every pool has a taint that keeps CoreDNS off; leave one pool without, or add a toleration in components.coredns.patches")
}

// systemDaemonSets names what runs on every node with the tolerations of daemonSetTolerations.
func (c *Cluster) systemDaemonSets() []string {
	var names []string
	if c.runs(Flannel) || c.runs(Cilium) {
		names = append(names, "the CNI ("+string(c.Network.Provider)+")")
	}
	if c.Components.KubeProxy.Enable {
		names = append(names, "kube-proxy")
	}
	for _, addon := range c.Addons {
		if addon.Enable && addon.SystemTolerations {
			names = append(names, "addon "+addon.Name)
		}
	}
	return names
}

func (c *Cluster) daemonSetsTolerate(taint Taint) bool {
	return taint.Effect == "PreferNoSchedule" || slices.Contains(c.SystemTaints(), taint.Key) ||
		slices.Contains(c.DaemonSetTolerations, taint.Key)
}
