package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// Objects returns the addon's objects in the order of its manifest. It flattens Lists and skips
// empty documents.
func (a Addon) Objects() ([]*unstructured.Unstructured, error) {
	r := newReport("")
	objects := []*unstructured.Unstructured{}
	eachObject(r, a.Manifest, intake{}, func(n *yaml.Node) {
		content, _ := untyped(n).(map[string]any) // eachObject gives only mappings.
		objects = append(objects, &unstructured.Unstructured{Object: content})
	})
	if err := r.err(); err != nil {
		return nil, fmt.Errorf("read the manifest of addon %s: %w", a.Name, err)
	}
	return objects, nil
}

// eachObject visits the objects of a manifest that say what they are, and reports the others.
func eachObject(r *report, manifest string, in intake, visit func(object *yaml.Node)) {
	var flatten func(n *yaml.Node) bool
	flatten = func(n *yaml.Node) bool {
		items := document.Get(n, "items")
		// A custom kind may end in "List" too, but then its objects have names.
		isList := strings.HasSuffix(document.Scalar(n, "kind"), "List") && document.Scalar(n, "metadata", "name") == ""
		switch {
		case isList && items != nil && (items.Kind == yaml.SequenceNode || document.IsNull(items)):
			for _, item := range items.Content {
				if !flatten(item) {
					break
				}
			}
		case checkObject(r, n):
			visit(n)
		}
		return !r.full()
	}
	eachDocument(r, manifest, in, flatten)
}

func checkObject(r *report, object *yaml.Node) bool {
	before := len(r.errs)
	fail := func(n *yaml.Node, path, message string) {
		r.add(document.Problem{Line: n.Line, Column: n.Column, Path: path, Message: message})
	}
	if object.Kind != yaml.MappingNode {
		fail(object, "", `this is not a Kubernetes object; give objects with apiVersion, kind and metadata.name, with "---" between them`)
		return false
	}
	if strings.HasPrefix(document.Scalar(object, "apiVersion"), "kustomize.config.k8s.io/") {
		fail(object, "", "this is a kustomization; give the output of `kubectl kustomize` instead")
		return false
	}
	const quote = "is not text to YAML; quote it"
	for _, path := range []string{"apiVersion", "kind", "metadata.name", "metadata.namespace"} {
		n := document.Get(object, strings.Split(path, ".")...)
		switch {
		case !document.IsNull(n) && !isText(n):
			fail(n, path, quote)
		case document.Scalar(n) == "":
			if path != "metadata.namespace" {
				fail(object, path, "is required; every object needs apiVersion, kind and metadata.name")
			}
		case path == "apiVersion":
			if gv, err := schema.ParseGroupVersion(n.Value); err != nil || gv.Version == "" {
				fail(n, path, "is not an API version; write one such as v1 or apps/v1")
			}
		case strings.ContainsAny(n.Value, "/%\n") || n.Value == "." || n.Value == "..":
			fail(n, path, `cannot be part of an API path; leave out "/", "%" and line breaks`)
		}
	}
	// One value of another type would make the accessors of unstructured objects drop the whole map.
	for _, section := range []string{"labels", "annotations"} {
		for key, value := range document.Pairs(document.Get(object, "metadata", section)) {
			if !document.IsNull(value) && !isText(value) {
				fail(value, document.Child("metadata."+section, key.Value), quote)
			}
		}
	}
	return len(r.errs) == before
}

func isText(n *yaml.Node) bool {
	if n.Kind != yaml.ScalarNode {
		return false
	}
	_, ok := untyped(n).(string)
	return ok
}

// objectID tells objects apart as the apiserver does, which ignores the version.
type objectID struct{ group, kind, namespace, name string }

func identify(object *yaml.Node) objectID {
	gvk := schema.FromAPIVersionAndKind(document.Scalar(object, "apiVersion"), document.Scalar(object, "kind"))
	namespace := cmp.Or(document.Scalar(object, "metadata", "namespace"), "default")
	return objectID{gvk.Group, gvk.Kind, namespace, document.Scalar(object, "metadata", "name")}
}

func (l *loader) loadAddons(c *Cluster) {
	reserved := []string{"eyewall", "coredns", "kube-proxy", "kubeProxy", "cni", "aggregation", "flannel", "cilium"}
	names, enabledOwners := map[string]string{}, map[objectID]string{}
	for i := range c.Addons {
		a, path := &c.Addons[i], document.Item("addons", i)
		if slices.Contains(reserved, a.Name) {
			l.rejectf(path+".name", "%s is the name of a built-in component; choose another, such as my-%s", shown(a.Name), strings.ToLower(a.Name))
		}
		l.checkName(path+".name", a.Name, names)
		// A disabled addon may repeat the objects of the one that stands in for it.
		owners := enabledOwners
		if !a.Enable {
			owners = map[objectID]string{}
		}
		l.checkIgnore(path, a)
		sources := l.addonSources(path, c, a)
		a.Manifest, a.Files, a.Chart, a.Kustomize = joinManifests(sources), nil, nil, ""
		if l.addonBytes += len(a.Manifest); l.addonBytes > MaxAddonSize {
			l.errorf(path, "takes the addons past %d MiB in all; install the largest by other means", MaxAddonSize>>20)
			continue
		}
		before, objects := len(l.errs), 0
		for _, src := range sources {
			if objects += l.checkAddonSource(a, src, owners); l.full() || !l.admitExpansion(path) {
				return
			}
		}
		// A generator that failed leaves an empty file, and applying that would prune the whole addon.
		if objects == 0 && len(sources) > 0 && len(l.errs) == before {
			l.errorf(sources[0].path, "holds no objects; add some, or remove the addon")
		}
	}
}

func (l *loader) addonSources(path string, c *Cluster, a *Addon) []source {
	if a.Chart != nil {
		return l.chartSource(path, c, a)
	}
	if !l.checkOneSource(path, "manifest", "files", a.Manifest != "", len(a.Files) > 0) {
		return nil
	}
	if a.Manifest != "" {
		return []source{{text: document.Normalize(a.Manifest), path: path + ".manifest"}}
	}
	var sources []source
	size := l.addonBytes
	for i, name := range a.Files {
		if size > MaxAddonSize {
			break
		}
		if src, ok := l.readSource(document.Item(path+".files", i), name); ok {
			sources = append(sources, src)
			size += len(src.text)
		}
	}
	return sources
}

// checkAddonSource returns the number of objects in src, and adds them to owners.
func (l *loader) checkAddonSource(a *Addon, src source, owners map[objectID]string) int {
	r, objects := newReport(""), 0
	eachObject(r, src.text, l.intakeOf(a.Name, a.Manifest), func(n *yaml.Node) {
		if objects++; a.SystemTolerations {
			r.checkTolerable(n)
		}
		id := identify(n)
		if owner, taken := owners[id]; taken {
			r.add(document.Problem{Line: n.Line, Column: n.Column,
				Message: fmt.Sprintf("%.100s %s is already in addon %.100s; keep one", id.kind, shown(id.name), owner)})
			return
		}
		owners[id] = a.Name
	})
	l.addFrom(src, r.errs)
	return objects
}

// joinManifests makes one YAML stream of several files.
func joinManifests(sources []source) string {
	if len(sources) == 1 {
		return sources[0].text
	}
	texts := make([]string, len(sources))
	for i, src := range sources {
		texts[i] = document.AsYAML(src.text)
	}
	return strings.Join(texts, "---\n")
}
