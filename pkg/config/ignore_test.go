package config

import "testing"

func TestIgnoreRules(t *testing.T) {
	file := func(rule string) string {
		return minimal + "addons:\n- name: app\n  manifest: '{apiVersion: v1, kind: Namespace, metadata: {name: app}}'\n" +
			"  ignore: [" + rule + "]\n"
	}
	wantRoundTrips(t, mustLoad(t, file(`{kind: ClusterRole, name: "system:a", fields: [rules, metadata.labels]},
    {namespace: a, fields: ["spec.containers[*].image", "metadata.annotations[a.b/c]", data.tls.crt]}`)))
	for rule, want := range map[string]string{
		`{kind: Deployment}`:                              "fields: is required",
		`{kind: deployments.apps, fields: [a]}`:           "kind: …is not a kind",
		`{namespace: "*", fields: [a]}`:                   "namespace: …is not a namespace",
		`{name: "web-*", fields: [a]}`:                    "name: …is not an object's name",
		`{fields: [a, ".spec"]}`:                          "fields[1]: …lacks a key",
		`{fields: ["a[b"]}`:                               "fields[0]: …has brackets",
		`{fields: [kind]}`:                                "fields[0]: …identity",
		`{fields: [metadata]}`:                            "fields[0]: …identity",
		`{fields: ["metadata[*]"]}`:                       "fields[0]: …identity",
		`{fields: ["metadata[name]"]}`:                    "fields[0]: …identity",
		`{fields: [metadata.labels.eyewall.io/addon]}`:    "fields[0]: …identity",
		`{fields: ["metadata.labels[eyewall.io/addon]"]}`: "fields[0]: …identity",
	} {
		_, err := loadWith(file(rule), nil)
		wantErrors(t, err, "c.yaml:6: addons[0].ignore[0]."+want)
	}
}
