package config

import (
	"cmp"
	"encoding/json"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// kubeletBudget is how many bytes of settings are looked at, counted once for each pool that has some of its own.
const kubeletBudget = 16 << 20

// kubeletWarner judges what the kubelets of one pool end up with.
type kubeletWarner struct {
	*warner
	// path is the section to blame.
	path string
	kubeletv1beta1.KubeletConfiguration
	args commandLine
	// stated holds the fields that a config sets.
	stated map[string]json.RawMessage
}

// warnOfKubelets blames the cluster's section for what is as wrong without a pool's own.
func (w *warner) warnOfKubelets() {
	const common = "kubelet"
	shared, left := w.kubeletWarnings(common, KubeletSettings{}), kubeletBudget
	for _, pool := range w.NodePools {
		found := shared
		if len(pool.Kubelet.Config) > len("{}") || len(pool.Kubelet.ExtraArgs) > 0 {
			if left -= len(encodeJSON(w.Kubelet.KubeletSettings)); left < 0 {
				return
			}
			found = w.kubeletWarnings("nodePools."+pool.Name+".kubelet", pool.Kubelet)
		}
		for _, text := range found {
			if general := strings.TrimPrefix(text, "nodePools."+pool.Name+"."); slices.Contains(shared, general) {
				text = general
			}
			w.warn(true, "%s", text)
		}
		for _, layer := range []KubeletSettings{w.Kubelet.KubeletSettings, pool.Kubelet} {
			w.warnOfLabelFlag(pool, layer.ExtraArgs)
		}
	}
}

func (w *warner) warnOfLabelFlag(pool NodePool, args commandLine) {
	if len(pool.Labels) == 0 {
		return
	}
	for item := range args.items("node-labels") {
		key, value, _ := strings.Cut(item, "=")
		wanted, both := pool.Labels[key]
		w.warn(both && wanted != value, "nodePools.%s.labels: --node-labels gives %s another value; keep the label in one place", pool.Name, key)
	}
}

func (w *warner) kubeletWarnings(path string, pool KubeletSettings) []string {
	k := &kubeletWarner{warner: &warner{Cluster: w.Cluster}, path: path}
	// Decoding one over the other merges maps and replaces the rest, as the renderer does.
	for _, config := range []json.RawMessage{w.Kubelet.Config, pool.Config} {
		if len(config) > 0 && (json.Unmarshal(config, &k.KubeletConfiguration) != nil || json.Unmarshal(config, &k.stated) != nil) {
			return nil
		}
	}
	own := map[string]bool{}
	for name := range commandLine(pool.ExtraArgs).all() {
		own[name] = true
	}
	k.args = append(slices.DeleteFunc(slices.Clone(w.Kubelet.ExtraArgs), func(arg string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		return own[name]
	}), pool.ExtraArgs...)

	k.takeFlags()
	k.warnOfPodCount()
	k.warnOfReserved("systemReserved", k.SystemReserved)
	k.warnOfReserved("kubeReserved", k.KubeReserved)
	k.warnOfEviction()
	k.warnOfPairs()
	k.warnOfDNS()
	k.warnOfExposure()
	return k.warnings
}

// flagOf returns the flag for a field of the kubelet's config, as max-pods for maxPods.
func flagOf(field string) string {
	if field == "reservedSystemCPUs" {
		return "reserved-cpus"
	}
	var flag []byte
	upper := func(i int) bool { return i < len(field) && field[i] >= 'A' && field[i] <= 'Z' }
	for i := range len(field) {
		if i > 0 && upper(i) && (!upper(i-1) || i+1 < len(field) && !upper(i+1)) {
			flag = append(flag, '-')
		}
		flag = append(flag, field[i])
	}
	return strings.ToLower(strings.TrimSuffix(string(flag), "-Percent"))
}

// at returns the place from which the kubelet takes a field.
func (k *kubeletWarner) at(field string) string {
	if k.args.has(flagOf(field)) {
		return k.path + ".extraArgs: --" + flagOf(field)
	}
	return k.path + ".config." + field
}

// takeFlags lays the flags over the fields that the rules read.
func (k *kubeletWarner) takeFlags() {
	for _, field := range sortedKeys(k.stated) {
		// Feature gates are the one thing that a kubelet merges.
		k.warn(field != "featureGates" && k.args.has(flagOf(field)),
			"%s.config.%s: has no effect, since the flag --%s overrides it; keep one", k.path, field, flagOf(field))
	}
	for field, into := range map[string]*int32{"maxPods": &k.MaxPods, "readOnlyPort": &k.ReadOnlyPort} {
		*into = int32(max(math.MinInt32, min(k.args.number(flagOf(field), int64(*into)), math.MaxInt32)))
	}
	for field, into := range map[string]*string{
		"cpuManagerPolicy": &k.CPUManagerPolicy, "reservedSystemCPUs": &k.ReservedSystemCPUs, "systemReservedCgroup": &k.SystemReservedCgroup,
		"kubeReservedCgroup": &k.KubeReservedCgroup, "containerLogMaxSize": &k.ContainerLogMaxSize,
	} {
		*into = cmp.Or(k.args.value(flagOf(field)), *into)
	}
	for field, into := range map[string]*[]string{"clusterDNS": &k.ClusterDNS, "enforceNodeAllocatable": &k.EnforceNodeAllocatable} {
		if k.args.has(flagOf(field)) {
			*into = slices.Collect(k.args.items(flagOf(field)))
		}
	}
	for field, into := range map[string]*map[string]string{
		"systemReserved": &k.SystemReserved, "kubeReserved": &k.KubeReserved, "evictionHard": &k.EvictionHard, "evictionSoft": &k.EvictionSoft,
		"evictionSoftGracePeriod": &k.EvictionSoftGracePeriod,
	} {
		if k.args.has(flagOf(field)) {
			*into = map[string]string{}
			for item := range k.args.items(flagOf(field)) {
				key, value, _ := strings.Cut(strings.Replace(item, "<", "=", 1), "=")
				(*into)[key] = value
			}
		}
	}
	if k.args.has("fail-swap-on") {
		k.FailSwapOn = new(k.args.is("fail-swap-on", true))
	}
	k.warnOfCommonFlags(k.path+".extraArgs", k.args)
	k.warn(k.Minor() >= 35 && k.args.has("pod-infra-container-image"),
		"%s.extraArgs: from 1.35, a kubelet does not start with --pod-infra-container-image; remove it, and set the runtime's sandbox image",
		k.path)
	for name, value := range k.args.all() {
		k.warn(strings.Contains(value, extraDir),
			"%s.extraArgs: --%s names a file under %s, but extraFiles are for control plane pods only; put the file on the hosts, elsewhere",
			k.path, name, extraDir)
	}
}

func (k *kubeletWarner) warnOfPodCount() {
	const defaultMaxPods, controlPlanePods = 110, 4
	k.warn(k.MaxPods < 0, "%s: a kubelet does not start with a negative number; remove it", k.at("maxPods"))
	ours := len(k.systemDaemonSets())
	if k.path == "kubelet" || k.path == "nodePools."+ControllerPool+".kubelet" {
		ours += controlPlanePods
	}
	k.warn(k.MaxPods > 0 && int(k.MaxPods) <= ours,
		"%s: counts Eyewall's own pods too, of which a host runs up to %d, so no other would fit; raise it", k.at("maxPods"), ours)
	if !k.runsNetwork() {
		return
	}
	for _, prefix := range k.Network.PodCIDR {
		// The first address, the gateway's and the last are not for pods.
		bits := k.Network.NodeBits(prefix)
		room := 1<<min(prefix.Addr().BitLen()-bits, 30) - 3
		k.warn(int(k.MaxPods) > room,
			"%s: is more than the %d addresses of a node's /%d, so further pods would be scheduled and never start; "+
				"lower it, or create the cluster with a smaller network.nodeMaskSize", k.at("maxPods"), room, bits)
		k.warn(k.MaxPods == 0 && defaultMaxPods > room,
			"network.nodeMaskSize: a /%d has %d addresses for pods, and a kubelet takes %d pods by default, so some would never start; "+
				"set kubelet.config.maxPods to %[2]d or less", bits, room, defaultMaxPods)
	}
}

// entry returns the place of a map's key. One that is not known may be a part of a flag's value, and is left out.
func (k *kubeletWarner) entry(field, key string, known []string) string {
	switch {
	case !k.args.has(flagOf(field)):
		return document.Child(k.at(field), key)
	case slices.Contains(known, key):
		return k.at(field) + ": " + key
	}
	return k.at(field)
}

func (k *kubeletWarner) warnOfReserved(field string, reserved map[string]string) {
	known := []string{"cpu", "memory", "ephemeral-storage", "pid"}
	for _, name := range sortedKeys(reserved) {
		at := k.entry(field, name, known)
		switch amount, err := parseQuantity(reserved[name]); {
		case !slices.Contains(known, name):
			k.warn(true, "%s: a kubelet does not start with a resource that it cannot reserve; %s", at, suggest(name, known))
		case err != nil || amount.Sign() < 0:
			k.warn(true, "%s: is not an amount to Kubernetes, so the kubelet does not start; write one such as 1Gi or 1G, or 500m for cpu", at)
		case name == "cpu":
			k.warn(amount.CmpInt64(implausibleCores) >= 0, "%s: counts whole cores, so none may be left for pods; for thousandths add an m", at)
		case name != "pid":
			k.warn(isMiswrittenSize(amount), "%s: is less than 1Mi, since a bare number counts bytes and m thousandths; write one such as 512Mi", at)
		}
	}
}

func isMiswrittenSize(amount resource.Quantity) bool {
	return amount.Sign() > 0 && amount.CmpInt64(1e6) < 0
}

// parseThreshold reads a percentage or a quantity.
func parseThreshold(text string) (value float64, percent, ok bool) {
	if number, percent := strings.CutSuffix(text, "%"); percent {
		value, err := strconv.ParseFloat(number, 64)
		return value, true, err == nil && value >= 0 && value <= 100
	}
	amount, err := parseQuantity(text)
	return amount.AsApproximateFloat64(), false, err == nil && amount.Sign() >= 0
}

func (k *kubeletWarner) warnOfEviction() {
	signals := []string{
		"memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree",
		"containerfs.available", "containerfs.inodesFree", "pid.available", "allocatableMemory.available",
	}
	check := func(field string, thresholds map[string]string) (active bool) {
		before := len(k.warnings)
		for _, signal := range sortedKeys(thresholds) {
			at := k.entry(field, signal, signals)
			switch value, percent, ok := parseThreshold(thresholds[signal]); {
			case !slices.Contains(signals, signal):
				k.warn(true, "%s: a kubelet does not start with a signal that it does not know; %s", at, suggest(signal, signals))
			case !ok:
				k.warn(true, "%s: is not a threshold, so the kubelet does not start; write one such as 500Mi or 10%%", at)
			case percent && value > 50 && value < 100:
				k.warn(true, "%s: is how much must stay free, so pods would be evicted from a host that is half empty; write one such as 10%%", at)
			default:
				// 0% and 100% both turn a signal off.
				active = active || value > 0 && (!percent || value < 100)
			}
		}
		return active && len(k.warnings) == before
	}
	check("evictionSoft", k.EvictionSoft)
	if check("evictionHard", k.EvictionHard) && !ptr.Deref(k.MergeDefaultEvictionSettings, false) {
		for _, signal := range signals[:2] {
			k.warn(k.EvictionHard[signal] == "",
				"%s: replaces all of the kubelet's thresholds, so no pod is evicted when %s runs out; "+
					"add it, or set mergeDefaultEvictionSettings: true",
				k.at("evictionHard"), signal)
		}
	}
	for _, signal := range signals {
		soft, softIsPercent, hasSoft := parseThreshold(k.EvictionSoft[signal])
		hard, hardIsPercent, hasHard := parseThreshold(k.EvictionHard[signal])
		if !hasSoft || soft == 0 || softIsPercent && soft == 100 {
			continue
		}
		_, err := time.ParseDuration(k.EvictionSoftGracePeriod[signal])
		k.warn(err != nil, "%s: a kubelet does not start unless evictionSoftGracePeriod has a duration for it; add one such as 1m30s",
			k.entry("evictionSoft", signal, signals))
		k.warn(hasHard && softIsPercent == hardIsPercent && soft <= hard && (!hardIsPercent || hard < 100),
			"%s: is never reached before evictionHard, so pods get no grace; make it the larger", k.entry("evictionSoft", signal, signals))
	}
}

// warnOfPairs covers the settings that need another, or exclude it.
func (k *kubeletWarner) warnOfPairs() {
	const stops = "%s: a kubelet does not start "
	reserves := func(reserved map[string]string) bool {
		amount, err := parseQuantity(reserved["cpu"])
		return err == nil && amount.Sign() > 0
	}
	k.warn(k.CPUManagerPolicy == "static" && k.ReservedSystemCPUs == "" && !reserves(k.SystemReserved) && !reserves(k.KubeReserved),
		stops+"with the static policy unless some CPU is reserved; set reservedSystemCPUs, or cpu in systemReserved", k.at("cpuManagerPolicy"))
	k.warn(k.MemoryManagerPolicy == "Static" && len(k.ReservedMemory) == 0 && !k.args.has("reserved-memory"),
		stops+"with the Static policy unless reservedMemory is set; set it", k.at("memoryManagerPolicy"))
	k.warn(k.ReservedSystemCPUs != "" && k.SystemReservedCgroup+k.KubeReservedCgroup != "",
		stops+"with this beside systemReservedCgroup or kubeReservedCgroup; keep one", k.at("reservedSystemCPUs"))
	for _, pair := range [][3]string{
		{"system-reserved", "systemReservedCgroup", k.SystemReservedCgroup}, {"kube-reserved", "kubeReservedCgroup", k.KubeReservedCgroup},
	} {
		k.warn(slices.Contains(k.EnforceNodeAllocatable, pair[0]) && pair[2] == "",
			stops+"with %s unless %s is set; set it", k.at("enforceNodeAllocatable"), pair[0], pair[1])
	}
	k.warn(!ptr.Deref(k.CgroupsPerQOS, true) && !k.args.has("enforce-node-allocatable") &&
		(k.EnforceNodeAllocatable == nil || len(k.EnforceNodeAllocatable) > 0),
		stops+"without it unless enforceNodeAllocatable is []; set that too", k.at("cgroupsPerQOS"))
	low := k.args.number("image-gc-low-threshold", int64(ptr.Deref(k.ImageGCLowThresholdPercent, 80)))
	high := k.args.number("image-gc-high-threshold", int64(ptr.Deref(k.ImageGCHighThresholdPercent, 85)))
	k.warn(low >= high || high > 100,
		stops+"unless this (85 by default, and at most 100) is above imageGCLowThresholdPercent (80); set both",
		k.at("imageGCHighThresholdPercent"))
	k.warn(ptr.Deref(k.SerializeImagePulls, false) && ptr.Deref(k.MaxParallelImagePulls, 1) > 1,
		stops+"with more than 1 beside serializeImagePulls; keep one", k.at("maxParallelImagePulls"))
	total, critical := k.ShutdownGracePeriod.Duration, k.ShutdownGracePeriodCriticalPods.Duration
	k.warn(k.stated["shutdownGracePeriod"] != nil && critical > total,
		stops+"if this is longer than shutdownGracePeriod, which includes it; shorten it", k.at("shutdownGracePeriodCriticalPods"))
	k.warn(len(k.ShutdownGracePeriodByPodPriority) > 0 && total+critical > 0,
		stops+"with this beside shutdownGracePeriod; keep one", k.at("shutdownGracePeriodByPodPriority"))
	k.warn(k.MemorySwap.SwapBehavior == "LimitedSwap" && ptr.Deref(k.FailSwapOn, true),
		stops+"on a host with swap unless failSwapOn is false; set that too", k.at("memorySwap"))
	_, err := parseQuantity(cmp.Or(k.ContainerLogMaxSize, "10Mi"))
	k.warn(err != nil, stops+"unless this is an amount to Kubernetes; write one such as 50Mi", k.at("containerLogMaxSize"))
	k.warn(ptr.Deref(k.ContainerLogMaxFiles, 5) < 2, stops+"with fewer than 2; raise it", k.at("containerLogMaxFiles"))
	// A kubelet renews its Lease four times in each duration.
	grace := commandLine(k.ControllerManager.ExtraArgs).duration("node-monitor-grace-period", 50*time.Second)
	k.warn(time.Duration(cmp.Or(k.NodeLeaseDurationSeconds, 40))*time.Second/4 >= grace,
		"%s: kubelets report every quarter of it (40 by default), which is too late for the controller manager's --node-monitor-grace-period "+
			"(50s), so healthy Nodes would turn NotReady; shorten it, or lengthen that", k.at("nodeLeaseDurationSeconds"))
}

func (k *kubeletWarner) warnOfDNS() {
	if !k.Components.CoreDNS.Enable {
		return
	}
	// A cache on each node usually has a link-local address, and asks CoreDNS.
	reachesOurs := slices.ContainsFunc(k.ClusterDNS, func(text string) bool {
		addr, err := netip.ParseAddr(text)
		return err == nil && (slices.Contains(k.Network.DNSIPs(), addr) || addr.IsLinkLocalUnicast())
	})
	k.warn(k.ClusterDNS != nil && !reachesOurs,
		"%s: lacks %v, where Eyewall installs CoreDNS, so pods will not ask it; remove the setting, or disable components.coredns",
		k.at("clusterDNS"), k.Network.DNSIPs())
	settings := k.Components.CoreDNSSettings
	k.warn(strings.HasSuffix(cmp.Or(k.args.value("resolv-conf"), ptr.Deref(k.ResolverConfig, "")), "/stub-resolv.conf") &&
		len(settings.Forward) == 0 && !strings.Contains(settings.ExtraConfig, "forward"),
		"%s: names a resolver on loopback, where CoreDNS would ask itself and exit; remove it, and nodelet picks the right file",
		k.at("resolvConf"))
}

func (k *kubeletWarner) warnOfExposure() {
	k.warn(k.ReadOnlyPort != 0,
		"%s: shows every pod and its variables to anyone who reaches the host; remove it, and scrape port 10250", k.at("readOnlyPort"))
	k.warn(isOldTLS(k.TLSMinVersion), "%s.config.tlsMinVersion: admits TLS below 1.2, which is broken; use VersionTLS12", k.path)
	k.warn(k.FeatureGates["AllAlpha"],
		"%s.config.featureGates: turns on every alpha feature, some of which lose data or bar upgrades; name those that you need", k.path)
}
