package config

import (
	"cmp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// EtcdVersion is the default etcd of the first release.
//
// Deprecated: each revision has its own default. Use Cluster.EtcdRelease.
const EtcdVersion = "3.6.17"

func tagOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	return image[strings.LastIndex(image, ":")+1:]
}

// imageVersion returns the version in the tag of an overridden image, or else fallback. It returns
// nil for an override whose tag is no version, about which nothing can be checked.
func (c *Cluster) imageVersion(name, fallback string) *version.Version {
	if reference := c.Images.Overrides[name]; reference != "" {
		fallback = tagOf(reference)
	}
	if parsed, err := version.ParseGeneric(fallback); err == nil && len(parsed.Components()) >= 3 {
		return parsed
	}
	return nil
}

// EtcdRelease returns the version of etcd that c runs, or nil if its image does not say.
func (c *Cluster) EtcdRelease() *version.Version {
	return c.imageVersion("etcd", tagOf(c.Release.Image("etcd")))
}

// checkUpgrade holds the rules of Kubernetes' skew policy and of etcd's upgrade guides.
func (l *loader) checkUpgrade(live, c *Cluster) {
	switch was, now := live.Minor(), c.Minor(); {
	case now == 0:
		return
	case now < was:
		l.errorf("kubernetesVersion",
			"Kubernetes cannot be downgraded across minor versions, from %s to %s; keep 1.%d, or restore a backup from before the upgrade",
			live.KubernetesVersion, c.KubernetesVersion, was)
	case now > was+1:
		l.errorf("kubernetesVersion", "an upgrade cannot skip a minor version, from %s to %s; go to 1.%d first", live.KubernetesVersion,
			c.KubernetesVersion, was+1)
	}

	for name, maxLag := range map[string]int{"kube-apiserver": 0, "kube-controller-manager": 1, "kube-scheduler": 1, "kube-proxy": 3} {
		touched := c.Minor() != live.Minor() || c.Images.Overrides[name] != live.Images.Overrides[name]
		if v := c.imageVersion(name, c.KubernetesVersion); touched && v != nil && v.Major() == 1 {
			if lag := c.Minor() - int(v.Minor()); lag < 0 || lag > maxLag {
				l.errorf("images.overrides."+name, "its version %s breaks the skew policy beside Kubernetes %s; "+
					"use a 1.%d image, or remove the override", v, c.KubernetesVersion, c.Minor())
			}
		}
	}
	l.checkEtcdUpgrade(live.EtcdRelease(), c.EtcdRelease())
	l.checkLearnerLimit(live, c)
}

// twoLearnersRenderer is the first that gives etcd room for two learners.
const twoLearnersRenderer = 7

// checkLearnerLimit keeps that room. A member that restarts reads its recent joins again, and panics at one that breaks its limit.
func (l *loader) checkLearnerLimit(live, c *Cluster) {
	lowered := func(c *Cluster) (path string) {
		if args := commandLine(c.Etcd.ExtraArgs); args.number("max-learners", args.number("experimental-max-learners", 2)) < 2 {
			return "etcd.extraArgs"
		}
		if limit, err := strconv.Atoi(c.Etcd.ExtraEnv["ETCD_MAX_LEARNERS"]); err == nil && limit < 2 {
			return "etcd.extraEnv"
		}
		return ""
	}
	if path := lowered(c); path != "" && lowered(live) == "" && live.Release.Renderer() >= twoLearnersRenderer {
		l.errorf(path, "etcd's limit on learners cannot go below 2 on a live cluster, since a member that has seen two would not start again; "+
			"remove the setting")
	}
}

func (l *loader) checkEtcdUpgrade(was, now *version.Version) {
	const path = "images.overrides.etcd"
	if was == nil || now == nil || was.Major() != now.Major() {
		return
	}
	// Earlier patch releases leave data that the next minor cannot start from.
	floor := map[uint]uint{5: 32, 6: 11}[was.Minor()]
	switch {
	case now.Minor() < was.Minor():
		l.errorf(path, "etcd cannot be downgraded across minor versions, from %s to %s; keep %d.%d", was, now, was.Major(), was.Minor())
	case now.Minor() > was.Minor()+1:
		l.errorf(path, "etcd cannot skip a minor version, from %s to %s; go to %d.%d first", was, now, was.Major(), was.Minor()+1)
	case now.Minor() > was.Minor() && was.Patch() < floor:
		l.errorf(path, "etcd %s cannot be upgraded to %s; go to %s or later first", was, now, was.WithPatch(floor))
	}
}

// checkLive refuses the changes that a running cluster cannot follow.
func (l *loader) checkLive(c *Cluster) {
	live := l.opts.Live
	if live == nil {
		return
	}
	for _, f := range []struct{ path, was, now string }{
		{"name", live.Name, c.Name},
		{"network.provider", string(live.Network.Provider), string(c.Network.Provider)},
		{"network.podCIDR", live.Network.PodCIDR.String(), c.Network.PodCIDR.String()},
		{"network.serviceCIDR", live.Network.ServiceCIDR.String(), c.Network.ServiceCIDR.String()},
		{"network.domain", live.Network.Domain, c.Network.Domain},
		{maskPath, nodeMaskOf(live.Network, live.Network), nodeMaskOf(c.Network, live.Network)},
	} {
		switch {
		case f.was == f.now:
		case f.path == "name":
			l.errorf(f.path, "cannot change on a live cluster, from %s to %s; check that this is the right cluster, and keep its name", f.was, f.now)
		case l.stated[f.path]:
			l.errorf(f.path, "cannot change on a live cluster, from %s to %s; keep %[1]s, or create a new cluster", f.was, f.now)
		default:
			l.errorf(f.path, "cannot change on a live cluster, from %s to its default %s; state %[1]s", f.was, f.now)
		}
	}
	if live.Network.Provider == Flannel && live.Network.MTU != c.Network.MTU {
		keep := "leave it out"
		if live.Network.MTU != 0 {
			keep = "state " + strconv.Itoa(live.Network.MTU)
		}
		l.errorf(mtuPath, "cannot change on a live cluster with flannel, whose interfaces keep the MTU that they were made with; "+
			"%s, or create a new cluster", keep)
	}
	l.checkUpgrade(live, c)
}

// nodeMaskOf takes the default from the live ranges, so that a change of those is one mistake.
func nodeMaskOf(n, live Network) string {
	return strconv.Itoa(cmp.Or(n.NodeMaskSize, defaultNodeBits(live.maskedRange())))
}
