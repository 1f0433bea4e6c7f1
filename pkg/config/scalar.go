package config

import (
	"encoding"
	"encoding/json"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

var (
	leadingZero = regexp.MustCompile(`^[-+]?0[\d_]+$`)
	// The quantity parser takes minutes over an exponent of many digits.
	sensibleQuantity = regexp.MustCompile(`^[-+]?[\d.]{1,30}(?:[A-Za-z]{1,2}|[eE][-+]?\d{1,2})?$`)
)

// scalar reads text, a boolean or a number, whether it is quoted or not.
func (d *decoder) scalar(n *yaml.Node, t reflect.Type, path string) any {
	if n.Kind != yaml.ScalarNode {
		d.rejectf(path, `must be a single value, not %s; if it is text, quote it or start a block with "|"`, describe(n))
		return nil
	}
	text := strings.TrimSpace(n.Value)
	switch t.Kind() {
	case reflect.String:
		if n.Tag != document.BinaryTag && !strings.Contains(n.Value, "\x00") {
			return n.Value
		}
		d.rejectf(path, "holds binary data; give plain text")
	case reflect.Bool:
		if value, ok := document.Bool(text); ok {
			return value
		}
		d.rejectf(path, "%s is not a boolean; write true or false", shown(text))
	case reflect.Float32, reflect.Float64:
		if value, err := strconv.ParseFloat(text, t.Bits()); err == nil && !math.IsNaN(value) && !math.IsInf(value, 0) {
			return value
		}
		d.rejectf(path, "%s is not a number; write one such as 0.9", shown(text))
	default:
		return d.integer(text, t, path)
	}
	return nil
}

func (d *decoder) integer(text string, t reflect.Type, path string) any {
	// File modes are the one place where everybody means octal.
	if leadingZero.MatchString(text) && !strings.HasSuffix(strings.ToLower(path), "mode") {
		d.rejectf(path, "%s has a leading zero, so it could be octal or decimal; remove the zero", shown(text))
		return nil
	}
	value, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 0, 64)
	if err != nil {
		d.rejectf(path, "%s is not a whole number; write digits only", shown(text))
		return nil
	}
	if json.Unmarshal(encodeJSON(value), reflect.New(t).Interface()) != nil {
		d.rejectf(path, "%d is out of range; use a value that fits a %s", value, t.Kind())
		return nil
	}
	return value
}

// selfDecoded lets a type read itself, and returns it for its own encoder to spell in the one canonical way.
func (d *decoder) selfDecoded(n *yaml.Node, t reflect.Type, path string) any {
	if t == reflect.TypeFor[metav1.Duration]() {
		if duration, ok := d.selfDecoded(n, reflect.TypeFor[Duration](), path).(*Duration); ok {
			return metav1.Duration{Duration: duration.Std()}
		}
		return nil
	}
	target := reflect.New(t).Interface()
	if t == reflect.TypeFor[resource.Quantity]() || t == reflect.TypeFor[resource.QuantityValue]() {
		if quantity, err := parseQuantity(n.Value); err == nil {
			return quantity
		}
		d.rejectf(path, "%s is not a quantity; write one such as 500m, 2 or 256Mi", shown(n.Value))
		return nil
	}
	if reader, ok := target.(json.Unmarshaler); ok {
		if reader.UnmarshalJSON(encodeJSON(untyped(n))) != nil {
			d.rejectf(path, "is not a valid %s; see the Kubernetes reference for this field", t.Name())
			return nil
		}
		return target
	}
	reader, ok := target.(encoding.TextUnmarshaler)
	if !ok || n.Kind != yaml.ScalarNode {
		d.rejectf(path, "must be a single value, not %s; write it on the same line as its key", describe(n))
		return nil
	}
	if err := reader.UnmarshalText([]byte(n.Value)); err != nil {
		d.rejectf(path, "%v", err)
		return nil
	}
	return target
}

func parseQuantity(text string) (resource.Quantity, error) {
	if text = strings.TrimSpace(text); !sensibleQuantity.MatchString(text) {
		return resource.Quantity{}, resource.ErrFormatWrong
	}
	return resource.ParseQuantity(text)
}

// untyped returns the JSON value of a node that has no Go type to guide it. It reads scalars as
// kubectl does, so that a manifest means the same here and there: an unquoted yes is true.
func untyped(n *yaml.Node) any {
	switch {
	case n.Kind == yaml.MappingNode:
		object := make(map[string]any, len(n.Content)/2)
		for key, value := range document.Pairs(n) {
			object[key.Value] = untyped(value)
		}
		return object
	case n.Kind == yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			list[i] = untyped(item)
		}
		return list
	case document.IsNull(n):
		return nil
	case n.Tag == document.IntTag || n.Tag == document.FloatTag:
		return untypedNumber(n)
	case n.Tag == document.BinaryTag:
		var text string
		if n.Decode(&text) == nil {
			return text
		}
	case n.Style == 0 || n.Tag == document.BoolTag:
		if value, ok := document.Bool(n.Value); ok {
			return value
		}
	}
	return n.Value
}

// untypedNumber returns an int64 where it can, as unstructured objects require.
func untypedNumber(n *yaml.Node) any {
	var whole int64
	if n.Tag == document.IntTag && n.Decode(&whole) == nil {
		return whole
	}
	var number float64
	switch {
	case n.Decode(&number) != nil || math.IsNaN(number) || math.IsInf(number, 0):
		return n.Value
	case number == math.Trunc(number) && math.Abs(number) < 1<<53:
		return int64(number)
	}
	return number
}
