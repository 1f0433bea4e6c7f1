//go:build lab

package release

import (
	"slices"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// expectRestarts checks that the containers with these names were replaced, and that all others still run.
func expectRestarts(t *testing.T, before, after map[string]cluster.Container, names []string) {
	for id, c := range before {
		_, runs := after[id]
		switch wanted := slices.Contains(names, c.Name); {
		case wanted && runs:
			t.Errorf("%s on %s was not restarted", c.Name, c.Host)
		case !wanted && !runs:
			t.Errorf("%s on %s was stopped or restarted", c.Name, c.Host)
		}
	}
}
