package render_test

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnAddonsNamespace(t *testing.T) {
	addon := func(fields string, objects ...string) string {
		return fmt.Sprintf("\n- {%s, manifest: %q}", fields, strings.Join(objects, "\n---\n"))
	}
	object := func(apiVersion, kind, metadata string) string {
		return "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: " + metadata + "}}"
	}
	const first = "name: a, namespace: team"
	secret, other, team := object("v1", "Secret", "s"), object("v1", "Secret", "t"), object("v1", "Namespace", "team")
	role := object("rbac.authorization.k8s.io/v1", "ClusterRole", "r, namespace: stray")
	definition := "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: d}, " +
		"spec: {group: example.com, names: {kind: Wide}, scope: Cluster}}"
	for _, tc := range []struct{ addons, want string }{
		{addon("name: a", secret, role), "a:s a:stray/r"},
		{addon(first, secret, role, object("v1", "Secret", "t, namespace: other")), "a:team a:team/s a:r a:other/t"},
		{addon(first, secret, team), "a:team/s a:team"},
		{addon(first, secret) + addon("name: b", team), "a:team/s b:team"},
		{addon(first, secret) + addon("name: b, enable: false, keep: true", team), "a:team/s"},
		{addon(first, secret) + addon("name: b, enable: false", team), "a:team a:team/s"},
		{addon(first, secret) + addon("name: b, namespace: team", other), "a:team a:team/s b:team/t"},
		{addon(first+", dependsOn: [b]", secret) + addon("name: b, namespace: team", other), "a:team/s b:team b:team/t"},
		{addon("name: a, namespace: kube-system", secret) + addon("name: b, namespace: default", secret), "a:kube-system/s b:s"},
		{addon(first, object("example.com/v1", "Wide", "w"), object("example.com/v1", "Unknown", "u")) + addon("name: b", definition),
			"a:team a:w a:team/u b:d"},
	} {
		var got []string
		for _, rendered := range addons(t, cluster(t, "addons:"+tc.addons)) {
			for _, data := range rendered.GetObjects() {
				var head metav1.PartialObjectMetadata
				if err := json.Unmarshal(data, &head); err != nil {
					t.Fatal(err)
				}
				if len(rendered.GetName()) == 1 {
					got = append(got, rendered.GetName()+":"+path.Join(head.Namespace, head.Name))
				}
			}
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("got %q, want %q, for:%s", got, tc.want, tc.addons)
		}
	}
}
