package takeover

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

// kubeletDefaults is what /configz shows of a kubelet with an empty config file. A field that is missing here is carried over.
const kubeletDefaults = `{
"enableServer":true, "podLogsDir":"/var/log/pods", "syncFrequency":"1m0s", "fileCheckFrequency":"20s", "httpCheckFrequency":"20s",
"address":"0.0.0.0", "port":10250, "authentication":{"webhook":{"enabled":true,"cacheTTL":"2m0s"},"anonymous":{"enabled":false}},
"authorization":{"mode":"Webhook","webhook":{"cacheAuthorizedTTL":"5m0s","cacheUnauthorizedTTL":"30s"}},
"registryPullQPS":5, "registryBurst":10, "eventRecordQPS":50, "eventBurst":100, "enableDebuggingHandlers":true, "healthzPort":10248,
"healthzBindAddress":"127.0.0.1", "oomScoreAdj":-999, "streamingConnectionIdleTimeout":"4h0m0s", "nodeStatusUpdateFrequency":"10s",
"nodeStatusReportFrequency":"5m0s", "nodeLeaseDurationSeconds":40, "imageMinimumGCAge":"2m0s", "imageMaximumGCAge":"0s",
"imageGCHighThresholdPercent":85, "imageGCLowThresholdPercent":80, "volumeStatsAggPeriod":"1m0s", "cgroupsPerQOS":true,
"cpuManagerPolicy":"none", "cpuManagerReconcilePeriod":"10s", "memoryManagerPolicy":"None", "topologyManagerPolicy":"none",
"topologyManagerScope":"container", "runtimeRequestTimeout":"2m0s", "hairpinMode":"promiscuous-bridge", "maxPods":110, "podPidsLimit":-1,
"resolvConf":"/etc/resolv.conf", "cpuCFSQuota":true, "cpuCFSQuotaPeriod":"100ms", "nodeStatusMaxImages":50, "maxOpenFiles":1000000,
"contentType":"application/vnd.kubernetes.protobuf", "kubeAPIQPS":50, "kubeAPIBurst":100, "serializeImagePulls":true,
"evictionHard":{"imagefs.available":"15%","imagefs.inodesFree":"5%","memory.available":"100Mi","nodefs.available":"10%",
"nodefs.inodesFree":"5%"}, "evictionPressureTransitionPeriod":"5m0s", "mergeDefaultEvictionSettings":false,
"enableControllerAttachDetach":true, "makeIPTablesUtilChains":true, "iptablesMasqueradeBit":14, "iptablesDropBit":15, "failSwapOn":true,
"memorySwap":{}, "containerLogMaxSize":"10Mi", "containerLogMaxFiles":5, "containerLogMaxWorkers":1, "containerLogMonitorInterval":"10s",
"configMapAndSecretChangeDetectionStrategy":"Watch", "enforceNodeAllocatable":["pods"],
"volumePluginDir":"/usr/libexec/kubernetes/kubelet-plugins/volume/exec/",
"logging":{"format":"text","flushFrequency":"5s","verbosity":0,"options":{"text":{"infoBufferSize":"0"},"json":{"infoBufferSize":"0"}}},
"enableSystemLogHandler":true, "enableSystemLogQuery":false, "shutdownGracePeriod":"0s", "shutdownGracePeriodCriticalPods":"0s",
"crashLoopBackOff":{}, "enableProfilingHandler":true, "enableDebugFlagsHandler":true, "seccompDefault":false,
"registerNode":true, "localStorageCapacityIsolation":true}`

// defaultsOfMinor are those that differ between the supported minors.
func defaultsOfMinor(minor int) fields {
	later := fields{"failCgroupV1": "false"}
	if minor >= 35 {
		later = fields{
			"failCgroupV1": "true", "crashLoopBackOff": `{"maxContainerRestartPeriod":"5m0s"}`,
			"imagePullCredentialsVerificationPolicy": `"NeverVerifyPreloadedImages"`, "memoryReservationPolicy": `"None"`,
		}
	}
	if minor <= 36 {
		later["memoryThrottlingFactor"] = "0.9"
	}
	return later
}

// fields holds a kubelet's settings, each as compact JSON with sorted keys. One inside a group has a path such as logging.format.
// The upstream struct would lose explicit zeros, and fields that it does not know.
type fields map[string]string

func fieldsOf(object []byte) fields {
	found := fields{}
	found.add("", object)
	return found
}

