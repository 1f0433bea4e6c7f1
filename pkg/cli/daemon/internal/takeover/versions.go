package takeover

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/nodename"
)

const upstreamRegistry = "registry.k8s.io"

// The minors of Kubernetes that can be taken over. A test holds them to those of a cluster file.
const oldestMinor, newestMinor = 33, 37

// The versions of etcd that can be taken over. Earlier ones lack /livez and /readyz.
const oldestEtcd, newestEtcdMinor = "3.5.11", 7

func (t *translator) image(program string) string {
	if pod := t.f.Programs[program]; pod != nil {
		return mainContainer(pod, program).Image
	}
	return ""
}

// taggedVersion returns the version in an image's tag, such as 3.6.5, or "".
func taggedVersion(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if v, err := version.ParseGeneric(image[strings.LastIndex(image, ":")+1:]); err == nil && len(v.Components()) == 3 {
		return v.String()
	}
	return ""
}

func (t *translator) takeVersions() {
	t.c.KubernetesVersion = cmp.Or(t.self.Version, t.self.Node.Status.NodeInfo.KubeletVersion)
	switch minor := t.c.Minor(); {
	case minor == 0:
		t.obstaclef("Kubernetes %s is none of upstream's releases, whose kubelets nodelet runs; move the cluster to one with %s first",
			t.c.KubernetesVersion, t.tool.upgrade)
	case minor < oldestMinor:
		t.obstaclef("Kubernetes %s is too old; upgrade the cluster to 1.%d or later with %s first",
			t.c.KubernetesVersion, oldestMinor, t.tool.upgrade)
	case minor > newestMinor:
		t.obstaclef("Kubernetes %s is too new for this release, which knows up to 1.%d; use a newer Eyewall", t.c.KubernetesVersion, newestMinor)
	}
	var others []string
	note := func(what, running string, h *Host) {
		if running != "" && "v"+strings.TrimPrefix(running, "v") != t.c.KubernetesVersion {
			others = append(others, fmt.Sprintf("%s %s on %s", what, running, h.name()))
		}
	}
	for _, h := range t.f.Hosts {
		note("the kubelet", h.Node.Status.NodeInfo.KubeletVersion, h)
		note(bundle.APIServer, h.Version, h)
		for _, program := range []string{bundle.ControllerManager, bundle.Scheduler} {
			if pod := h.StaticPods[program]; pod != nil {
				note(program, taggedVersion(mainContainer(pod, program).Image), h)
			}
		}
	}
	if len(others) > 0 {
		t.obstaclef("versions are mixed: this apiserver is %s, beside %s; an adoption is no upgrade, so bring all to one version with %s first",
			t.c.KubernetesVersion, nodename.Some(others), t.tool.upgrade)
	}
	t.takeImages()
	etcdVersion := t.takeEtcdVersion()
	t.plan.Summary = fmt.Sprintf("%s cluster has Kubernetes %s, etcd %s, %s and %s", t.f.Tool, t.c.KubernetesVersion,
		cmp.Or(etcdVersion, "unknown"), count(len(t.controllers), "controller"), count(len(t.workers), "worker"))
}

// takeImages prefers images.registry, under which images follow an upgrade.
func (t *translator) takeImages() {
	usual := func(program string) string { return "/" + program + ":" + t.c.KubernetesVersion }
	registry, plain := strings.CutSuffix(t.image(bundle.APIServer), usual(bundle.APIServer))
	if host, _, _ := strings.Cut(registry, "/"); !plain || !strings.ContainsAny(host, ".:") {
		registry = upstreamRegistry
	}
	if registry != upstreamRegistry {
		t.c.Images.Registry = registry
	}
	for _, program := range programs()[:3] {
		if image := t.image(program); image != "" && image != registry+usual(program) {
			t.c.Images.Overrides[program] = image
			t.keptf("%s keeps its image, in images.overrides; change or remove that when you upgrade Kubernetes", program)
		}
	}
}

func (t *translator) takeEtcdVersion() string {
	image := t.image(bundle.Etcd)
	if image == "" {
		return ""
	}
	if image != t.c.Release.Image(bundle.Etcd) || t.c.Images.Registry != "" {
		t.c.Images.Overrides[bundle.Etcd] = image
		t.comments["images.overrides.etcd"] = "The etcd that runs. It stays at this version until you change or remove the line."
	}
	var running []string
	for _, m := range t.f.Members {
		if m.Report.Version != "" && !slices.Contains(running, m.Report.Version) {
			running = append(running, m.Report.Version)
		}
	}
	tagged := taggedVersion(image)
	switch v, _ := version.ParseGeneric(tagged); {
	case len(running) > 1:
		t.obstaclef("etcd's members have different versions (%s); bring all to one with %s first", strings.Join(running, ", "), t.tool.upgrade)
	// A mirror may hold another patch under a tag, and upgrades go by the minor.
	case v == nil || len(running) == 1 && !strings.HasPrefix(running[0], fmt.Sprintf("%d.%d.", v.Major(), v.Minor())):
		t.obstaclef("the tag of etcd's image, %s, does not tell the version that runs, on which upgrades rest; "+
			"run etcd from an image whose tag does, such as %s/etcd:%s-0", image, upstreamRegistry, append(running, "VERSION")[0])
	case v.LessThan(version.MustParseGeneric(oldestEtcd)) || v.Major() != 3 || v.Minor() > newestEtcdMinor:
		t.obstaclef("etcd %s is not supported, since Eyewall runs %s to 3.%d; move it to such a version with %s first",
			tagged, oldestEtcd, newestEtcdMinor, t.tool.upgrade)
	}
	return append(running, tagged)[0]
}
