package describe

import (
	"strings"
	"testing"
)

func TestPartsOfSecretsAreScrubbed(t *testing.T) {
	scrub := Scrubber([]string{"first-hunter2,alice,1\nsecond-hunter2,bob,2\n"})
	for _, text := range []string{
		"cannot parse second-hunter2,bob,2 in the file",
		"MHcCAQEEIhunter2\nAwEHoUQDQgAE==\n-----END EC PRIVATE KEY-----\n",
		`"log": ["MHcCAQEEIhunter2", "AwEHoUQDQgAE==", "-----END EC PRIVATE KEY-----"]`,
	} {
		if got := scrub(text); strings.Contains(got, "hunter2") {
			t.Errorf("a secret is left in %q", got)
		}
	}
}
