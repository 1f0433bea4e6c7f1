package addons

import (
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/eyewall-k8s/eyewall/pkg/internal/fieldpath"
)

// fieldSet is the tree of an entry in managedFields. It is nil where nothing is owned, and empty where something is owned whole.
type fieldSet map[string]fieldSet

func fieldsOf(entry metav1.ManagedFieldsEntry) (s fieldSet) {
	_ = json.Unmarshal(canonical(entry.FieldsV1), &s) // An entry that cannot be read owns nothing.
	return s
}

func (s fieldSet) add(other fieldSet) {
	for key, child := range other {
		if s[key] == nil {
			s[key] = fieldSet{}
		}
		s[key].add(child)
	}
}

// item returns what is owned of an item of a list, and the fields that tell the item from the others.
func (s fieldSet) item(value any) (_ fieldSet, keys map[string]any) {
	fields, _ := value.(map[string]any)
	for key, child := range s {
		var id any
		kind, text, _ := strings.Cut(key, ":")
		if kind != "k" && kind != "v" || json.Unmarshal([]byte(text), &id) != nil {
			continue
		}
		keys, _ := id.(map[string]any)
		same := kind == "k" || reflect.DeepEqual(id, value)
		for name, want := range keys {
			same = same && reflect.DeepEqual(fields[name], want)
		}
		if same {
			return child, keys
		}
	}
	return nil, nil
}

// at returns what is owned at a path of an object. If nothing is, within says whether something above it is owned whole.
func (s fieldSet) at(path fieldpath.Path, object map[string]any) (_ fieldSet, within bool) {
	for i, step := range path {
		if len(s) == 0 {
			return nil, s != nil && i > 0
		}
		if step.Item {
			value, _ := path[:i+1].Get(object)
			s, _ = s.item(value)
		} else {
			s = s["f:"+step.Name]
		}
	}
	return s, false
}

// share returns the part of a value that is in s. all is what anybody owns of it, and so shows how finely it is divided.
func (s fieldSet) share(value any, all fieldSet) any {
	if len(all) == 0 {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		part := map[string]any{}
		for key, child := range value {
			if owned := s["f:"+key]; owned != nil {
				part[key] = owned.share(child, all["f:"+key])
			}
		}
		return part
	case []any:
		part := []any{}
		for _, item := range value {
			owned, keys := s.item(item)
			if owned == nil {
				continue
			}
			whole, _ := all.item(item)
			item = owned.share(item, whole)
			if fields, ok := item.(map[string]any); ok {
				for name, key := range keys {
					fields[name] = key
				}
			}
			part = append(part, item)
		}
		return part
	}
	return value
}

// ownersOf names the writers other than Eyewall who have set the field at a path.
func ownersOf(live *unstructured.Unstructured, path fieldpath.Path) []string {
	if _, exists := path.Get(live.Object); !exists {
		return nil
	}
	return otherWriters(slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		owned, within := fieldsOf(entry).at(path, live.Object)
		return owned == nil && !within
	}))
}

// byHand reports whether a field manager is a tool that people work with. Most take their names from a User-Agent, as a browser's Mozilla.
func byHand(writer string) bool {
	return strings.HasPrefix(writer, "kubectl") ||
		slices.Contains([]string{"oc", "k9s", "dashboard", "dashboard-api", "headlamp", "node-fetch", "Mozilla"}, writer)
}
