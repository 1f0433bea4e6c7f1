package render

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
)

// document is a JSON object in the making. Objects are built as typed values and become documents
// only to lose what Go's encoding adds, or to take a user's overlay.
type document = map[string]any

// toDocument converts value by way of JSON. Numbers keep their exact text.
func toDocument(value any) (document, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encode %T: %w", value, err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var doc document
	if err := decoder.Decode(&doc); err != nil {
		return nil, fmt.Errorf("read %T as a JSON object: %w", value, err)
	}
	return doc, nil
}

// objectJSON encodes a typed object for server-side apply, in which every field sent is a field owned.
func objectJSON(object any) ([]byte, error) {
	doc, err := toDocument(object)
	if err != nil {
		return nil, err
	}
	delete(doc, "status")
	dropNoise(doc)
	return json.Marshal(doc)
}

// dropNoise removes nulls, and the structs that k8s.io/api encodes even when they are unset. It goes
// by name, because other empty objects, such as an emptyDir, have a meaning.
func dropNoise(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropNoise(item)
		}
	case document:
		for key, field := range value {
			dropNoise(field)
			child, isObject := field.(document)
			alwaysEncoded := key == "metadata" || key == "resources" || key == "strategy" || key == "updateStrategy"
			if field == nil || alwaysEncoded && isObject && len(child) == 0 {
				delete(value, key)
			}
		}
	}
}

// componentConfig returns the fields that are set in ours, with the user's overlays laid over them in order.
func componentConfig[T any](ours *T, overlays ...json.RawMessage) (document, error) {
	doc, err := toDocument(ours)
	if err != nil {
		return nil, err
	}
	unset, err := toDocument(new(T))
	if err != nil {
		return nil, err
	}
	subtract(doc, unset)
	for _, overlay := range overlays {
		if len(overlay) == 0 {
			continue
		}
		patch, err := toDocument(overlay)
		if err != nil {
			return nil, err
		}
		mergePatch(doc, patch)
	}
	return doc, nil
}

// subtract removes from doc whatever is the same in base.
func subtract(doc, base document) {
	for key, field := range doc {
		if reflect.DeepEqual(field, base[key]) {
			delete(doc, key)
		} else if child, ok := field.(document); ok {
			baseChild, _ := base[key].(document)
			subtract(child, baseChild)
		}
	}
}

// mergePatch applies a JSON merge patch (RFC 7386): objects merge, null deletes, all else replaces.
func mergePatch(doc, patch document) {
	for key, field := range patch {
		switch field := field.(type) {
		case nil:
			delete(doc, key)
		case document:
			child, ok := doc[key].(document)
			if !ok {
				child = document{}
			}
			mergePatch(child, field)
			doc[key] = child
		default:
			doc[key] = field
		}
	}
}

// fingerprint hashes a list. Each item is framed, so that no two lists share their bytes.
func fingerprint[T string | []byte](items ...T) string {
	hash := sha256.New()
	for _, item := range items {
		hash.Write(binary.BigEndian.AppendUint64(nil, uint64(len(item))))
		hash.Write([]byte(item))
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
