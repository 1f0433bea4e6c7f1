package facts

import (
	"strings"
	"testing"
)

func TestShortage(t *testing.T) {
	for requests, want := range map[string]string{
		"cpu: 100m, memory: 64Mi": "",
		"cpu: 2000":               "it requests 4k of cpu",
		"memory: 1Pi":             "it requests 2Pi of memory",
	} {
		container := "{resources: {requests: {" + requests + "}}}"
		got := Shortage([]byte("spec: {containers: [" + container + ", " + container + "]}"))
		if before, _, _ := strings.Cut(got, ","); before != want {
			t.Errorf("twice %s: got %q, want %q", requests, got, want)
		}
	}
}
