package chart

import (
	"reflect"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
)

var stableVersion = regexp.MustCompile(`^v\d+$`)

// builtinAPIs lists what Kubernetes 1.minor serves by default, as VERSION and VERSION/KIND. Helm's own list for rendering
// with no cluster has no kinds, and has every version that ever was, so a chart would choose one that is gone.
func builtinAPIs(minor int) []string {
	apis := []string{
		"apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1/CustomResourceDefinition",
		"apiregistration.k8s.io/v1", "apiregistration.k8s.io/v1/APIService",
	}
	for gvk, t := range scheme.Scheme.AllKnownTypes() {
		object := reflect.New(t).Interface()
		if _, named := object.(metav1.Object); !named || !stableVersion.MatchString(gvk.Version) {
			continue
		}
		if lifecycle, ok := object.(interface{ APILifecycleIntroduced() (major, minor int) }); ok {
			if _, since := lifecycle.APILifecycleIntroduced(); since > minor {
				continue
			}
		}
		apis = append(apis, gvk.GroupVersion().String(), gvk.GroupVersion().String()+"/"+gvk.Kind)
	}
	return apis
}

// definedAPIs lists what CRDs and APIServices add.
func definedAPIs(objects []*unstructured.Unstructured) (apis []string) {
	for _, object := range objects {
		text := func(path ...string) string {
			value, _, _ := unstructured.NestedString(object.Object, path...)
			return value
		}
		switch object.GroupVersionKind().GroupKind().String() {
		case "APIService.apiregistration.k8s.io":
			apis = append(apis, strings.TrimPrefix(text("spec", "group")+"/"+text("spec", "version"), "/"))
		case "CustomResourceDefinition.apiextensions.k8s.io":
			field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "versions")
			versions, _ := field.([]any)
			for _, item := range versions {
				version, _ := item.(map[string]any)
				if name, _ := version["name"].(string); version["served"] == true {
					api := text("spec", "group") + "/" + name
					apis = append(apis, api, api+"/"+text("spec", "names", "kind"))
				}
			}
		}
	}
	return apis
}