func (f fields) add(prefix string, object []byte) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members) // What is no object has no fields, and its kubelet is refused for lack of a domain.
	for name, value := range members {
		if isObject := bytes.HasPrefix(value, []byte("{")); isObject && (prefix != "" || among("authentication authorization logging", name)) {
			f.add(prefix+name+".", value)
			continue
		}
		var decoded any
		decoder := json.NewDecoder(bytes.NewReader(value))
		if decoder.UseNumber(); decoder.Decode(&decoded) == nil && decoded != nil {
			f[prefix+name] = string(toJSON(decoded))
		}
	}
}

// object is the inverse of fieldsOf.
func (f fields) object() json.RawMessage {
	members, groups := map[string]json.RawMessage{}, map[string]fields{}
	for path, value := range f {
		group, rest, nested := strings.Cut(path, ".")
		if !nested {
			members[path] = json.RawMessage(value)
			continue
		}
		if groups[group] == nil {
			groups[group] = fields{}
		}
		groups[group][rest] = value
	}
	for name, group := range groups {
		members[name] = group.object()
	}
	return toJSON(members)
}

func (f fields) text(name string) string {
	var text string
	_ = json.Unmarshal([]byte(f[name]), &text) // What is absent is empty.
	return text
}

// toJSON is for values that came from JSON or YAML, which always encode.
func toJSON(value any) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

// domain is this host's kubelet's, which takeKubelet holds the others to.
func (t *translator) domain() string {
	return cmp.Or(strings.ToLower(strings.TrimSuffix(fieldsOf(t.self.KubeletConfig).text("clusterDomain"), ".")), t.c.Network.Domain)
}

// ourKubelet returns the settings in force in a kubelet of Eyewall's for which the file says nothing.
func (t *translator) ourKubelet() fields {
	ours := fieldsOf([]byte(kubeletDefaults))
	maps.Copy(ours, defaultsOfMinor(t.c.Minor()))
	spec, err := render.Pool(t.target(), config.DefaultPool)
	if err != nil {
		t.obstaclef("the cluster's kubelets cannot be rendered: %v", err)
	}
	ours.add("", spec.GetKubelet().GetConfig())
	delete(ours, "apiVersion")
	delete(ours, "kind")
	return ours
}

// verdict is what becomes of a kubelet's setting that a cluster file cannot have, on a host where it is not as Eyewall sets it.
type verdict struct {
	names, text string
	refused     bool
}

func kubeletFieldVerdicts() []verdict {
	return []verdict{
		{names: "tlsCertFile tlsPrivateKeyFile serverTLSBootstrap", text: "Eyewall issues the serving certificate from the cluster's CA, " +
			"for the host's addresses and not its name, and apiservers verify it"},
		{names: "authentication.x509.clientCAFile", text: "the CA is in a file of Eyewall's"},
		{names: "rotateCertificates", text: "the kubelet renews its client certificate"},
		{names: "authentication.anonymous.enabled authentication.webhook.enabled authorization.mode",
			text: "the kubelet admits only callers that the apiserver authorises"},
		{names: "address", text: "the kubelet listens on all addresses"},
		{names: "healthzPort healthzBindAddress", text: "the kubelet serves /healthz at 127.0.0.1:10248"},
		{names: "registerWithTaints registerNode providerID podCIDR",
			text: "the Node keeps what it has, and new ones get their pool's taints"},
		{names: "staticPodURL staticPodURLHeader", refused: true,
			text: "Eyewall's kubelets fetch no pods from a URL; put them in /etc/kubernetes/manifests first"},
		{names: "staticPodPath", refused: true, text: "Eyewall's is /etc/kubernetes/manifests; move the static pods there first"},
		{names: "port enableServer", refused: true, text: "Eyewall's kubelets serve on port 10250; move them there first"},
		{names: "clusterDomain", refused: true, text: "it is not that of this host, and a cluster has one; give all kubelets the same first"},
	}
}

// The kubelet's flags that Eyewall owns. The first kind sets a field, which /configz shows and which has a verdict of its own.
const (
	kubeletFieldFlags = "address port healthz-port healthz-bind-address enable-server tls-cert-file tls-private-key-file client-ca-file " +
		"rotate-certificates rotate-server-certificates anonymous-auth authorization-mode authentication-token-webhook pod-manifest-path " +
		"manifest-url manifest-url-header register-with-taints register-node cluster-domain pod-cidr provider-id"
	kubeletOwnFlags = "config config-dir kubeconfig bootstrap-kubeconfig hostname-override node-ip node-labels cloud-provider " +
		"root-dir cert-dir"
)

