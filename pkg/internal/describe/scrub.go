package describe

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// shortestSecret keeps values such as "true" and "400MiB" from being blanked everywhere.
const shortestSecret = 8

// secretShapes match a private key, a join token, a JWT, a bootstrap token, and the value of a flag that is named like a secret.
var secretShapes = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)` +
	// A log's last lines can begin inside a key.
	`|(?:[A-Za-z0-9+/=]{4,}[\s",]+)+-----END [A-Z ]*PRIVATE KEY-----` +
	`|\bew1\.[\w.-]+|\beyJ[\w-]+\.[\w-]+\.[\w-]+|\b[a-z0-9]{6}\.[a-z0-9]{16}\b` +
	`|(?i:(--[\w.-]*(?:secret|password|token)=\\?"?)[^\s"\\]+)`)

// Scrubber returns a function that blanks known secrets, plain or quoted, and anything shaped like one.
func Scrubber(known []string) func(string) string {
	var pairs []string
	// A log may show one line of a file.
	known = append(strings.Split(strings.Join(known, "\n"), "\n"), known...)
	// The longest go first, since one may begin with another.
	for _, secret := range slices.SortedFunc(slices.Values(known), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		if secret = strings.TrimSpace(secret); len(secret) >= shortestSecret {
			quoted := strconv.Quote(secret)
			pairs = append(pairs, secret, config.Hidden, quoted[1:len(quoted)-1], config.Hidden)
		}
	}
	exact := strings.NewReplacer(pairs...)
	return func(text string) string {
		return secretShapes.ReplaceAllString(exact.Replace(text), "${1}"+config.Hidden)
	}
}
