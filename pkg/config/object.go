package config

import (
	"cmp"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
	"github.com/eyewall-k8s/eyewall/pkg/internal/scope"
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
	eachDocument(r, manifest, in, flattener(r, visit))
}

// flattener returns what eachObject does with one document.
func flattener(r *report, visit func(object *yaml.Node)) func(doc *yaml.Node) bool {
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
	return flatten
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
		fail(object, "", "this is a kustomization; name its folder as the addon's kustomize instead")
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

// identify gives the namespace as it is written, which may be none.
func identify(object *yaml.Node) objectID {
	gvk := schema.FromAPIVersionAndKind(document.Scalar(object, "apiVersion"), document.Scalar(object, "kind"))
	return objectID{gvk.Group, gvk.Kind, document.Scalar(object, "metadata", "namespace"), document.Scalar(object, "metadata", "name")}
}

func (id objectID) groupKind() schema.GroupKind {
	return schema.GroupKind{Group: id.group, Kind: id.kind}
}

// in returns the id that the object has in an addon. What has no namespace counts as being in default.
func (id objectID) in(a *Addon, kinds scope.Kinds) objectID {
	if a.Namespace != "" && kinds.Of(id.groupKind()) == scope.Cluster {
		id.namespace = "default"
	}
	id.namespace = cmp.Or(id.namespace, a.Namespace, "default")
	return id
}

// noteKind adds the kind that an object defines, if it is a CustomResourceDefinition.
func noteKind(kinds scope.Kinds, id objectID, object *yaml.Node) {
	if id.group == "apiextensions.k8s.io" && id.kind == "CustomResourceDefinition" {
		kind := schema.GroupKind{Group: document.Scalar(object, "spec", "group"), Kind: document.Scalar(object, "spec", "names", "kind")}
		kinds[kind] = scope.Scope(document.Scalar(object, "spec", "scope"))
	}
}