// kubelet is what a cluster file must say of one host's.
type kubelet struct {
	config fields
	args   flags
}

// remark is a line of the plan that may hold for several hosts.
type remark struct {
	text    string
	refused bool
}

// takeKubelet returns what sets a host's kubelet apart from ours.
func (t *translator) takeKubelet(h *Host, ours fields) (kubelet, []remark) {
	k, running := kubelet{config: fields{}}, fieldsOf(h.KubeletConfig)
	delete(running, "apiVersion")
	delete(running, "kind")
	if domain := running.text("clusterDomain"); domain != "" {
		running["clusterDomain"] = string(toJSON(strings.ToLower(strings.TrimSuffix(domain, "."))))
	}
	// A kubelet with no static pods loses nothing by a folder for them.
	if folder := strings.TrimSuffix(running.text("staticPodPath"), "/"); folder == "" || folder == ours.text("staticPodPath") {
		running["staticPodPath"] = ours["staticPodPath"]
	}
	for _, name := range differing(running, ours) {
		k.config[name] = cmp.Or(running[name], emptyOf(ours[name]))
	}
	var remarks []remark
	for _, v := range kubeletFieldVerdicts() {
		differing := slices.DeleteFunc(strings.Fields(v.names), func(name string) bool { _, differs := k.config[name]; return !differs })
		if len(differing) > 0 {
			remarks = append(remarks, remark{strings.Join(differing, ", ") + ": " + v.text, v.refused})
		}
		maps.DeleteFunc(k.config, func(name, _ string) bool { return among(v.names, name) })
	}
	maps.DeleteFunc(k.config, func(_, value string) bool { return value == "" })
	if period := "shutdownGracePeriod"; k.config[period] == `"0s"` {
		delete(k.config, period+"CriticalPods") // With no period at all, none is added for these.
	} else if k.config[period] != "" || k.config[period+"CriticalPods"] != "" {
		// Eyewall derives each of the two from the other.
		k.config[period], k.config[period+"CriticalPods"] = running[period], running[period+"CriticalPods"]
	}
	return k, append(remarks, t.takeKubeletArgs(h, &k)...)
}

// emptyOf returns the value that /configz leaves out, in a field that has another by default. It is "" where the field may
// as well be one that this version lacks.
func emptyOf(value string) string {
	switch {
	case strings.HasPrefix(value, "["):
		return "[]"
	case strings.HasPrefix(value, "{") && value != "{}":
		return "{}"
	}
	return ""
}

func (t *translator) takeKubeletArgs(h *Host, k *kubelet) (remarks []remark) {
	if h.KubeletArgs == nil {
		return []remark{{text: "flags that set no field are not read, since /debug/pprof/cmdline is off; " +
			"`ctl adopt --plan` lists those that would go"}}
	}
	args := parseFlags(h.KubeletArgs)
	for _, dir := range []flag{{"root-dir", "/var/lib/kubelet"}, {"cert-dir", "/var/lib/kubelet/pki"}} {
		if given := args.value(dir.name); given != "" && strings.TrimSuffix(given, "/") != dir.value {
			remarks = append(remarks, remark{"--" + dir.name + " is " + given + ", and Eyewall's is " + dir.value +
				"; drain the host, mount that disk there, and remove the flag first", true})
		}
	}
	if provider := args.value("cloud-provider"); provider != t.c.CloudProvider {
		remarks = append(remarks, remark{text: "--cloud-provider follows cloudProvider, as on every host"})
	}
	if args.has("config-dir") {
		remarks = append(remarks, remark{text: "--config-dir goes, and the settings of its files are in the cluster file"})
	}
	if args.has("pod-infra-container-image") {
		remarks = append(remarks, remark{text: "--pod-infra-container-image goes, as it does in Kubernetes 1.35; the runtime chooses that image"})
	}
	k.args = args.without(strings.Fields(kubeletFieldFlags + " " + kubeletOwnFlags + " pod-infra-container-image")...)
	// A flag overrules its field, so the file has the setting once. Lists and maps stay, since gates add up.
	maps.DeleteFunc(k.config, func(name, value string) bool {
		return !strings.ContainsAny(value[:1], "[{") && slices.ContainsFunc(k.args, func(arg flag) bool {
			return strings.EqualFold(strings.ReplaceAll(arg.name, "-", ""), name) || arg.name == "v" && name == "logging.verbosity"
		})
	})
	return remarks
}
