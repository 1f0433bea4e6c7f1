package delta

import (
	"encoding/base64"
	"encoding/json"
	"strings"
)

// Quote returns one line of another program's words, without the secrets of the given objects, and only up to where it looks secret.
// Unlike the apiserver, such a program has decoded the values of a Secret.
func Quote(message string, objects ...[]byte) string {
	for _, object := range objects {
		message = Scrub(object, Scrub(decoded(object), message))
	}
	return scrubLine(strings.Join(strings.Fields(message), " "))
}

// decoded returns an object that has a Secret's data as stringData. For another kind that is empty.
func decoded(object []byte) []byte {
	var secret struct {
		Kind string
		Data map[string]string
	}
	plain := map[string]string{}
	if json.Unmarshal(object, &secret) == nil && secret.Kind == "Secret" {
		for key, value := range secret.Data {
			// The apiserver stores no value that does not decode.
			text, _ := base64.StdEncoding.DecodeString(value)
			plain[key] = string(text)
		}
	}
	encoded, _ := json.Marshal(map[string]map[string]string{"stringData": plain}) // Strings always encode.
	return encoded
}
