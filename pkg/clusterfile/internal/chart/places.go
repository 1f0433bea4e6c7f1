package chart

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// place is where a generated value lands.
type place struct {
	Object string `json:"object"`
	Field  string `json:"field"`
	// After is the words before it in the field, once each and nearest first. They tell apart the values in one config file.
	After []string `json:"after,omitempty"`
	// trigger says that a value is there to make something restart or run again.
	trigger bool
}

// contextWords reaches back to the heading of a config file's section.
const contextWords = 128

var (
	word = regexp.MustCompile(`[A-Za-z0-9_+/]+`)
	// checksum matches a digest of 40 digits or more, which follows other content and so is no trigger in itself.
	checksum = regexp.MustCompile(`[0-9a-f]{40}`)
)

// locate fills in the places of each call, by rendering once more with its result altered and seeing what changes.
// So a value is found through any encoding, variable or helper, and no order of calls or name of a file matters.
func (r *release) locate(ctx context.Context, s setting, draft output) error {
	// A name with a generated part is another in each draft, so such an object goes by its template.
	aliases := map[string]string{}
	for i := range draft.calls {
		probe, err := r.execute(ctx, s, func(j int, c call) (string, bool) {
			switch {
			case j >= len(draft.calls) || draft.calls[j].Function != c.Function:
				return "", false
			case j == i:
				return draft.calls[j].altered(), true
			}
			return draft.calls[j].value, true
		})
		if err != nil {
			// The chart checks this value. With no place, it is matched by its order.
			continue
		}
		for _, file := range slices.Sorted(maps.Keys(draft.files)) {
			if draft.files[file] == probe.files[file] {
				continue
			}
			// Mistakes in the draft are reported when it is assembled.
			was, _ := r.parse(file, draft.files[file])
			now, _ := r.parse(file, probe.files[file])
			for j, object := range was.objects[:min(len(was.objects), len(now.objects))] {
				if object.GetName() != now.objects[j].GetName() {
					aliases[r.identify(object)] = object.GetKind() + " of " + file
				}
				draft.calls[i].Places = append(draft.calls[i].Places, r.differences(object, now.objects[j])...)
			}
		}
	}
	for _, c := range draft.calls {
		for i, p := range c.Places {
			c.Places[i].Object = cmp.Or(aliases[p.Object], p.Object)
		}
	}
	return ctx.Err()
}

func (r *release) differences(a, b *unstructured.Unstructured) (places []place) {
	was, now := fieldsOf(a), fieldsOf(b)
	for _, field := range slices.Sorted(maps.Keys(was)) {
		text, other := was[field], now[field]
		if text == other {
			continue
		}
		same := 0
		for same < min(len(text), len(other)) && text[same] == other[same] {
			same++
		}
		// The start of an encoded value may be the same by chance, so the word that the difference is in does not count.
		var after []string
		for _, span := range slices.Backward(word.FindAllStringIndex(text[:same], -1)) {
			if w := text[span[0]:span[1]]; span[1] < same && len(after) < contextWords && !slices.Contains(after, w) {
				after = append(after, w)
			}
		}
		trigger := strings.Contains(field, ".template.metadata.annotations.") && !checksum.MatchString(text) ||
			field == ".metadata.name" && a.GetKind() == "Job"
		places = append(places, place{r.identify(a), field, after, trigger})
	}
	return places
}

// fieldsOf returns an object's values by path, with a Secret's decoded. The items of a list go by
// name, or else share one path, since their positions shift.
func fieldsOf(object *unstructured.Unstructured) map[string]string {
	fields := map[string]string{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				walk(path+"."+key, child)
			}
		case []any:
			for _, item := range value {
				named, _ := item.(map[string]any)
				name, _ := named["name"].(string)
				walk(path+"["+name+"]", item)
			}
		default:
			text := fmt.Sprint(value)
			if key, plain := strings.CutPrefix(path, ".stringData."); plain {
				path = ".data." + key
			} else if object.GetKind() == "Secret" && strings.HasPrefix(path, ".data.") {
				if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
					text = string(decoded)
				}
			}
			fields[path] += text + "\n"
		}
	}
	walk("", object.Object)
	return fields
}
