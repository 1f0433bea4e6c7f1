package render

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
)

// In an adopted cluster, CoreDNS and kube-proxy take the place of the other tool's. They keep what cannot change under running
// pods: the selectors, by which network policies also find them, and the name of the Service that holds the DNS address.

// takesOver reports whether a built-in addon may find another tool's objects under its names.
func (t *Target) takesOver(addon string) bool {
	return t.AdoptedFrom != "" && (addon == coreDNSName || addon == kubeProxyName)
}

// dnsApp is the value of appLabel on CoreDNS's pods.
func (t *Target) dnsApp() string {
	if t.AdoptedFrom == adoption.Typhoon {
		return coreDNSName
	}
	return coreDNSApp
}

func (t *Target) dnsServiceName() string {
	if t.AdoptedFrom == adoption.Kubeadm {
		return coreDNSApp
	}
	return coreDNSName
}

// unshared keeps an object of Eyewall's apart from one of the same name that the other tool's pods or hosts may rest on.
func (t *Target) unshared(name string) string {
	if t.AdoptedFrom != "" {
		return "eyewall-" + name
	}
	return name
}

// inTier adds the label that Typhoon's selectors have besides appLabel.
func (t *Target) inTier(tier string, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) {
	if t.AdoptedFrom == adoption.Typhoon {
		selector.MatchLabels["tier"] = tier
		maps.Copy(template.Labels, selector.MatchLabels)
	}
}
