package render

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/scope"
)

// assignNamespaces gives an addon's namespace to those of its objects that can have one and name none.
// A kind of unknown scope gets it too, since the applier ignores it if the apiserver has no use for it.
func assignNamespaces(addons []config.Addon, objects [][]*unstructured.Unstructured) {
	kinds := scope.Kinds{}
	for _, object := range slices.Concat(objects...) {
		if object.GroupVersionKind().GroupKind() == (schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}) {
			spec := func(path ...string) string {
				text, _, _ := unstructured.NestedString(object.Object, append([]string{"spec"}, path...)...)
				return text
			}
			kinds[schema.GroupKind{Group: spec("group"), Kind: spec("names", "kind")}] = scope.Scope(spec("scope"))
		}
	}
	for i, addon := range addons {
		for _, object := range objects[i] {
			switch {
			case addon.Namespace == "":
			case kinds.Of(object.GroupVersionKind().GroupKind()) == scope.Cluster:
				object.SetNamespace("")
			// default stays unwritten, so that stating it for an addon that is installed moves nothing in a plan.
			case object.GetNamespace() == "" && addon.Namespace != metav1.NamespaceDefault:
				object.SetNamespace(addon.Namespace)
			}
		}
	}
}

// addNamespaces adds a Namespace for each that nothing else makes. A bare one would strip the labels
// of one that is defined elsewhere, or that was handed over.
func addNamespaces(addons []config.Addon, objects [][]*unstructured.Unstructured) {
	defined := map[string]bool{}
	var enabled []int
	for i, addon := range addons {
		for _, object := range objects[i] {
			if (addon.Enable || addon.Keep) && object.GetAPIVersion() == "v1" && object.GetKind() == "Namespace" {
				defined[object.GetName()] = true
			}
		}
		if addon.Enable {
			enabled = append(enabled, i)
		}
	}
	// Of several addons in one namespace, it goes to one that waits for none of the others.
	depths := dependencyDepths(addons)
	slices.SortStableFunc(enabled, func(a, b int) int { return cmp.Compare(depths[addons[a].Name], depths[addons[b].Name]) })
	for _, i := range enabled {
		if name := addons[i].Namespace; name != "" && !defined[name] && !scope.BuiltIn(name) {
			namespace := &unstructured.Unstructured{}
			namespace.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "Namespace"})
			namespace.SetName(name)
			objects[i], defined[name] = slices.Insert(objects[i], 0, namespace), true
		}
	}
}

// dependencyDepths returns the length of the longest chain of dependsOn from each addon.
func dependencyDepths(addons []config.Addon) map[string]int {
	needs, depths := map[string][]string{}, map[string]int{}
	for _, addon := range addons {
		needs[addon.Name] = addon.DependsOn
	}
	var depth func(name string) int
	depth = func(name string) int {
		if _, visited := depths[name]; !visited {
			depths[name] = 0
			for _, need := range needs[name] {
				depths[name] = max(depths[name], depth(need)+1)
			}
		}
		return depths[name]
	}
	for _, addon := range addons {
		depth(addon.Name)
	}
	return depths
}
