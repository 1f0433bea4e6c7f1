package config

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
	"github.com/eyewall-k8s/eyewall/pkg/internal/scope"
)

// A new manifest means what it does to kubectl, whose library reads it here. A stored one must mean the same to every release, and
// those read it with Objects. So where the two would disagree, the loader stores kubectl's objects in a spelling on which they agree.
// The library has no limits and gives no positions, so it gets only a text that our own parser has been through.

// kubectlValues is the first renderer under which a manifest that Objects can read takes kubectl's values all the same.
const kubectlValues = 5

// foundObject is what the loader keeps of an object once its nodes are gone.
type foundObject struct {
	id objectID
	at position
	// hook says that it has the annotation of a Helm hook.
	hook   bool
	digest digest
}

// reading is what Objects finds in a text.
type reading struct {
	text      string
	documents int
	objects   []foundObject
	kinds     scope.Kinds
	errs      Errors
	// parsed says that the text is well formed and within the limits, whatever its objects lack.
	parsed bool
	// loose says that it may have what only kubectl takes.
	loose bool
}

// manifestReader reads the sources of one addon.
type manifestReader struct {
	in intake
	// tolerable asks for DaemonSets that can take systemTolerations.
	tolerable bool
	// keepValues leaves a text alone if Objects can read it.
	keepValues bool
	// met holds the objects so far.
	met map[digest]bool
}

// storable returns a manifest as the loader will store it.
func storable(text string) string {
	m := &manifestReader{in: intake{fresh: true}, met: map[digest]bool{}}
	return m.settle(m.survey(document.Normalize(text))).text
}

// survey reads a text with our own parser, which for a new one puts up with all that kubectl does.
func (m *manifestReader) survey(text string) reading {
	in, loose := m.in, false
	if in.fresh {
		in.loose = &loose
	}
	result := m.scan(text, in)
	result.loose = loose
	return result
}

// settle turns a survey into the reading of what is to be stored, with the positions of the text that was given.
func (m *manifestReader) settle(given reading) reading {
	if !m.in.fresh || !given.parsed {
		return given
	}
	strict := given
	if given.loose {
		strict = m.scan(given.text, intake{fresh: true})
	}
	if len(strict.errs) > 0 || !m.keepValues {
		objects, digests, ok := kubectlObjects(given.text, given.documents)
		same := func(theirs digest, ours foundObject) bool { return theirs == ours.digest }
		if ok && (len(strict.errs) > 0 || !slices.EqualFunc(digests, strict.objects, same)) {
			if respelled := m.respell(objects, given); len(respelled.errs) == 0 {
				return m.withoutRepeats(respelled)
			}
		}
	}
	if len(given.errs) > 0 {
		return given
	}
	return m.withoutRepeats(strict)
}

func (m *manifestReader) scan(text string, in intake) reading {
	result, syntax, rules := reading{text: text, kinds: scope.Kinds{}}, newReport(""), newReport("")
	flatten := flattener(rules, func(n *yaml.Node) {
		if m.tolerable {
			rules.checkTolerable(n)
		}
		object := foundObject{id: identify(n), at: position{n.Line, n.Column}}
		object.hook = document.Get(n, "metadata", "annotations", "helm.sh/hook") != nil
		if in.fresh {
			object.digest = digestOf(untyped(n))
		}
		noteKind(result.kinds, object.id, n)
		result.objects = append(result.objects, object)
	})
	eachDocument(syntax, text, in, func(doc *yaml.Node) bool {
		result.documents++
		return flatten(doc)
	})
	result.errs, result.parsed = slices.Concat(rules.errs, syntax.errs), len(syntax.errs) == 0 && !rules.full()
	return result
}

// respell writes objects, which are JSON, as a manifest. Each keeps the position that it has in the original.
func (m *manifestReader) respell(objects [][]byte, original reading) reading {
	documents := make([]string, len(objects))
	for i, object := range objects {
		documents[i] = document.AsYAML(string(object))
	}
	result := m.scan(strings.Join(documents, "---\n"), intake{fresh: true})
	positions := map[objectID]position{}
	for _, object := range original.objects {
		positions[object.id] = object.at
	}
	for i, object := range result.objects {
		result.objects[i].at = positions[object.id]
	}
	return result
}

// withoutRepeats drops the exact copies of earlier objects, as when each file of a folder brings the namespace.
func (m *manifestReader) withoutRepeats(r reading) reading {
	repeats := make([]bool, len(r.objects))
	for i, object := range r.objects {
		repeats[i], m.met[object.digest] = m.met[object.digest], true
	}
	if len(r.errs) > 0 || !slices.Contains(repeats, true) {
		return r
	}
	var objects [][]byte
	eachObject(newReport(""), r.text, intake{}, func(n *yaml.Node) {
		if !repeats[0] {
			objects = append(objects, encodeJSON(untyped(n)))
		}
		repeats = repeats[1:]
	})
	return m.respell(objects, r)
}

// kubectlObjects returns the objects of a text as JSON. It fails if kubectl would, or would overlook any of the text's documents.
func kubectlObjects(text string, documents int) (objects [][]byte, digests []digest, ok bool) {
	var flatten func(object runtime.Object) error
	flatten = func(object runtime.Object) error {
		content, isContent := object.(runtime.Unstructured)
		switch {
		case !isContent:
			return errors.New("not an object")
		case content.IsList():
			return content.EachListItem(flatten)
		}
		values := content.UnstructuredContent()
		objects, digests = append(objects, encodeJSON(values)), append(digests, digestOf(values))
		return nil
	}
	// kubectl looks this far for the brace that starts JSON.
	const lookahead = 4096
	for decoder := utilyaml.NewYAMLOrJSONDecoder(strings.NewReader(text), lookahead); ; {
		var data json.RawMessage
		if err := decoder.Decode(&data); err != nil {
			return objects, digests, errors.Is(err, io.EOF) && documents == 0
		}
		if len(data) == 0 || string(data) == "null" {
			continue
		}
		documents--
		object, err := runtime.Decode(unstructured.UnstructuredJSONScheme, data)
		// A custom resource with a field called items is a list to kubectl, and if that is empty, nothing at all.
		if list, isList := object.(*unstructured.UnstructuredList); err != nil || isList && len(list.Items) == 0 && isNamed(list) {
			return nil, nil, false
		}
		if flatten(object) != nil {
			return nil, nil, false
		}
	}
}

func isNamed(list *unstructured.UnstructuredList) bool {
	return list.GetKind() != "List" && (&unstructured.Unstructured{Object: list.Object}).GetName() != ""
}
