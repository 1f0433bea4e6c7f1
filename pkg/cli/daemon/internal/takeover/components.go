package takeover

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/internal/predecessor"
)

func (t *translator) takeComponents() {
	var notes []string
	t.c.Components, notes = predecessor.Settings(predecessor.Objects{
		CoreDNS: t.f.CoreDNS, Corefile: t.f.Corefile, KubeProxy: t.f.KubeProxy, KubeProxyConfig: t.f.KubeProxyConfig,
	}, t.domain())
	t.c.Components.KubeProxy.Mode = cmp.Or(t.c.Components.KubeProxy.Mode, "iptables")
	t.comments["components"] = "The cluster keeps its own. Later, `ctl component enable NAME` takes one over with these settings."
	if t.f.CoreDNS != nil {
		t.leavef("CoreDNS, until `ctl component enable coredns`")
	}
	if t.f.KubeProxy != nil {
		t.leavef("kube-proxy, until `ctl component enable kube-proxy`; `ctl upgrade` does not upgrade it before that")
	}
	t.plan.Untouched = append(t.plan.Untouched, notes...)
	if level := t.f.SystemLabels["pod-security.kubernetes.io/enforce"]; level != "" && level != "privileged" {
		t.changef("kube-system: its label pod-security.kubernetes.io/enforce goes from %s to privileged", level)
	}
	t.wiref("kube-system: Eyewall adds its own roles and bootstrap token; the old tool's objects stay")
	if own, ours := t.f.DNSAddresses, texts(t.c.Network.DNSIPs()); len(own) > 0 && !slices.Contains(ours, own[0]) {
		t.leavef("the DNS Service's address, %s; Eyewall's CoreDNS would have %s, so it cannot take over unnoticed",
			own[0], strings.Join(ours, ", "))
	}
}
