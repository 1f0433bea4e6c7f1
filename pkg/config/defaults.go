package config

import (
	"cmp"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// The Kubernetes minors that matter to a cluster file.
const (
	oldestMinor         = 33
	newestMinor         = 37
	ipvsDeprecatedMinor = 35
)

// The modes of kube-proxy.
const (
	modeIPVS     = "ipvs"
	modeNFTables = "nftables"
	modeIPTables = "iptables"
)

// defaults returns the values that depend on no other field.
func defaults() *Cluster {
	return &Cluster{
		APIVersion: APIVersion,
		Kind:       Kind,
		APIServer:  APIServer{ExternalPort: 6443, ServiceAccountIssuer: "https://kubernetes.default.svc.cluster.local"},
		Network: Network{
			Provider:    Flannel,
			PodCIDR:     Prefixes{netip.MustParsePrefix("10.20.0.0/14")},
			ServiceCIDR: Prefixes{netip.MustParsePrefix("10.3.0.0/16")},
			Domain:      "cluster.local",
		},
		Components:     Components{CoreDNS: Toggle{Enable: true}, CNI: Toggle{Enable: true}},
		BootstrapToken: BootstrapToken{RotateEvery: Duration(720 * time.Hour), Overlap: Duration(time.Hour)},
		Certificates:   Certificates{Lifetime: Duration(8760 * time.Hour), KubeletLifetime: Duration(72 * time.Hour)},
		Rollout:        Rollout{Timeout: Duration(5 * time.Minute), MaxUnavailable: "10%"},
	}
}

// deriveDefaults fills in the values that follow from other fields or from the live cluster.
func (l *loader) deriveDefaults(c *Cluster) {
	proxy := &c.Components.KubeProxy
	if !l.stated["components.kubeProxy.enable"] {
		proxy.Enable = c.Network.Provider != Cilium || !c.Components.CNI.Enable
	}
	switch {
	case proxy.Mode != "":
	case l.opts.Live != nil:
		proxy.Mode = l.opts.Live.Components.KubeProxy.Mode
	case c.Minor() >= ipvsDeprecatedMinor:
		proxy.Mode = modeNFTables
	default:
		proxy.Mode = modeIPVS
	}
	// A rotation that comes every few minutes cannot overlap by the usual hour.
	if token := &c.BootstrapToken; !l.stated["bootstrapToken.overlap"] && token.RotateEvery > 0 {
		token.Overlap = min(token.Overlap, token.RotateEvery/2)
	}
	if backup := &c.Backup; backup.scheduled() {
		if !l.stated["backup.every"] {
			backup.Every = Duration(24 * time.Hour)
		}
		if !l.stated["backup.keep"] {
			backup.Keep = 7
		}
	}
	for i := range c.NodePools {
		if pool := &c.NodePools[i]; pool.Ephemeral && !l.stated[document.Item("nodePools", i)+".forgetAfter"] {
			pool.ForgetAfter = Duration(10 * time.Minute)
		}
	}
	for _, name := range []string{ControllerPool, DefaultPool} {
		if _, ok := c.Pool(name); !ok {
			c.NodePools = append(c.NodePools, NodePool{Name: name})
		}
	}
	for i := range c.Addons {
		if !l.stated[document.Item("addons", i)+".enable"] {
			c.Addons[i].Enable = true
		}
	}
}

// respell picks one spelling for the values that have several. It leaves mistakes for the rules to find.
func respell(c *Cluster) {
	c.KubernetesVersion = strings.TrimSpace(c.KubernetesVersion)
	if version := "v" + strings.TrimPrefix(strings.ToLower(c.KubernetesVersion), "v"); versionPattern.MatchString(version) {
		c.KubernetesVersion = version
	}
	for i, host := range c.APIServer.Hosts {
		c.APIServer.Hosts[i] = respellHost(host)
	}
	for i, name := range c.APIServer.ExtraSANs {
		c.APIServer.ExtraSANs[i] = respellHost(name)
	}
	c.APIServer.VirtualIP = respellHost(c.APIServer.VirtualIP)
	c.Etcd.MetricsAddress = respellMetricsAddress(c.Etcd.MetricsAddress)
	c.Components.CoreDNSSettings.respell()
	c.Network.Provider = Provider(keyword(string(c.Network.Provider)))
	c.Network.Domain = respellHost(c.Network.Domain)
	c.Components.KubeProxy.Mode = keyword(c.Components.KubeProxy.Mode)
	c.CloudProvider = keyword(c.CloudProvider)
	c.Kubelet.Identity = c.Kubelet.Identity.normal()
	c.Images.Registry = strings.TrimRight(c.Images.Registry, "/")
	maps.DeleteFunc(c.Images.Overrides, func(name, ref string) bool { return ref == "" && slices.Contains(ImageNames(), name) })
	c.Rollout.MaxUnavailable = strings.Replace(strings.TrimSpace(c.Rollout.MaxUnavailable), " %", "%", 1)
	for _, pod := range c.controlPlane() {
		respellFlags(pod.ExtraArgs)
		for i := range pod.ExtraVolumes {
			v := &pod.ExtraVolumes[i]
			v.HostPath, v.MountPath = respellPath(v.HostPath), respellPath(v.MountPath)
		}
	}
	for _, layer := range c.kubeletLayers() {
		respellFlags(layer.ExtraArgs)
	}
}

func keyword(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

func respellHost(host string) string {
	host = keyword(host)
	if addr, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")); err == nil {
		return addr.Unmap().String()
	}
	return strings.TrimSuffix(host, ".")
}

// respellPath keeps "..", whose meaning depends on the host's symbolic links.
func respellPath(p string) string {
	if p == "" || slices.Contains(strings.Split(p, "/"), "..") {
		return p
	}
	return path.Clean(p)
}

// sortLists orders the lists whose order means nothing, so that reordering them is no change.
func sortLists(c *Cluster) {
	seen := map[string]bool{}
	c.APIServer.Hosts = slices.DeleteFunc(c.APIServer.Hosts, func(host string) bool {
		repeated := seen[host]
		seen[host] = true
		return repeated
	})
	c.APIServer.ExtraSANs = sortedSet(c.APIServer.ExtraSANs)
	slices.SortFunc(c.Components.CoreDNSSettings.Zones, func(a, b Zone) int { return cmp.Compare(a.Name, b.Name) })
	for _, pod := range c.controlPlane() {
		slices.SortFunc(pod.ExtraFiles, func(a, b File) int { return cmp.Compare(a.Name, b.Name) })
	}
	slices.SortFunc(c.NodePools, func(a, b NodePool) int { return cmp.Compare(a.Name, b.Name) })
	for _, pool := range c.NodePools {
		slices.SortFunc(pool.Taints, func(a, b Taint) int {
			return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Effect, b.Effect))
		})
	}
	c.DaemonSetTolerations = sortedSet(c.DaemonSetTolerations)
	slices.SortFunc(c.StaticPods, func(a, b StaticPod) int { return cmp.Compare(a.Name, b.Name) })
	for i := range c.StaticPods {
		c.StaticPods[i].Pools = sortedSet(c.StaticPods[i].Pools)
	}
}

// dropEmptySettings is fillEmpty for the fields that are stored only while they are set, so that older releases can read the rest.
func (c *Cluster) dropEmptySettings() {
	nilIfEmpty(&c.APIServer.ExtraSANs)
	nilIfEmpty(&c.Components.CoreDNSSettings.Forward)
	nilIfEmpty(&c.Components.CoreDNSSettings.Zones)
	for _, t := range c.tunings() {
		nilIfEmpty(&t.Patches)
		if len(t.Resources.Requests) == 0 {
			t.Resources.Requests = nil
		}
		if len(t.Resources.Limits) == 0 {
			t.Resources.Limits = nil
		}
	}
	for i, pool := range c.NodePools {
		if pool.HasDefaultTaint() {
			c.NodePools[i].DefaultTaint = nil
		}
	}
	if c.Network.NodeMaskSize == defaultNodeBits(c.Network.maskedRange()) {
		c.Network.NodeMaskSize = 0
	}
}

func nilIfEmpty[E any](list *[]E) {
	if len(*list) == 0 {
		*list = nil
	}
}

func sortedSet(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}
