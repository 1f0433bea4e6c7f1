package config

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// decoder turns nodes into JSON values, guided by the Go type that each is meant for. The type
// settles what YAML leaves open: 012345 is text for a name, and "443" is a number for a port.
// Going through JSON keeps an explicit zero apart from an absent field.
type decoder struct {
	*report
	// stated holds the paths that were given a value. An empty section is not stated.
	stated map[string]bool
	fields map[reflect.Type]fields
}

func newDecoder(file string) *decoder {
	return &decoder{report: newReport(file), stated: map[string]bool{}, fields: map[reflect.Type]fields{}}
}

// decode lays root over the struct that target points to. What cannot be read is reported and left out.
func (d *decoder) decode(root *yaml.Node, target any) {
	d.positions[""] = position{root.Line, root.Column}
	value := d.value(root, reflect.TypeOf(target).Elem(), "")
	if d.full() {
		return
	}
	if err := json.Unmarshal(encodeJSON(value), target); err != nil {
		d.rejectf("", "cannot be decoded: %v", err)
	}
}

// value returns nil for a node that is empty or wrong.
func (d *decoder) value(n *yaml.Node, t reflect.Type, path string) any {
	if document.IsNull(n) {
		return nil
	}
	d.stated[path] = true
	t = indirect(t)
	switch {
	case t == reflect.TypeFor[Taint]() && n.Kind == yaml.ScalarNode:
		return d.taint(n.Value, path)
	case t == reflect.TypeFor[Prefixes]() && n.Kind == yaml.SequenceNode:
		return d.prefixList(n, path)
	case selfDecoding(t):
		return d.selfDecoded(n, t, path)
	case t.Kind() == reflect.Struct:
		return d.object(n, t, path)
	case t.Kind() == reflect.Map:
		return d.dictionary(n, t.Elem(), path)
	case t.Kind() == reflect.Slice:
		return d.list(n, t.Elem(), path)
	}
	return d.scalar(n, t, path)
}

func (d *decoder) object(n *yaml.Node, t reflect.Type, path string) any {
	if d.fields[t] == nil {
		d.fields[t] = fieldsOf(t)
	}
	known := d.fields[t]
	if n.Kind != yaml.MappingNode {
		fix := "indent its fields beneath it, such as " + strings.Join(known.names()[:min(3, len(known))], ", ")
		if on, ok := document.Bool(n.Value); ok && len(known) > 0 && known[0].name == "enable" {
			fix = "write {enable: " + strconv.FormatBool(on) + "}"
		}
		d.rejectf(path, "must be a mapping, not %s; %s", describe(n), fix)
		return nil
	}
	object := map[string]any{}
	for key, child := range document.Pairs(n) {
		if d.full() {
			break
		}
		childPath := document.Child(path, key.Value)
		childType, ok := known.find(key.Value)
		if !ok {
			d.add(document.Problem{Line: key.Line, Column: key.Column, Path: childPath, Message: known.unknown(key.Value)})
			// One typo is one mistake: the field that was meant is not also reported as missing.
			if meant := closest(key.Value, known.names()); meant != "" && document.Get(n, meant) == nil {
				d.unreadable[document.Child(path, meant)] = true
			}
			continue
		}
		d.positions[childPath] = position{key.Line, key.Column}
		value := d.value(child, childType, childPath)
		// In a config that is laid over ours, an empty section changes nothing and must equal an absent one.
		section, isSection := value.(map[string]any)
		if isSection && len(section) == 0 && childType.Kind() == reflect.Struct && strings.Contains(childPath, ".config.") {
			continue
		}
		if value != nil {
			object[key.Value] = value
		}
	}
	d.dropHeader(object, t, path)
	return object
}

// dropHeader accepts the apiVersion and kind of an upstream config that was pasted whole.
func (d *decoder) dropHeader(object map[string]any, t reflect.Type, path string) {
	apiVersion, upstream := map[string]string{
		"KubeletConfiguration":   "kubelet.config.k8s.io/v1beta1",
		"KubeProxyConfiguration": "kubeproxy.config.k8s.io/v1alpha1",
	}[t.Name()]
	if !upstream {
		return
	}
	for key, want := range map[string]string{"apiVersion": apiVersion, "kind": t.Name()} {
		if got, ok := object[key]; ok && got != want {
			d.errorf(path+"."+key, "must be %s; correct it or remove it", want)
		}
		delete(object, key)
	}
}

// maxKeyLength is above every valid label or variable name, and below what YAML can write as a key.
const maxKeyLength = 400

func (d *decoder) dictionary(n *yaml.Node, elem reflect.Type, path string) any {
	if n.Kind != yaml.MappingNode {
		d.rejectf(path, `must be a mapping, not %s; write "key: value" lines beneath it, without dashes`, describe(n))
		return nil
	}
	dictionary := map[string]any{}
	for key, child := range document.Pairs(n) {
		if d.full() {
			break
		}
		childPath := document.Child(path, key.Value)
		d.positions[childPath] = position{key.Line, key.Column}
		switch {
		case strings.Contains(key.Value, "="):
			d.rejectf(childPath, `is not a key; write "key: value", with a colon and a space`)
		case len(strconv.Quote(key.Value)) > maxKeyLength:
			d.rejectf(childPath, "is too long for a key; use at most %d characters", maxKeyLength)
		case !document.IsNull(child):
			if value := d.value(child, elem, childPath); value != nil {
				dictionary[key.Value] = value
			}
		case elem.Kind() != reflect.String:
			d.rejectf(childPath, "has no value; give it one or remove it")
		case child.Value != "" || child.Anchor != "":
			d.rejectf(childPath, `is null to YAML; quote the value, or write "" for an empty one`)
		default:
			dictionary[key.Value] = ""
		}
	}
	return dictionary
}

func (d *decoder) list(n *yaml.Node, elem reflect.Type, path string) any {
	if n.Kind != yaml.SequenceNode {
		d.rejectf(path, `must be a list, not %s; start each item with "- " on its own line, or put the items in [ ]`, describe(n))
		return nil
	}
	// A wrong item stays in as null, so that the indexes of the others match the file.
	list := make([]any, len(n.Content))
	for i, item := range n.Content {
		if d.full() {
			break
		}
		itemPath := document.Item(path, i)
		d.positions[itemPath] = position{item.Line, item.Column}
		if document.IsNull(item) {
			d.rejectf(itemPath, "is empty; give it a value or remove it")
		}
		list[i] = d.value(item, elem, itemPath)
	}
	return list
}

// taint reads kubectl's spelling, key=value:Effect.
func (d *decoder) taint(text, path string) any {
	pair, effect, ok := strings.Cut(text, ":")
	if !ok {
		d.rejectf(path, "%s has no effect; write key=value:NoSchedule, or key:NoSchedule", shown(text))
		return nil
	}
	key, value, _ := strings.Cut(pair, "=")
	return Taint{Key: key, Value: value, Effect: effect}
}

func (d *decoder) prefixList(n *yaml.Node, path string) any {
	parts := make([]string, len(n.Content))
	for i, item := range n.Content {
		if item.Kind != yaml.ScalarNode {
			d.rejectf(path, `must list address ranges; quote each, as in ["10.20.0.0/14", "fd00:20::/56"]`)
			return nil
		}
		parts[i] = item.Value
	}
	return d.selfDecoded(document.String(strings.Join(parts, ",")), reflect.TypeFor[Prefixes](), path)
}

// describe names a node's shape without quoting it.
func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "a single value"
	}
}
