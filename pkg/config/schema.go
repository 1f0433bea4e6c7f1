package config

import (
	_ "embed"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// schemaHelp has a line for each documented field: its key as schemaKey spells it, a tab, and what docs/cluster-file.md says.
//
//go:embed schema_help.txt
var schemaHelp string

// The spellings that the loader reads as a boolean, a number and a duration, although YAML calls them text.
const (
	booleanText  = `^\s*([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]|[Yy]([Ee][Ss])?|[Nn][Oo]?|[Oo]([Nn]|[Ff][Ff]))\s*$`
	integerText  = `^\s*[-+]?([0-9_]+(\.0)?|0[BbOoXx][0-9A-Fa-f_]+)\s*$`
	numberText   = `^\s*[-+]?[0-9.][-+0-9.Ee]*\s*$`
	durationText = `^\s*[-+]?(0|([0-9.]+(ns|us|µs|ms|s|m|h|d))+)\s*$`
)

// jsonSchema is the part of JSON Schema's draft 7 that a cluster file needs. It is the draft that editors know best.
type jsonSchema struct {
	Draft       string                 `json:"$schema,omitempty"`
	Title       string                 `json:"title,omitempty"`
	Description string                 `json:"description,omitempty"`
	Type        []string               `json:"type,omitempty"`
	Enum        []*string              `json:"enum,omitempty"`
	Pattern     string                 `json:"pattern,omitempty"`
	Minimum     *int                   `json:"minimum,omitempty"`
	Maximum     *int                   `json:"maximum,omitempty"`
	Required    []string               `json:"required,omitempty"`
	Items       *jsonSchema            `json:"items,omitempty"`
	Properties  map[string]*jsonSchema `json:"properties,omitempty"`
	Patterned   map[string]*jsonSchema `json:"patternProperties,omitempty"`
	// Others is false, or the schema of the keys that Properties does not have.
	Others any `json:"additionalProperties,omitempty"`
}

// Schema returns a JSON Schema of the cluster file, for editors. It knows every field and its type, but not the rules
// between fields, so Load refuses some files that it passes.
func Schema() []byte {
	help := map[string]string{}
	for line := range strings.Lines(schemaHelp) {
		key, text, _ := strings.Cut(strings.TrimSpace(line), "\t")
		help[key] = text
	}
	root := schemaOf(reflect.TypeFor[Cluster](), help)
	root.Draft, root.Title = "http://json-schema.org/draft-07/schema#", "Eyewall cluster file"
	root.Patterned = map[string]*jsonSchema{"^x-": {Description: "Ignored, to hold YAML anchors."}}
	return encodeJSON(root)
}

// schemaOf follows decoder.value case by case.
func schemaOf(t reflect.Type, help map[string]string) *jsonSchema {
	switch t = indirect(t); {
	case t == reflect.TypeFor[Taint]():
		s := objectSchema(t, help)
		s.Type, s.Pattern = append(s.Type, "string"), ":"
		return s
	case t == reflect.TypeFor[Prefixes]():
		return &jsonSchema{Type: []string{"string", "array"}, Items: &jsonSchema{Type: []string{"string"}}}
	case t == reflect.TypeFor[Duration]() || t == reflect.TypeFor[metav1.Duration]():
		// Zero alone needs no unit.
		return &jsonSchema{Type: []string{"string", "integer"}, Pattern: durationText, Minimum: new(0), Maximum: new(0)}
	case t == reflect.TypeFor[unreadPatch]():
		return &jsonSchema{Type: []string{"object"}}
	case t == reflect.TypeFor[json.RawMessage]():
		return &jsonSchema{}
	case selfDecoding(t):
		return &jsonSchema{Type: []string{"string", "number"}}
	case t.Kind() == reflect.Struct:
		return objectSchema(t, help)
	case t.Kind() == reflect.Map:
		values := schemaOf(t.Elem(), help)
		if t.Elem().Kind() == reflect.String {
			values.mayBeEmpty()
		}
		return &jsonSchema{Type: []string{"object"}, Others: values}
	case t.Kind() == reflect.Slice:
		return &jsonSchema{Type: []string{"array"}, Items: schemaOf(t.Elem(), help)}
	case t.Kind() == reflect.String:
		return &jsonSchema{Type: []string{"string", "number", "boolean"}}
	case t.Kind() == reflect.Bool:
		return &jsonSchema{Type: []string{"boolean", "string"}, Pattern: booleanText}
	case t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64:
		return &jsonSchema{Type: []string{"number", "string"}, Pattern: numberText}
	}
	return &jsonSchema{Type: []string{"integer", "string"}, Pattern: integerText}
}

func objectSchema(t reflect.Type, help map[string]string) *jsonSchema {
	s := &jsonSchema{Type: []string{"object"}, Properties: map[string]*jsonSchema{}, Others: false, Required: requiredFields[t]}
	for _, f := range fieldsOf(t) {
		key := schemaKey(t, f.name)
		property := schemaOf(f.typ, help)
		property.Description = help[key]
		for _, choice := range keywordFields[key] {
			property.Enum = append(property.Enum, &choice)
		}
		if !slices.Contains(s.Required, f.name) {
			property.mayBeEmpty()
		}
		s.Properties[f.name] = property
	}
	return s
}

// mayBeEmpty allows a key with nothing after it.
func (s *jsonSchema) mayBeEmpty() {
	if s.Type != nil {
		s.Type = append(s.Type, "null")
	}
	if s.Enum != nil {
		s.Enum = append(s.Enum, nil)
	}
}

func schemaKey(t reflect.Type, field string) string { return t.Name() + "." + field }

var requiredFields = map[reflect.Type][]string{
	reflect.TypeFor[Cluster]():    {"name", "kubernetesVersion"},
	reflect.TypeFor[NodePool]():   {"name"},
	reflect.TypeFor[Taint]():      {"key", "effect"},
	reflect.TypeFor[File]():       {"name"},
	reflect.TypeFor[Volume]():     {"hostPath", "mountPath"},
	reflect.TypeFor[Zone]():       {"name", "forward"},
	reflect.TypeFor[Registry]():   {"name"},
	reflect.TypeFor[Window]():     {"start", "length"},
	reflect.TypeFor[StaticPod]():  {"name"},
	reflect.TypeFor[Addon]():      {"name"},
	reflect.TypeFor[IgnoreRule](): {"fields"},
}

// keywordFields are those that take one of a few words.
var keywordFields = map[string][]string{
	"Cluster.apiVersion":    {APIVersion},
	"Cluster.kind":          {Kind},
	"Cluster.cloudProvider": {"", "external"},
	"Network.provider":      providers,
	"KubeProxy.mode":        proxyModes,
	"Kubelet.identity":      kubeletIdentities,
	"Taint.effect":          taintEffects,
	"PodSecurity.enforce":   securityLevels,
	"PodSecurity.warn":      securityLevels,
	"PodSecurity.audit":     securityLevels,
}
