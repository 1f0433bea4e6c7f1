package chart

import (
	"cmp"
	"encoding/base64"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// surroundings are the objects of the file's addons, which stand for the cluster.
type surroundings struct {
	addons  []config.Addon
	objects []holdings
}

// holdings are the objects of one addon.
type holdings struct {
	namespace string
	objects   []*unstructured.Unstructured
}

func newSurroundings(in config.ChartInput) *surroundings {
	s := &surroundings{addons: in.Addons, objects: make([]holdings, len(in.Addons))}
	for i := range in.Addons {
		s.update(i)
	}
	return s
}

func (s *surroundings) update(i int) {
	if addon := s.addons[i]; addon.Enable || addon.Keep {
		s.objects[i] = holdingsOf(addon)
	}
}

// holdingsOf has nothing of a manifest with mistakes, which are the loader's to report.
func holdingsOf(addon config.Addon) holdings {
	objects, _ := addon.Objects()
	return holdings{cmp.Or(addon.Namespace, metav1.NamespaceDefault), objects}
}

// view is what one chart has seen of the other addons.
type view struct {
	of      *surroundings
	self    int
	apis    []string
	answers map[query][]*unstructured.Unstructured
}

func (s *surroundings) viewOf(self int) *view {
	v := &view{of: s, self: self, answers: map[query][]*unstructured.Unstructured{}}
	for i, held := range s.objects {
		if i != self {
			v.apis = append(v.apis, definedAPIs(held.objects)...)
		}
	}
	return v
}

func (v *view) find(q query) []*unstructured.Unstructured {
	var found []*unstructured.Unstructured
	for i, held := range v.of.objects {
		if i != v.self {
			found = append(found, held.find(q)...)
		}
	}
	v.answers[q] = found
	return found
}

// outdated reports whether the chart would now see something else.
func (v *view) outdated() bool {
	now := v.of.viewOf(v.self)
	for q, answer := range v.answers {
		if !reflect.DeepEqual(now.find(q), answer) {
			return true
		}
	}
	return !slices.Equal(now.apis, v.apis)
}

// query is the arguments of lookup. An empty namespace or name matches all.
type query struct{ apiVersion, kind, namespace, name string }

func (h holdings) find(q query) (found []*unstructured.Unstructured) {
	kind := schema.FromAPIVersionAndKind(q.apiVersion, q.kind).GroupKind()
	for _, object := range h.objects {
		if object.GroupVersionKind().GroupKind() == kind && (q.name == "" || q.name == object.GetName()) &&
			(q.namespace == "" || q.namespace == cmp.Or(object.GetNamespace(), h.namespace)) {
			found = append(found, object)
		}
	}
	return found
}

// answer shapes what was found as the apiserver would.
func (q query) answer(found []*unstructured.Unstructured) map[string]any {
	items := make([]any, len(found))
	for i, object := range found {
		served := object.DeepCopy()
		served.SetNamespace(cmp.Or(served.GetNamespace(), q.namespace))
		if plain, ok := served.Object["stringData"].(map[string]any); ok && served.GetKind() == "Secret" {
			data, _ := served.Object["data"].(map[string]any)
			if data == nil {
				data = map[string]any{}
			}
			for key, value := range plain {
				text, _ := value.(string)
				data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			}
			served.Object["data"] = data
			delete(served.Object, "stringData")
		}
		if q.name != "" {
			return served.Object
		}
		items[i] = served.Object
	}
	if q.name != "" {
		return map[string]any{}
	}
	return map[string]any{"apiVersion": q.apiVersion, "kind": q.kind + "List", "items": items}
}
