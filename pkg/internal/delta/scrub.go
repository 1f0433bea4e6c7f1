package delta

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// shortestSecret keeps a value such as 1 from being hidden all over a message.
const shortestSecret = 4

// Scrub returns a message about an object, such as the apiserver's refusal of it, without the values that a description would hide.
func Scrub(object []byte, message string) string {
	secrets := fromJSON(object).secrets(nil)
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		if secret = strings.TrimSpace(secret); len(secret) >= shortestSecret && secret != "true" && secret != "false" && secret != "null" {
			inGo := strconv.Quote(secret)
			inJSON, _ := json.Marshal(secret) // A string always encodes.
			pairs = append(pairs, secret, hidden, inGo[1:len(inGo)-1], hidden, string(inJSON[1:len(inJSON)-1]), hidden)
		}
	}
	return strings.NewReplacer(pairs...).Replace(message)
}

// secrets appends the texts that are hidden in n.
func (n *node) secrets(found []string) []string {
	for _, child := range n.children {
		found = child.secrets(append(found, child.key[secretAt(child.key):]))
	}
	switch {
	case n.shape != scalar || n.exposure == open:
	case n.exposure >= private:
		found = slices.AppendSeq(found, strings.Lines(n.value))
	default:
		for _, l := range n.lines() {
			found = append(found, strings.TrimPrefix(l.real, strings.TrimSuffix(l.shown, hidden)))
		}
	}
	return found
}
