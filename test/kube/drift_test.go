package kube

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/kube"
)

func TestEveryKindOfEditIsRepaired(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	scaled := func(name string) string { return workload("Deployment", name, name, "replicas: 7,") }
	drifts := map[string]struct {
		detail string
		do     func(name string)
	}{
		"delete":       {"was deleted", func(name string) { c.delete(deployment(name)) }},
		"change-field": {"was edited (other writers: tester)", func(name string) { c.patch(deployment(name), `{spec: {replicas: 7}}`) }},
		"remove-field": {"was edited", func(name string) { c.patch(deployment(name), `{spec: {replicas: null}}`) }},
		"remove-label": {"was edited", func(name string) { c.patch(deployment(name), `{metadata: {labels: null}}`) }},
		"clear-owners": {"was edited",
			func(name string) { c.patch(deployment(name), `{metadata: {managedFields: [{}]}, spec: {replicas: 7}}`) }},
		"scale":         {"was edited", func(name string) { c.kubectl("", "scale", "deployment", name, "--replicas=7") }},
		"edit":          {"kubectl-edit", func(name string) { c.kubectl("", "edit", "deployment", name, "--validate=false") }},
		"replace":       {"kubectl-replace", func(name string) { c.kubectl(scaled(name), "replace", "--validate=false", "-f", "-") }},
		"foreign-apply": {"was edited", func(name string) { c.kubectl(scaled(name), "apply", "--server-side", "--force-conflicts", "-f", "-") }},
	}
	var manifests []string
	for name := range drifts {
		manifests = append(manifests, deployment(name))
	}
	a.apply(c.addon("app", manifests...))
	for name, drift := range drifts {
		state := func() string {
			return c.field(deployment(name), "spec") + c.field(deployment(name), "metadata", "labels")
		}
		want := state()
		a.repairs("Deployment $NS/"+name, drift.detail, func() { drift.do(name) }, func() bool { return state() == want })
	}
}

func TestASecretWrittenAsStringDataIsRepairedAndPruned(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	secret := func(data string) string {
		return `{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: token}, stringData: {` + data + `}}`
	}
	a.apply(c.addon("app", secret("a: one, b: two")))
	a.apply(c.addon("app", secret("a: one")))
	a.repairs("Secret $NS/token", "was edited", func() { c.patch(secret(""), `{data: {a: dHdv}}`) },
		func() bool { return c.field(secret(""), "data") == "map[a:b25l]" })
	if got := a.Repairs()[0]; got.GetAddon() != "app" {
		t.Errorf("the repair is %v, want one in app", got)
	}
}

func TestWhatOthersOwnIsLeftAlone(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	autoscaled := workload("Deployment", "web", "web", "")
	aggregated := `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [],
    aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}}`
	a.apply(c.addon("app", autoscaled, aggregated, configMap("settings", "1")))
	writes := a.writes()
	c.patch(autoscaled, `{spec: {replicas: 5}}`, "scale")
	c.patch(autoscaled, `{status: {replicas: 5}}`, "status")
	c.patch(autoscaled, `{metadata: {annotations: {theirs: x}}}`)
	c.patch(aggregated, `{rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`)
	c.patch(configMap("settings", ""), `{data: {theirs: x}}`)
	c.stays("no repair and no write", func() bool { return len(a.Repairs()) == 0 && a.writes() == writes })

	a.apply(c.addon("app", workload("Deployment", "web", "web", "minReadySeconds: 1,"), configMap("settings", "2")))
	c.wantField("5", autoscaled, "spec", "replicas")
	c.wantField("x", configMap("settings", ""), "data", "theirs")
}

func TestAnObjectHeldByAFinalizerIsMadeAgainOnceGone(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	object := configMap("held", "1")
	a.apply(c.addon("app", object))
	c.patch(object, `{metadata: {finalizers: [example.com/hold]}}`)
	c.delete(object)
	a.awaitAddon("app", pending, "is being deleted")
	a.repairs("ConfigMap $NS/held", "was deleted", func() { c.patch(object, `{metadata: {finalizers: null}}`) },
		func() bool { return c.field(object, "metadata", "labels", kube.AddonLabel) == "app" })
}

func TestAFightIsSlowedDownAndDelaysNoOtherRepair(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	contested, calm := configMap("contested", "ours"), configMap("calm", "1")
	a.apply(c.addon("app", contested, calm))
	writes, began := a.writes(), time.Now()
	for time.Since(began) < quiet {
		c.patch(contested, `{data: {key: theirs}}`)
	}
	if got, limit := a.writes()-writes, 6+int(time.Since(began).Seconds()/2); got > limit {
		t.Errorf("the applier wrote %d times in a fight, want at most %d", got, limit)
	}
	c.delete(calm)
	c.within(promise, "both repaired", func() bool { return c.get(calm) != nil && c.field(contested, "data", "key") == "ours" })
}

func TestOnlyTheLatestRepairsAreKept(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	var manifests []string
	for i := range 18 {
		manifests = append(manifests, configMap(fmt.Sprint("c", i), "1"))
	}
	a.apply(c.addon("app", manifests...))
	for i, manifest := range manifests {
		a.repairs(fmt.Sprint("ConfigMap $NS/c", i), "was deleted", func() { c.delete(manifest) }, func() bool { return c.get(manifest) != nil })
	}
	if got := a.Repairs(); len(got) != 16 || !strings.HasSuffix(got[0].GetObject(), "/c2") {
		t.Errorf("want the latest 16 repairs, oldest first, got %v", got)
	}
}
