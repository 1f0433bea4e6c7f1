package config

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"regexp"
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
	for i, r := range redacted.Registries {
		if r.Password != "" {
			// The second is how it travels in a header.
			hidden = append(hidden, r.Password, base64.StdEncoding.EncodeToString([]byte(r.Username+":"+r.Password)))
			redacted.Registries[i].Password = Hidden
		}
	}
	walkStrings(reflect.ValueOf(redacted), func(text string) string {
		public, secret := publicPart(text)
		if !secret {
			return text
		}
		hidden = append(hidden, strings.TrimPrefix(text, public))
		return public + Hidden
	})
	if corefile := &redacted.Components.CoreDNSSettings.ExtraConfig; *corefile != "" {
		hidden, *corefile = append(hidden, c.Components.CoreDNSSettings.ExtraConfig), Hidden
	}
	for _, section := range redacted.tunings() {
		for i, patch := range section.Patches {
			hidden, section.Patches[i] = append(hidden, variableValues(patch)...), encodeJSON(map[string]string{"patch": Hidden})
		}
	}
	return redacted, hidden
}

var variableValue = regexp.MustCompile(`"value":(` + jsonString.String() + `)`)

// variableValues returns those that a patch sets. The rest of it is names, which a log must keep.
func variableValues(patch []byte) (values []string) {
	for _, match := range variableValue.FindAllSubmatch(patch, -1) {
		var value string
		if json.Unmarshal(match[1], &value) == nil {
			values = append(values, value)
		}
	}
	return values
}

// walkStrings replaces every string in the fields, lists and JSON overlays of v. It skips maps.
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
		if overlay, ok := reflect.TypeAssert[json.RawMessage](v); ok {
			v.SetBytes(replaceInJSON(overlay, replace))
			return
		}
		for i := range v.Len() {
			walkStrings(v.Index(i), replace)
		}
	default:
	}
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// replaceInJSON works on the text, so all else stays as it was written.
func replaceInJSON(data []byte, replace func(string) string) []byte {
	return jsonString.ReplaceAllFunc(data, func(quoted []byte) []byte {
		var text string
		if json.Unmarshal(quoted, &text) == nil {
			if replaced := replace(text); replaced != text {
				return bytes.TrimSpace(encodeJSON(replaced))
			}
		}
		return quoted
	})
}
