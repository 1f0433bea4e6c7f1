package chart

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// records are all that a rendering took from outside the chart, its values and the other addons. They are stored
// as RenderedChart.Generated, so every later release must read this form.
type records struct {
	calls []call
	// found is what lookup found of the addon's own objects.
	found []*unstructured.Unstructured
}

// lookupRecord stands in the place of a function's name, before an object that was found.
const lookupRecord = "lookup"

// encode gives each record two lines: the call in JSON, and its result with Go's escapes. A support bundle is cleared of
// each line of a secret, so a password is alone on its own.
func (r records) encode() string {
	var b strings.Builder
	write := func(c call) {
		quoted := strconv.QuoteToASCII(c.value)
		b.WriteString(toJSON(c) + "\n" + quoted[1:len(quoted)-1] + "\n")
	}
	for _, c := range r.calls {
		write(c)
	}
	for _, object := range r.found {
		write(call{Function: lookupRecord, value: toJSON(object.Object)})
	}
	return b.String()
}

// decodeRecords quotes nothing in its errors.
func decodeRecords(text string) (r records, err error) {
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines) && (i < len(lines)-1 || lines[i] != ""); i += 2 {
		var c call
		if i+1 == len(lines) || json.Unmarshal([]byte(lines[i]), &c) != nil {
			return records{}, fmt.Errorf("line %d is damaged", i+1)
		}
		if c.value, err = strconv.Unquote(`"` + lines[i+1] + `"`); err != nil {
			return records{}, fmt.Errorf("line %d is damaged", i+2)
		}
		if c.Function != lookupRecord {
			r.calls = append(r.calls, c)
			continue
		}
		object := &unstructured.Unstructured{}
		if object.UnmarshalJSON([]byte(c.value)) != nil {
			return records{}, fmt.Errorf("line %d is damaged", i+2)
		}
		r.found = append(r.found, object)
	}
	return r, nil
}
