// Package tfvars turns the variables of poseidon/terraform-render-bootstrap, Typhoon's bootstrap
// module, into a cluster file that describes the same cluster.
package tfvars

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

const header = "# Imported from the variables of terraform-render-bootstrap, with that module's defaults.\n"

// Import converts a .tfvars or .tfvars.json file into a cluster file that loads. kubernetesVersion
// counts when no image in the file names one. The notes say what has no counterpart, and never
// quote the value of such a variable. The error is a config.Errors that points into the given file.
func Import(filename string, data []byte, kubernetesVersion string) (file []byte, notes []string, err error) {
	im := &importer{filename: filename, out: document.Mapping(), used: map[string]bool{}, origins: map[string]string{}}
	if im.variables = im.parse(data); im.variables != nil {
		im.convert(kubernetesVersion)
		file = append([]byte(header), document.Write(im.out)...)
		im.check(file)
	}
	if len(im.errs) > 0 {
		slices.SortStableFunc(im.errs, func(a, b config.Error) int { return cmp.Compare(a.Line, b.Line) })
		return nil, nil, im.errs
	}
	return file, im.notes, nil
}

type importer struct {
	filename       string
	variables, out *yaml.Node
	// used holds the variables that were read.
	used map[string]bool
	// origins leads from a field of the cluster file to the variable that it came from.
	origins map[string]string
	notes   []string
	errs    config.Errors
}

func (im *importer) errorf(line int, variable, format string, args ...any) {
	im.errs = append(im.errs, config.Error{File: im.filename, Line: line, Field: variable, Message: fmt.Sprintf(format, args...)})
}

func (im *importer) notef(format string, args ...any) {
	im.notes = append(im.notes, fmt.Sprintf(format, args...))
}

// convert writes fields in the order that a cluster file has them. Those that can never change are
// always stated.
func (im *importer) convert(kubernetesVersion string) {
	im.put("apiVersion", "", document.String(config.APIVersion))
	im.put("kind", "", document.String(config.Kind))
	im.copyText("name", "cluster_name", "")
	version := im.version(kubernetesVersion)

	im.copyList("apiServer.hosts", "api_servers")
	if port := im.text("external_apiserver_port"); port != "" {
		n := document.String(port)
		if number, err := strconv.Atoi(port); err == nil {
			n.Tag, n.Value = document.IntTag, strconv.Itoa(number)
		}
		im.put("apiServer.externalPort", "external_apiserver_port", n)
	}
	aggregation, stated := im.flag("enable_aggregation")
	im.put("apiServer.aggregation", "enable_aggregation", boolean(aggregation || !stated))
	im.copyText("apiServer.serviceAccountIssuer", "service_account_issuer", "")

	provider := config.Provider(cmp.Or(strings.ToLower(im.text("networking")), string(config.Cilium)))
	if provider == "calico" || provider == "kube-router" {
		im.notef("networking: %s is not built in, so the provider is none; add its manifests as an addon with systemTolerations: true", provider)
		provider = config.NoNetwork
	}
	im.put("network.provider", "networking", document.String(string(provider)))
	im.copyText("network.podCIDR", "pod_cidr", "10.20.0.0/14")
	im.copyText("network.serviceCIDR", "service_cidr", "10.3.0.0/24")
	im.copyText("network.domain", "cluster_domain_suffix", "cluster.local")

	im.components(provider)
	im.copyList("daemonSetTolerations", "daemonset_tolerations")
	im.copyText("cloudProvider", "cloud_provider", "")
	im.images(version)

	if servers := im.list("etcd_servers"); len(servers) > 0 {
		im.notef("etcd_servers: has no counterpart; etcd runs on every controller and needs no DNS names, so enrol %d controller(s)",
			len(servers))
	}
	for name := range document.Pairs(im.variables) {
		if !im.used[name.Value] {
			im.notef("%s: has no counterpart in a cluster file", document.Child("", name.Value))
		}
	}
}

