package config

import (
	"reflect"
	"strings"
)

// Hidden stands for a secret.
const Hidden = "(hidden-by-eyewall)"

// Redacted returns a copy without what Diff hides, and the texts that it lacks.
func (c *Cluster) Redacted() (redacted *Cluster, hidden []string) {
	redacted = c.Clone()
	for _, content := range redacted.Contents() {
		hidden, *content = append(hidden, *content), Hidden
	}
	for _, pod := range redacted.controlPlane() {
		for name, value := range pod.ExtraEnv {
			hidden, pod.ExtraEnv[name] = append(hidden, value), Hidden
		}
	}
	walkStrings(reflect.ValueOf(redacted), func(text string) string {
		match := secretValue.FindStringSubmatch(text)
		if match == nil {
			return text
		}
		hidden = append(hidden, strings.TrimPrefix(text, match[1]))
		return match[1] + Hidden
	})
	return redacted, hidden
}

// walkStrings replaces every string in the fields and lists of v, so a field that is added later is covered.
func walkStrings(v reflect.Value, replace func(string) string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(replace(v.String()))
	case reflect.Pointer:
		if !v.IsNil() {
			walkStrings(v.Elem(), replace)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				walkStrings(value, replace)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			walkStrings(v.Index(i), replace)
		}
	default:
	}
}
