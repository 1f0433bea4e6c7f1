package config

import (
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

func (l *loader) checkNodes(c *Cluster) {
	for _, layer := range c.kubeletLayers() {
		l.checkFlags(layer.path+".extraArgs", layer.ExtraArgs, ownedFlags("kubelet"))
		l.refuseOwnedFields(layer.path+".config", ownedKubeletFields())
	}
	if mirror := c.Kubelet.DownloadURL; mirror != "" {
		const path = "kubelet.downloadURL"
		mirror = strings.NewReplacer("{version}", "v1.34.3", "{arch}", "amd64").Replace(mirror)
		if strings.ContainsAny(mirror, "{}") {
			l.rejectf(path, "has an unknown placeholder; use only {version} and {arch}")
		}
		l.checkURL(path, mirror, "https://mirror.example.com/{version}/bin/linux/{arch}/kubelet")
	}
	taken := map[string]string{}
	for i, pool := range c.NodePools {
		path := document.Item("nodePools", i)
		l.checkName(path+".name", pool.Name, taken)
		l.checkPool(path, pool)
	}
	for i, key := range c.DaemonSetTolerations {
		path := document.Item("daemonSetTolerations", i)
		if strings.ContainsAny(key, "=:") {
			l.rejectf(path, "%s is a whole taint; list only its key", shown(key))
		}
		l.checkLabelKey(path, key)
	}
}

func (l *loader) checkPool(path string, pool NodePool) {
	for key, value := range pool.Labels {
		at := document.Child(path+".labels", key)
		l.checkLabelKey(at, key)
		l.checkLabelValue(at, value)
		if prefix, _, ok := strings.Cut(key, "/"); ok && strings.HasSuffix("."+prefix, ".eyewall.io") {
			l.errorf(at, "labels under eyewall.io/ belong to Eyewall; use a prefix of your own")
		}
	}
	taken := map[string]string{}
	for i, taint := range pool.Taints {
		at := document.Item(path+".taints", i)
		l.checkLabelKey(at+".key", taint.Key)
		l.checkLabelValue(at+".value", taint.Value)
		l.checkChoice(at+".effect", taint.Effect, "NoSchedule", "PreferNoSchedule", "NoExecute")
		l.checkUnique(at+".key", taint.Key+":"+taint.Effect, taken)
	}
	switch {
	case pool.Ephemeral && pool.Name == ControllerPool:
		l.errorf(path+".ephemeral", "controllers hold the cluster's state and cannot be ephemeral; remove it")
	case pool.Ephemeral:
		l.checkDuration(path+".forgetAfter", pool.ForgetAfter, time.Second, 365*24*time.Hour)
	case pool.ForgetAfter != 0 && l.readable(path+".ephemeral"):
		l.errorf(path+".forgetAfter", "applies only to ephemeral pools; set ephemeral: true, or remove it")
	}
}
