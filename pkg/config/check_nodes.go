package config

import (
	"strings"
	"time"

	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// maxPoolMarks bounds the labels of a pool, and its taints. The applier's bundle has them once for each node.
const maxPoolMarks = 64

func (l *loader) checkNodes(c *Cluster) {
	for _, layer := range c.kubeletLayers() {
		l.checkFlags(layer.path+".extraArgs", layer.ExtraArgs, ownedFlags("kubelet"))
		l.checkNodeLabelFlags(layer.path+".extraArgs", layer.ExtraArgs)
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
	if c.Kubelet.Identity != "" {
		l.checkChoice("kubelet.identity", string(c.Kubelet.Identity), kubeletIdentities...)
	}
	taken := map[string]string{}
	for i, pool := range c.NodePools {
		path := document.Item("nodePools", i)
		if _, set := pool.Labels[RestrictedPoolLabel]; set && c.Kubelet.HostBound() {
			l.errorf(document.Child(path+".labels", RestrictedPoolLabel), "Eyewall sets this label under kubelet.identity: host; use another key")
		}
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
	for field, count := range map[string]int{"labels": len(pool.Labels), "taints": len(pool.Taints)} {
		if count > maxPoolMarks {
			l.errorf(path+"."+field, "a node may have %d, and this pool has %d; remove some", maxPoolMarks, count)
		}
	}
	for key, value := range pool.Labels {
		at := document.Child(path+".labels", key)
		l.checkLabelKey(at, key)
		l.checkLabelValue(at, value)
		if labelUnder(key, "eyewall.io") {
			l.errorf(at, "labels under eyewall.io/ belong to Eyewall; use a prefix of your own")
		}
	}
	taken := map[string]string{}
	for i, taint := range pool.Taints {
		at := document.Item(path+".taints", i)
		l.checkLabelKey(at+".key", taint.Key)
		l.checkLabelValue(at+".value", taint.Value)
		l.checkChoice(at+".effect", taint.Effect, taintEffects...)
		l.checkUnique(at+".key", taint.Key+":"+taint.Effect, taken)
	}
	if pool.DefaultTaint != nil && pool.Name != ControllerPool {
		l.errorf(path+".defaultTaint", "applies only to the pool %s, since Eyewall taints no other; remove it", ControllerPool)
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

// checkNodeLabelFlags refuses the labels with which a kubelet would not start, and Eyewall's own.
func (r *report) checkNodeLabelFlags(list string, args []string) {
	for i, arg := range args {
		pairs, ok := strings.CutPrefix(arg, "--node-labels=")
		if !ok {
			continue
		}
		path := document.Item(list, i)
		for pair := range strings.FieldsFuncSeq(pairs, func(r rune) bool { return r == ',' }) {
			if r.full() {
				return
			}
			key, value, _ := strings.Cut(pair, "=")
			r.checkLabelKey(path, key)
			r.checkLabelValue(path, value)
			if !KubeletMaySet(key) || labelUnder(key, "eyewall.io") {
				r.errorf(path, "a kubelet may not give itself the label %s; set the labels of a pool in nodePools instead", shown(key))
			}
		}
	}
}

// KubeletMaySet reports whether a kubelet starts with key among its --node-labels.
func KubeletMaySet(key string) bool {
	return !labelUnder(key, "kubernetes.io") && !labelUnder(key, "k8s.io") || kubeletapis.IsKubeletLabel(key)
}

// labelUnder reports whether a label's prefix is domain or one of its subdomains.
func labelUnder(key, domain string) bool {
	prefix, _, ok := strings.Cut(key, "/")
	return ok && strings.HasSuffix("."+prefix, "."+domain)
}
