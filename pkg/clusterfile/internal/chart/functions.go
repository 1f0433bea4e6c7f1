package chart

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

// unstable names the template functions that give another result each time.
const unstable = "randAlphaNum randAlpha randAscii randNumeric randBytes randInt shuffle uuidv4 now ago bcrypt htpasswd encryptAES " +
	"genPrivateKey genCA genCAWithKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey"

// call is one use of an unstable function.
type call struct {
	Function string `json:"function"`
	// Arguments is a digest of them.
	Arguments string  `json:"arguments"`
	Places    []place `json:"places,omitempty"`
	// value is the result itself if that is text, and else its JSON.
	value string
}

// certificate has the fields of what the gen*Cert and genCA functions return.
type certificate struct{ Cert, Key string }

// answers reports whether c's result will do for another call. A certificate in the last third of its life will not.
func (c call) answers(other call) bool {
	if c.Function != other.Function || c.Arguments != other.Arguments {
		return false
	}
	var pair certificate
	if json.Unmarshal([]byte(c.value), &pair) == nil {
		if block, _ := pem.Decode([]byte(pair.Cert)); block != nil {
			if parsed, err := x509.ParseCertificate(block.Bytes); err == nil {
				return time.Until(parsed.NotAfter) > parsed.NotAfter.Sub(parsed.NotBefore)/3
			}
		}
	}
	return true
}

// oracle may give the result of a rendering's i-th call.
type oracle func(i int, c call) (value string, known bool)

// steadied returns the functions that replace Helm's. The unstable ones ask known first, and add themselves to calls.
func steadied(calls *[]call, known oracle) template.FuncMap {
	original := sprig.TxtFuncMap()
	inZone, _ := original["dateInZone"].(func(string, any, string) string)
	functions := template.FuncMap{
		// Helm's follow the order of a Go map, or the time zone of the operator's machine.
		"keys": func(dicts ...map[string]any) []string {
			keys := []string{}
			for _, dict := range dicts {
				keys = append(keys, slices.Sorted(maps.Keys(dict))...)
			}
			return keys
		},
		"values": func(dict map[string]any) []any {
			values := []any{}
			for _, key := range slices.Sorted(maps.Keys(dict)) {
				values = append(values, dict[key])
			}
			return values
		},
		"date":     func(layout string, date any) string { return inZone(layout, date, "UTC") },
		"htmlDate": func(date any) string { return inZone(time.DateOnly, date, "UTC") },
	}
	original["now"] = func() time.Time { return time.Now().UTC() }
	for name := range strings.FieldsSeq(unstable) {
		functions[name] = recorded(name, reflect.ValueOf(original[name]), calls, known)
	}
	return functions
}

// recorded goes through reflection because the type of Sprig's certificates is not exported.
func recorded(name string, function reflect.Value, calls *[]call, known oracle) any {
	t := function.Type()
	return reflect.MakeFunc(t, func(arguments []reflect.Value) []reflect.Value {
		digest := sha256.New()
		for _, argument := range arguments {
			digest.Write([]byte(toJSON(argument.Interface()) + "\n"))
		}
		c := call{Function: name, Arguments: hex.EncodeToString(digest.Sum(nil)[:12])}
		var results []reflect.Value
		if value, ok := known(len(*calls), c); ok {
			results = resultsOf(t, value)
		}
		if results == nil {
			results = function.Call(arguments)
		}
		if c.value = toJSON(results[0].Interface()); results[0].Kind() == reflect.String {
			c.value = results[0].String()
		}
		*calls = append(*calls, c)
		return results
	}).Interface()
}

// resultsOf returns nil if a function of type t cannot have returned the value.
func resultsOf(t reflect.Type, value string) []reflect.Value {
	result := reflect.New(t.Out(0))
	if t.Out(0).Kind() == reflect.String {
		result.Elem().SetString(value)
	} else if json.Unmarshal([]byte(value), result.Interface()) != nil {
		return nil
	}
	if t.NumOut() == 2 {
		return []reflect.Value{result.Elem(), reflect.Zero(t.Out(1))}
	}
	return []reflect.Value{result.Elem()}
}

// altered returns a result of the same shape that differs wherever a chart may cut it.
func (c call) altered() string {
	var pair certificate
	var moment time.Time
	switch {
	case c.Function == "now" && json.Unmarshal([]byte(c.value), &moment) == nil:
		return toJSON(moment.AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second))
	case c.Function == "randInt":
		number, _ := strconv.Atoi(c.value)
		return strconv.Itoa(number + 1)
	case strings.HasPrefix(c.Function, "gen") && json.Unmarshal([]byte(c.value), &pair) == nil:
		// What lies outside a PEM block leaves it valid, for a chart that parses it.
		return toJSON(certificate{"x\n" + pair.Cert, "x\n" + pair.Key})
	case c.Function == "genPrivateKey":
		return "x\n" + c.value
	}
	altered := strings.Map(func(r rune) rune {
		for _, class := range []string{"0123456789", "abcdef", "ghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"} {
			if i := strings.IndexRune(class, r); i >= 0 {
				return rune(class[(i+1)%len(class)])
			}
		}
		return r
	}, c.value)
	if altered != "" && altered[0] == c.value[0] {
		return "x" + altered[1:]
	}
	return altered
}
