package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

const (
	kubeProxyPath = "components.kubeProxy"
	cniPath       = "components.cni"
	// leastMemory is below what any of our programs needs. It catches a number that lacks its unit.
	leastMemory = 4 << 20
)

// tunedSection is the Tuning of one program or component, and its place in the file.
type tunedSection struct {
	path string
	*Tuning
}

func (c *Cluster) tunings() []tunedSection {
	var sections []tunedSection
	for _, pod := range c.controlPlane() {
		sections = append(sections, tunedSection{pod.path, &pod.Tuning})
	}
	return append(sections,
		tunedSection{coreDNSPath, &c.Components.CoreDNSSettings.Tuning},
		tunedSection{kubeProxyPath, &c.Components.KubeProxy.Tuning},
		tunedSection{cniPath, &c.Components.CNITuning},
	)
}

func detachTuning(t *Tuning) {
	t.Resources = Resources{t.Resources.Requests.DeepCopy(), t.Resources.Limits.DeepCopy()}
	detach(&t.Patches)
	for i := range t.Patches {
		detach(&t.Patches[i])
	}
}

func (l *loader) loadTunings(c *Cluster, root *yaml.Node) {
	for _, section := range c.tunings() {
		targets := c.patchTargets(section.path)
		if len(targets) > 0 {
			l.checkResources(section.path+".resources", section.Resources)
			l.loadPatches(section, targets, document.Get(root, strings.Split(section.path+".patches", ".")...))
			continue
		}
		for name, count := range map[string]int{
			"resources": len(section.Resources.Requests) + len(section.Resources.Limits), "patches": len(section.Patches),
		} {
			if count > 0 && l.readable("network.provider") {
				l.errorf(section.path+"."+name, "has nothing to apply to, since network.provider %s runs no pods; remove it", c.Network.Provider)
			}
		}
	}
}

func (r *report) checkResources(path string, resources Resources) {
	names := []string{string(corev1.ResourceCPU), string(corev1.ResourceMemory), string(corev1.ResourceEphemeralStorage)}
	for side, list := range map[string]corev1.ResourceList{"requests": resources.Requests, "limits": resources.Limits} {
		for name, amount := range list {
			at := document.Child(path+"."+side, string(name))
			limit, limited := resources.Limits[name]
			switch {
			case !slices.Contains(names, string(name)):
				r.errorf(at, "is not a resource that this program uses; %s", suggest(string(name), names))
			case amount.Sign() < 0:
				r.errorf(at, "is negative; use zero or more")
			case amount.IsZero() && side == "limits":
				r.errorf(at, "is zero; for no limit, remove it")
			case name != corev1.ResourceCPU && !amount.IsZero() && amount.Cmp(*resource.NewQuantity(leastMemory, resource.BinarySI)) < 0:
				r.errorf(at, "%s is less than 4Mi, since a bare number counts bytes and m thousandths of one; write an amount such as 512Mi", &amount)
			case limited && limit.Sign() > 0 && amount.Cmp(limit) > 0:
				r.errorf(at, "%s is above its limit of %s; lower it, or raise the limit", &amount, &limit)
			}
		}
	}
}
