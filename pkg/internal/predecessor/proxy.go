package predecessor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubeproxyv1 "k8s.io/kube-proxy/config/v1alpha1"
	"sigs.k8s.io/yaml"
)

// Proxy is how a kube-proxy is configured, by a file or by flags.
type Proxy struct {
	Mode string
	// fields has the JSON of each field of KubeProxyConfiguration that is set, by its path.
	fields map[string]string
	// unread names what is configured and not among the fields.
	unread []string
}

// A flag stands for a field, and spell turns its value into that field's JSON.
type flag struct {
	path  string
	spell func(string) string
}

func quoted(value string) string { return string(encode(value)) }
func bare(value string) string   { return cmp.Or(value, "true") }
func listed(value string) string { return string(encode(strings.Split(value, ","))) }

func encode(value any) []byte {
	data, _ := json.Marshal(value) // Every caller's value is plain data.
	return data
}

var flags = map[string]flag{
	"proxy-mode": {"mode", quoted}, "cluster-cidr": {"clusterCIDR", quoted}, "bind-address": {"bindAddress", quoted},
	"metrics-bind-address": {"metricsBindAddress", quoted}, "healthz-bind-address": {"healthzBindAddress", quoted},
	"nodeport-addresses": {"nodePortAddresses", listed}, "detect-local-mode": {"detectLocalMode", quoted},
	"masquerade-all": {"iptables.masqueradeAll", bare}, "ipvs-scheduler": {"ipvs.scheduler", quoted},
	"ipvs-strict-arp": {"ipvs.strictARP", bare}, "ipvs-exclude-cidrs": {"ipvs.excludeCIDRs", listed},
	"conntrack-max-per-core": {"conntrack.maxPerCore", bare}, "conntrack-min": {"conntrack.min", bare},
	"oom-score-adj": {"oomScoreAdj", bare}, "v": {"logging.verbosity", bare},
}

// ReadProxy takes the pod of a kube-proxy, and the file that its --config names.
func ReadProxy(pod *corev1.PodSpec, file string) Proxy {
	p, given := Proxy{fields: map[string]string{}}, flagsOf(pod)
	_, hasFile := given["config"]
	if hasFile {
		p.readFile(file)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch f, known := flags[name]; {
		case name == "config", name == "hostname-override", name == "kubeconfig":
		case known && hasFile && name != "v":
			// kube-proxy ignores it.
		case known && json.Valid([]byte(f.spell(given[name]))):
			p.fields[f.path] = f.spell(given[name])
		default:
			p.unread = append(p.unread, fmt.Sprintf("the flag --%.80s goes; set its field in components.kubeProxy.config", name))
		}
	}
	p.Mode = cmp.Or(strings.Trim(p.fields["mode"], `"`), "iptables")
	for _, path := range []string{"apiVersion", "kind", "mode", "hostnameOverride", "clientConnection.kubeconfig"} {
		delete(p.fields, path)
	}
	p.settleAddresses()
	return p
}

// settleAddresses gives each address one spelling. That of the metrics is always stated, since Eyewall's default is another.
func (p *Proxy) settleAddresses() {
	if p.fields["bindAddress"] == `"0.0.0.0"` {
		delete(p.fields, "bindAddress")
	}
	if address := p.fields["healthzBindAddress"]; address == `"0.0.0.0"` || address == `"0.0.0.0:10256"` {
		delete(p.fields, "healthzBindAddress")
	}
	metrics := cmp.Or(strings.Trim(p.fields["metricsBindAddress"], `"`), "127.0.0.1")
	if !strings.Contains(metrics, ":") {
		metrics += ":10249"
	}
	p.fields["metricsBindAddress"] = quoted(metrics)
}

func flagsOf(pod *corev1.PodSpec) map[string]string {
	container, given, last := mainContainer(pod), map[string]string{}, ""
	for _, arg := range slices.Concat(container.Command, container.Args) {
		if !strings.HasPrefix(arg, "-") {
			if last != "" {
				given[last], last = arg, ""
			}
			continue
		}
		name, value, whole := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if given[name], last = value, name; whole {
			last = ""
		}
	}
	return given
}

func (p *Proxy) readFile(file string) {
	var settings kubeproxyv1.KubeProxyConfiguration
	if yaml.UnmarshalStrict([]byte(file), &settings) != nil || file == "" {
		p.unread = append(p.unread, "Eyewall cannot read all of its configuration file, and the rest goes")
		_ = yaml.Unmarshal([]byte(file), &settings) // What is readable counts.
	}
	unset := map[string]string{}
	flatten("", encode(kubeproxyv1.KubeProxyConfiguration{}), unset)
	flatten("", encode(settings), p.fields)
	maps.DeleteFunc(p.fields, func(path, value string) bool { return value == unset[path] || value == "[]" })
}

func flatten(path string, value json.RawMessage, into map[string]string) {
	var children map[string]json.RawMessage
	if json.Unmarshal(value, &children) != nil || children == nil {
		into[path] = string(value)
	}
	for name, child := range children {
		flatten(strings.TrimPrefix(path+"."+name, "."), child, into)
	}
}

func nest(fields map[string]string) json.RawMessage {
	object, sections := map[string]json.RawMessage{}, map[string]map[string]string{}
	for path, value := range fields {
		name, rest, deeper := strings.Cut(path, ".")
		switch {
		case !deeper:
			object[name] = json.RawMessage(value)
		case sections[name] == nil:
			sections[name] = map[string]string{rest: value}
		default:
			sections[name][rest] = value
		}
	}
	for name, section := range sections {
		object[name] = nest(section)
	}
	return encode(object)
}

// overlay returns components.kubeProxy.config.
func (p *Proxy) overlay() json.RawMessage {
	fields := maps.Clone(p.fields)
	delete(fields, "clusterCIDR")
	delete(fields, "healthzBindAddress")
	if fields["metricsBindAddress"] == `"0.0.0.0:10249"` {
		delete(fields, "metricsBindAddress")
	}
	return nest(fields)
}

// Changes names the settings that are otherwise in next.
func (p *Proxy) Changes(next Proxy) []string {
	lines, all := slices.Clone(p.unread), maps.Clone(p.fields)
	maps.Copy(all, next.fields)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if was, now := p.fields[path], next.fields[path]; was != now {
			lines = append(lines, fmt.Sprintf("%s goes from %s to %s", path, cmp.Or(was, "the default"), cmp.Or(now, "the default")))
		}
	}
	return lines
}
