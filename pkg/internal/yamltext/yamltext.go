// Package yamltext writes the YAML files that Kubernetes reads, whatever text the user put in them.
package yamltext

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

// FromJSON returns valid JSON as YAML. Kubernetes' converter refuses the control characters that JSON
// leaves unescaped. A value that has one stays JSON, with escapes that a reader of either format takes.
func FromJSON(data []byte) []byte {
	if converted, err := yaml.JSONToYAML(data); err == nil {
		return converted
	}
	var escaped []byte
	for _, r := range string(data) {
		if r > '~' && r <= 0xffff {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return append(escaped, '\n')
}

// Marshal is FromJSON for a Go value.
func Marshal(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return FromJSON(data), nil
}
