package config

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	proxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
)

// field is a key of the file and the type of its value.
type field struct {
	name string
	typ  reflect.Type
}

type fields []field

// fieldsOf lists a struct's keys as encoding/json sees them. A raw Config field gets the type of
// the upstream struct that it stands for.
func fieldsOf(t reflect.Type) fields {
	var list fields
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case name == "" && f.Anonymous:
			list = append(list, fieldsOf(indirect(f.Type))...)
		case name == "" || name == "-":
		case name == "config" && t == reflect.TypeFor[KubeletSettings]():
			list = append(list, field{name, reflect.TypeFor[kubeletv1beta1.KubeletConfiguration]()})
		case name == "config" && t == reflect.TypeFor[KubeProxy]():
			list = append(list, field{name, reflect.TypeFor[proxyv1alpha1.KubeProxyConfiguration]()})
		case name == "components" && t == reflect.TypeFor[Cluster]():
			list = append(list, field{name, reflect.TypeFor[componentSections]()})
		case f.Type == reflect.TypeFor[Recipients]():
			list = append(list, field{name, reflect.TypeFor[[]string]()})
		case name == "patches" && t == reflect.TypeFor[Tuning]():
			list = append(list, field{name, reflect.TypeFor[[]unreadPatch]()})
		default:
			list = append(list, field{name, indirect(f.Type)})
		}
	}
	return list
}

func (list fields) find(name string) (reflect.Type, bool) {
	i := slices.IndexFunc(list, func(f field) bool { return f.name == name })
	if i < 0 {
		return nil, false
	}
	return list[i].typ, true
}

func (list fields) names() []string {
	names := make([]string, len(list))
	for i, f := range list {
		names[i] = f.name
	}
	return names
}

// unknown returns the message for a key that the struct does not have.
func (list fields) unknown(key string) string {
	switch {
	case strings.ContainsAny(key, "\u00a0\u200b\ufeff"):
		return "unknown field; it holds a no-break space or another invisible character, so retype it"
	case strings.ContainsAny(key, ":="):
		return `unknown field; write "key: value", with a colon and a space`
	case slices.Contains(list.names(), "enable") && strings.HasPrefix(key, "disable"):
		return `unknown field; write "enable: false"`
	}
	if closest(key, list.names()) == "" {
		if home := list.homeOf(key); home != "" {
			return "unknown field; indent it under " + home
		}
	}
	return "unknown field; " + suggest(key, list.names())
}

// homeOf returns the sections one level down that have the key, for a line that lost its indentation.
func (list fields) homeOf(key string) string {
	var homes []string
	for _, f := range list {
		if f.typ.Kind() == reflect.Struct && !selfDecoding(f.typ) && slices.Contains(fieldsOf(f.typ).names(), key) {
			homes = append(homes, f.name)
		}
	}
	return strings.Join(homes, " or ")
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// selfDecoding reports whether t reads itself from one value, whatever its kind.
func selfDecoding(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
