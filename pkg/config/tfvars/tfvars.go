// Package tfvars turns the Terraform files of a Typhoon cluster into a cluster file that describes the same cluster. It reads a module
// block for one of Typhoon's platforms or for its bootstrap module, poseidon/terraform-render-bootstrap, or the variables of either.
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

// A File is a .tf, .tfvars or .tfvars.json file. Its content says which.
type File struct {
	Name string
	Data []byte
}

// Options are the choices of an import.
type Options struct {
	// KubernetesVersion counts when no image in the files names one. Without it, the ref of the module's source does.
	KubernetesVersion string
	// Module names the cluster's module block, for files that have several clusters.
	Module string
}

// Import is ImportFiles for one file.
func Import(filename string, data []byte, kubernetesVersion string) (file []byte, notes []string, err error) {
	return ImportFiles([]File{{Name: filename, Data: data}}, Options{KubernetesVersion: kubernetesVersion})
}

// ImportFiles converts one variables file, or .tf files and the variables files that go with them, into a cluster file that loads.
// Of two values for a variable, the later counts. The notes say what has no counterpart, and never quote the value of such a variable.
// The error is a config.Errors that points into the given files.
func ImportFiles(files []File, options Options) (file []byte, notes []string, err error) {
	r := &report{}
	if im := r.read(files, options.Module); im != nil {
		im.convert(options.KubernetesVersion)
		file = append([]byte(im.header()), document.Write(im.out)...)
		im.check(file)
	}
	if len(r.errs) > 0 {
		slices.SortStableFunc(r.errs, func(a, b config.Error) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
		return nil, nil, r.errs
	}
	return file, r.notes, nil
}

type report struct {
	notes []string
	errs  config.Errors
}

func (r *report) notef(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

type importer struct {
	module
	// workers are the cluster's worker modules.
	workers []module
	out     *yaml.Node
	// origins leads from a field of the cluster file to the variable that it came from, as an error with no message yet.
	origins map[string]config.Error
}

// convert writes fields in the order that a cluster file has them. Those that can never change are
// always stated.
func (im *importer) convert(kubernetesVersion string) {
	im.put("apiVersion", "", document.String(config.APIVersion))
	im.put("kind", "", document.String(config.Kind))
	im.copyText("name", "cluster_name", "")
	version := im.version(kubernetesVersion)

	im.apiName()
	if port := cmp.Or(im.text("external_apiserver_port"), im.defaultPort()); port != "" {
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
	im.ranges()
	im.copyText("network.domain", "cluster_domain_suffix", "cluster.local")

	im.components(provider)
	im.copyList("daemonSetTolerations", "daemonset_tolerations")
	im.copyText("cloudProvider", "cloud_provider", "")
	im.images(version)

	im.pools()

	if n := im.count("etcd_servers"); n > 0 {
		im.notef("etcd_servers: has no counterpart; etcd runs on every controller and needs no DNS names, so enrol %d controller(s)", n)
	}
	for _, variable := range []string{"controllers", "controller_count"} {
		if n := im.count(variable); n > 0 {
			im.notef("%s: has no counterpart, since a cluster file names no hosts; enrol %d controller(s)", variable, n)
		}
	}
	im.noteUnused()
	if im.scope != nil {
		for _, name := range im.scope.defaulted {
			im.notef("%s: has its default; if a .tfvars file or TF_VAR_%s sets it, also give a file with that value", name, name[len("var."):])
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
	asked, _ := document.Bool(document.Scalar(im.get("components"), "kube_proxy", "enable"))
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
		at := config.Error{File: im.filename, Field: e.Field}
		for field := e.Field; field != ""; field = field[:max(0, strings.LastIndexAny(field, ".["))] {
			if origin, ok := im.origins[field]; ok {
				at = origin
				break
			}
		}
		if slices.ContainsFunc(reported, func(earlier config.Error) bool { return earlier.Field == at.Field }) {
			continue
		}
		if at.Message = e.Message; at.Field == "source" {
			at.Message += ". The version is from the source's ref; --kubernetes-version gives another"
		}
		im.errs = append(im.errs, at)
	}
}

// put sets a field of the cluster file.
func (im *importer) put(field, variable string, value *yaml.Node) {
	im.origins[field] = im.origin(variable)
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
	im.origins[field] = im.origin(variable)
	if text := cmp.Or(im.text(variable), fallback); text != "" {
		im.put(field, variable, document.String(text))
	}
}

func (im *importer) copyList(field, variable string) {
	if items := im.list(variable); len(items) > 0 {
		im.put(field, variable, document.List(items...))
	}
}
