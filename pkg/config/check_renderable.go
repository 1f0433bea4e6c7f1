package config

import (
	"encoding/json"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	k8syaml "sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// The rules here refuse what would fail only once it is rendered, which for an empty pool or a
// disabled addon may be months later.

// checkWritable refuses the keys and values of a static pod that Kubernetes' encoder cannot write as YAML. An earlier
// release, which may lead the cluster again, would then send the pod's hosts nothing at all.
func (r *report) checkWritable(n *yaml.Node, path string) {
	// JSON spends up to six bytes on a character, and YAML reads a key of 1024.
	const longKey = 1024/6 - 1
	switch {
	case n == nil || r.full() || r.unreadable[path]:
	case n.Kind == yaml.MappingNode:
		for key, value := range document.Pairs(n) {
			at := document.Child(path, key.Value)
			if (len(key.Value) > longKey || hasOddCharacter(key.Value)) && !writable(map[string]string{key.Value: ""}) {
				r.errorf(at, "cannot be written as a key in a host's files; shorten it, and remove any control character")
			}
			r.checkWritable(value, at)
		}
	case n.Kind == yaml.SequenceNode:
		for i, item := range n.Content {
			r.checkWritable(item, document.Item(path, i))
		}
	default:
		if text, _ := untyped(n).(string); hasOddCharacter(text) && !writable(text) {
			r.errorf(path, "holds a control character that cannot be written to a host's files; remove it, or encode the value as base64")
		}
	}
}

// hasOddCharacter looks for those that JSON does not escape and YAML does not take as they are.
func hasOddCharacter(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r > '~' && unicode.IsControl(r) || r == 0xfffe || r == 0xffff })
}

func writable(value any) bool {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = k8syaml.JSONToYAML(data)
	}
	return err == nil
}

// checkTolerable refuses a DaemonSet that has no place for the tolerations of systemTolerations.
func (r *report) checkTolerable(object *yaml.Node) {
	if document.Scalar(object, "apiVersion") != "apps/v1" || document.Scalar(object, "kind") != "DaemonSet" {
		return
	}
	n, path := object, ""
	for _, key := range []string{"spec", "template", "spec", "tolerations"} {
		want := &yaml.Node{Kind: yaml.MappingNode}
		if n, path = document.Get(n, key), document.Child(path, key); key == "tolerations" {
			want.Kind = yaml.SequenceNode
		}
		if n != nil && n.Kind != want.Kind && (key != "tolerations" || !document.IsNull(n)) {
			r.add(document.Problem{Line: n.Line, Column: n.Column, Path: path,
				Message: "must be " + describe(want) + ", for systemTolerations to add to; correct it"})
			return
		}
	}
}