// components carries over the switches. In the module, components.enable = false overrides the others.
func (im *importer) components(provider config.Provider) {
	known := []string{"enable", "coredns", "kube_proxy", "flannel", "cilium"}
	for key, value := range document.Pairs(im.lookup("components", yaml.MappingNode)) {
		path := document.Child("components", key.Value)
		if !slices.Contains(known, key.Value) {
			im.notef("%s: has no counterpart in a cluster file", path)
			continue
		}
		for setting := range document.Pairs(value) {
			if setting.Value != "enable" {
				im.notef("%s: has no counterpart in a cluster file", document.Child(path, setting.Value))
			}
		}
	}
	all, allStated := im.flag("components.enable")
	enabled := func(name string) bool {
		if im.lookup("components."+name, yaml.MappingNode) == nil {
			return all || !allStated
		}
		on, stated := im.flag("components." + name + ".enable")
		return (on || !stated) && (all || !allStated)
	}
	if !enabled("coredns") {
		im.put("components.coredns.enable", "components", boolean(false))
	}
	// Cilium replaces kube-proxy, whoever installs Cilium, unless the file asks for both.
	asked, _ := document.Bool(document.Scalar(im.variables, "components", "kube_proxy", "enable"))
	if on := enabled("kube_proxy"); !on || provider == config.Cilium {
		im.put("components.kubeProxy.enable", "components", boolean(on && asked))
	}
	if (provider == config.Flannel || provider == config.Cilium) && !enabled(string(provider)) {
		im.put("components.cni.enable", "components", boolean(false))
	}
}

// check loads the result, and reports its mistakes at the variables that they came from.
func (im *importer) check(file []byte) {
	_, err := config.Load(file, config.Options{})
	errs, _ := errors.AsType[config.Errors](err)
	reported := slices.Clone(im.errs)
	for _, e := range errs {
		field, _, _ := strings.Cut(e.Field, "[")
		variable := cmp.Or(im.origins[field], e.Field)
		if slices.ContainsFunc(reported, func(earlier config.Error) bool { return earlier.Field == variable }) {
			continue
		}
		line := 0
		if n := document.Get(im.variables, strings.Split(variable, ".")...); n != nil {
			line = n.Line
		}
		im.errorf(line, variable, "%s", e.Message)
	}
}

// put sets a field of the cluster file.
func (im *importer) put(field, variable string, value *yaml.Node) {
	im.origins[field] = variable
	parent, keys := im.out, strings.Split(field, ".")
	for _, key := range keys[:len(keys)-1] {
		if document.Get(parent, key) == nil {
			document.Put(parent, key, document.Mapping())
		}
		parent = document.Get(parent, key)
	}
	document.Put(parent, keys[len(keys)-1], value)
}

func (im *importer) copyText(field, variable, fallback string) {
	im.origins[field] = variable
	if text := cmp.Or(im.text(variable), fallback); text != "" {
		im.put(field, variable, document.String(text))
	}
}

func (im *importer) copyList(field, variable string) {
	if items := im.list(variable); len(items) > 0 {
		im.put(field, variable, document.List(items...))
	}
}

// lookup returns the value at a dotted path, or nil if it is absent, null or of another kind.
func (im *importer) lookup(path string, kind yaml.Kind) *yaml.Node {
	keys := strings.Split(path, ".")
	im.used[keys[0]] = true
	n := document.Get(im.variables, keys...)
	switch {
	case document.IsNull(n):
		return nil
	case n.Kind == kind:
		return n
	case kind == yaml.MappingNode:
		im.errorf(n.Line, path, "must be a map; write { key = value }")
	case kind == yaml.SequenceNode:
		im.errorf(n.Line, path, `must be a list; write ["a", "b"]`)
	default:
		im.errorf(n.Line, path, "must be a single value; remove the brackets")
	}
	return nil
}

func (im *importer) text(path string) string {
	return document.Scalar(im.lookup(path, yaml.ScalarNode))
}

func (im *importer) flag(path string) (value, stated bool) {
	n := im.lookup(path, yaml.ScalarNode)
	if n == nil {
		return false, false
	}
	if value, stated = document.Bool(n.Value); !stated {
		im.errorf(n.Line, path, "is not a boolean; write true or false")
	}
	return value, stated
}

func (im *importer) list(path string) []*yaml.Node {
	n := im.lookup(path, yaml.SequenceNode)
	if n == nil {
		return nil
	}
	items := make([]*yaml.Node, len(n.Content))
	for i, item := range n.Content {
		if item.Kind != yaml.ScalarNode || document.IsNull(item) {
			im.errorf(item.Line, path, `must be a list of text; write ["a", "b"]`)
			return nil
		}
		items[i] = document.String(item.Value)
	}
	return items
}
