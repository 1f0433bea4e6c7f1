package config

import (
	"fmt"
	"testing"
)

// Each of these fields ends up in a path, a flag or the Corefile.
func TestTextCannotBreakOutOfItsPlace(t *testing.T) {
	const pod = `"{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}"`
	load := func(field, text string) error {
		_, err := Load(fmt.Appendf(nil, "name: a\nkubernetesVersion: v1.34.3\n"+field, text), Options{})
		return err
	}
	for _, field := range []string{
		"network: {domain: %q}",
		"apiServer: {hosts: [%q]}",
		"apiServer: {extraFiles: [{name: %q, content: a}]}",
		"images: {registry: %q}",
		"daemonSetTolerations: [%q]",
		"nodePools: [{name: %q}]",
		"nodePools: [{name: a, labels: {%q: a}}]",
		"nodePools: [{name: a, labels: {a: %q}}]",
		"nodePools: [{name: a, taints: [{key: %q, effect: NoSchedule}]}]",
		"nodePools: [{name: a, taints: [{key: a, value: %q, effect: NoSchedule}]}]",
		"staticPods: [{name: %q, pools: [controller], manifest: " + pod + "}]",
		`addons: [{name: %q, manifest: "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"}]`,
	} {
		if err := load(field, "localhost"); err != nil {
			t.Errorf("%s refuses harmless text: %v", field, err)
		}
		for _, text := range []string{"..", "../a", "a/../../b", "a --b", "a\nb", "a,b=c", "a {", "a\x1b[2J", "$(A)"} {
			if load(field, text) == nil {
				t.Errorf("%s accepts %q", field, text)
			}
		}
	}
}
