package kube

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// write sets the field at a JSON pointer, as the program called writer.
func (c *cluster) write(writer, manifest, pointer, value string, subresource ...string) {
	c.Helper()
	client, object := c.locate(manifest)
	patch := c.json(fmt.Sprintf(`[{op: add, path: %q, value: %s}]`, pointer, value))
	options := metav1.PatchOptions{FieldManager: writer}
	_, err := client.Patch(c.Context(), object.GetName(), types.JSONPatchType, patch, options, subresource...)
	c.ok(err)
}

func (c *cluster) holds(manifest, text string) bool {
	return strings.Contains(string(must(c.get(manifest).MarshalJSON())), text)
}

func (a *applier) wantNoRepairs() {
	a.c.Helper()
	if got := a.Repairs(); len(got) > 0 {
		a.c.Errorf("repairs are %v, want none", got)
	}
}

func caBundle() string { return base64.StdEncoding.EncodeToString(newAuthority().pem) }

func TestWhatAControllerFillsInStays(t *testing.T) {
	c := newCluster(t)
	const meta = `labels: {release: RELEASE}`
	const service = `service: {namespace: $NS, name: absent}`
	const hooks = `{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: $NS, ` + meta + `},
    webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], rules: [],
      clientConfig: {caBundle: %q, ` + service + `}}]}`
	dummy, injected, own := caBundle(), caBundle(), caBundle()
	objects := []struct{ manifest, pointer string }{
		{`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$NS.example.com, ` + meta + `},
      spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}],
      conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: GIVEN, ` + service + `}}}}}`,
			"/spec/conversion/webhook/clientConfig/caBundle"},
		{fmt.Sprintf(hooks, "Validating", "GIVEN"), "/webhooks/0/clientConfig/caBundle"},
		{fmt.Sprintf(hooks, "Mutating", "Cg=="), "/webhooks/0/clientConfig/caBundle"},
		{`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.api.$NS.example.com, ` + meta + `}, spec: {
      group: api.$NS.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, caBundle: GIVEN, ` + service + `}}`,
			"/spec/caBundle"},
		{`{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: tls, ` + meta + `}, stringData: {tls.crt: ""}}`, "/data/tls.crt"},
		{`{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: bare, ` + meta + `}, data: {}}`, ""},
		{`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: ca, ` + meta + `}, data: {ca.crt: "", b: ""}}`, "/data/ca.crt"},
	}
	addon := func(release, given string) *pb.Addon {
		var manifests []string
		for _, o := range objects {
			manifests = append(manifests, strings.NewReplacer("RELEASE", release, "GIVEN", given).Replace(o.manifest))
		}
		return c.addon("app", manifests...)
	}
	const rules = `[{apiGroups: [$NS.example.com], apiVersions: [v1], resources: [gadgets], operations: [CREATE]}]`
	kept := func() bool {
		for _, o := range objects {
			if !c.holds(o.manifest, injected) {
				c.Logf("the injected value is gone from %.90s", o.manifest)
				return false
			}
		}
		return c.holds(objects[1].manifest, "gadgets")
	}
	a := c.newApplier()
	a.apply(addon("one", dummy))
	defer c.delete(objects[0].manifest)
	for _, o := range objects {
		if o.pointer == "" {
			c.write("injector", o.manifest, "/data", `{ca.crt: `+injected+`}`)
		} else {
			c.write("injector", o.manifest, o.pointer, injected)
		}
	}
	c.write("injector", objects[1].manifest, "/webhooks/0/rules", rules)
	c.stays("the injected values", kept)
	a.wantNoRepairs()

	for _, o := range objects {
		c.write("kubectl-edit", o.manifest, "/metadata/labels/release", "edited")
		c.eventually("a repair", func() bool { return c.field(o.manifest, "metadata", "labels", "release") == "one" })
	}
	if !kept() {
		t.Fatal("a repair of another field undid an injection")
	}
	// A new applier sends every object, as a full pass does.
	a = a.successor()
	for _, release := range []string{"one", "two"} {
		if a.apply(addon(release, dummy)); !kept() {
			t.Fatalf("a new applier undid an injection with release %s", release)
		}
	}

	a = a.successor()
	a.apply(addon("two", own))
	for _, o := range objects {
		if changed := strings.Contains(o.manifest, "GIVEN"); c.holds(o.manifest, own) != changed || c.holds(o.manifest, injected) == changed {
			t.Errorf("after the manifest changed its own CA: %v", c.get(o.manifest))
		}
	}
	a.repairs("ValidatingWebhookConfiguration $NS", "was edited", func() { c.write("tester", objects[1].manifest, objects[1].pointer, `""`) },
		func() bool { return c.holds(objects[1].manifest, own) })
	a.repairs("ConfigMap $NS/ca", "kubectl-edit", func() { c.write("kubectl-edit", objects[6].manifest, "/data/b", "typed") },
		func() bool { return !c.holds(objects[6].manifest, "typed") })
	a.apply()
}

func TestAnAutoscalersCountStays(t *testing.T) {
	c := newCluster(t)
	const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {namespace: $NS, name: web},
    spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`
	web, db := deployment("web"), workload("StatefulSet", "db", "db", "")
	addon := func(spec string, more ...string) *pb.Addon {
		return c.addon("app", append(more, workload("Deployment", "web", "web", spec), workload("StatefulSet", "db", "db", spec))...)
	}
	counts := func() string { return c.field(web, "spec", "replicas") + " " + c.field(db, "spec", "replicas") }
	want := func(after, want string) {
		t.Helper()
		if got := counts(); got != want {
			t.Fatalf("after %s the counts are %s, want %s", after, got, want)
		}
	}
	scale := func() {
		c.write("kube-controller-manager", web, "/spec/replicas", "7", "scale")
		c.write("another-autoscaler", db, "/spec/replicas", "5", "scale")
	}
	a := c.newApplier()
	a.apply(addon("replicas: 2,", autoscaler))
	scale()
	c.stays("the counts", func() bool { return counts() == "7 5" })
	a.wantNoRepairs()
	a.repairs("Deployment $NS/web", "kubectl-edit", func() { c.kubectl("", "edit", "deployment", "web", "--validate=false") },
		func() bool { return c.holds(web, "app:1") })
	want("a repair", "7 5")
	a.repairs("Deployment $NS/web", "was edited", func() { c.kubectl("", "scale", "deployment", "web", "--replicas=8") },
		func() bool { return counts() == "2 5" })

	a.stop()
	scale()
	a = a.successor()
	a.apply(addon("replicas: 2,", autoscaler))
	want("a new applier", "7 5")
	a.apply(addon("replicas: 2, minReadySeconds: 1,", autoscaler))
	want("a change to another field", "7 5")
	a.apply(addon("replicas: 3,", autoscaler))
	want("a new count in the manifest", "7 3")
	a.apply(addon("replicas: 3, minReadySeconds: 1,"))
	want("the autoscaler left the addon", "3 3")

	c.create(strings.Replace(autoscaler, "name: web},", `name: keda,
    ownerReferences: [{apiVersion: example.com/v1, kind: Scaler, name: s, uid: u, controller: true}]},`, 1))
	c.write("keda", web, "/spec/replicas", "0", "scale")
	a.repairs("StatefulSet $NS/db", "was edited", func() { c.kubectl("", "scale", "statefulset", "db", "--replicas=0") },
		func() bool { return counts() == "0 3" })
	a.apply(addon("replicas: 3,"))
	want("a scaling to zero", "0 3")
}

func TestIgnoredFieldsAreSetOnceAndThenLeft(t *testing.T) {
	c := newCluster(t)
	web := func(containers, seconds string) string {
		return `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: $NS, name: web, annotations: {example.com/a: given, b: given}},
      spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [` + containers + `],
      tolerations: [{key: k, operator: Exists, effect: NoExecute, tolerationSeconds: ` + seconds + `}]}}}}`
	}
	first := web(`{name: main, image: "app:1"}, {name: side, image: "side:1"}`, "1")
	secret := `{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: s, labels: {l: given}}, stringData: {a.b: given}}`
	addon := func(deployment, value string) *pb.Addon {
		addon := c.addon("app", deployment, secret, configMap("free", value), configMap("held", value))
		addon.Ignore = []*pb.IgnoreRule{
			{Kind: "Deployment", Fields: []string{
				"spec.template.spec.containers[*].image", "metadata.annotations[example.com/a]", "spec.template.spec.tolerations[0].key",
			}},
			{Kind: "ConfigMap", Namespace: c.ns, Name: "free", Fields: []string{"data"}},
			{Kind: "Secret", Fields: []string{"stringData.a.b", "metadata.labels"}},
		}
		return addon
	}
	a := c.newApplier()
	a.apply(addon(first, "1"))
	c.wantField("given", first, "metadata", "annotations", "example.com/a")
	c.write("updater", first, "/spec/template/spec/containers/0/image", `"app:9"`)
	c.write("updater", first, "/spec/template/spec/tolerations/0/key", "theirs")
	c.patch(first, `{metadata: {annotations: {example.com/a: null}}}`)
	c.patch(configMap("free", ""), `{data: {key: theirs, more: theirs}}`)
	c.patch(secret, `{data: {a.b: dHdv}}`)
	left := func() bool {
		return c.holds(first, "app:9") && c.holds(first, "side:1") && c.holds(first, `"key":"theirs"`) &&
			c.field(first, "metadata", "annotations") == "map[b:given]" && c.field(secret, "data") == "map[a.b:dHdv]" &&
			c.field(configMap("free", ""), "data") == "map[key:theirs more:theirs other:x]"
	}
	c.stays("the ignored fields", left)
	a.wantNoRepairs()
	a.repairs("Deployment $NS/web", "was edited",
		func() { c.write("tester", first, "/spec/template/spec/tolerations/0/tolerationSeconds", "5") },
		func() bool { return c.holds(first, `"tolerationSeconds":1`) })
	a.repairs("ConfigMap $NS/held", "was edited", func() { c.patch(configMap("held", ""), `{data: {key: theirs}}`) },
		func() bool { return c.field(configMap("held", ""), "data", "key") == "1" })
	a.repairs("Secret $NS/s", "was edited", func() { c.patch(secret, `{metadata: {labels: null}}`) },
		func() bool { return c.field(secret, "metadata", "labels") == "map[eyewall.io/addon:app]" })

	a = a.successor()
	a.apply(addon(web(`{name: new, image: "new:1"}, {name: main, image: "app:2"}, {name: side, image: "side:2"}`, "2"), "2"))
	if !left() || !c.holds(first, "new:1") || !c.holds(first, `"tolerationSeconds":2`) {
		t.Errorf("after a change: %v\n%v", c.get(first), c.get(configMap("free", "")))
	}
	a.repairs("ConfigMap $NS/free", "was deleted", func() { c.delete(configMap("free", "")) },
		func() bool { return c.field(configMap("free", ""), "data", "key") == "2" })
}

func TestAFightIsReportedUntilItEnds(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	const image = "/spec/template/spec/containers/0/image"
	web := deployment("web")
	secret := `{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: s}, stringData: {tls.key: our-value, other: x}}`
	deleted, stripped := configMap("deleted", "1"), configMap("stripped", "1")
	app, keys, unnamed := c.addon("app", web), c.addon("keys", secret), c.addon("unnamed", deleted, stripped)
	a.apply(app, keys, unnamed)
	for range 5 {
		c.delete(deleted)
		c.patch(stripped, `{data: {key: null}}`)
		c.eventually("a repair", func() bool { return c.get(deleted) != nil && c.field(stripped, "data", "key") == "1" })
	}
	a.await("the fights with no known writer", func(s *pb.ApplierStatus) bool {
		got := addonIn(s, "unnamed").GetFights()
		return len(got) == 2 && strings.Contains(got[0], "/deleted: another writer keeps deleting it") &&
			strings.Contains(got[1], "/stripped: another writer keeps changing data.key,")
	})
	const theirs = "dGhlaXItdmFsdWU="
	round := func() {
		c.eventually("a repair", func() bool { return c.holds(web, "app:1") && !c.holds(secret, theirs) })
		c.write("updater", web, image, `"app:9"`)
		c.write("rotator", secret, "/data/tls.key", theirs)
	}
	for range 5 {
		if got := a.addon("keys").GetFights(); len(got) > 0 {
			t.Fatalf("a few edits count as a fight: %v", got)
		}
		round()
	}
	c.eventually("two fights", func() bool { return len(a.addon("app").GetFights()) == 1 && len(a.addon("keys").GetFights()) == 1 })
	want := c.expand(`Secret $NS/s: rotator keeps changing data[tls.key], so its repairs are slowed; stop that, or give the addon ` +
		`ignore: [{kind: Secret, namespace: "$NS", name: "s", fields: ["data[tls.key]"]}]`)
	if got := a.addon("keys"); got.GetFights()[0] != want || got.GetState() != applied || !got.GetAvailable() {
		t.Errorf("the status is %v, want it available and with the fight %s", got, want)
	}

	_, rule, _ := strings.Cut(a.addon("app").GetFights()[0], "ignore: ")

	round()
	round()
	c.patch(secret, `{data: {other: eQ==}}`)
	c.within(promise, "the repair of an edit to another field", func() bool { return c.field(secret, "data", "other") == "eA==" })
	var repairs []*pb.Repair
	c.eventually("the seventh repair", func() bool {
		repairs = slices.DeleteFunc(a.Repairs(), func(r *pb.Repair) bool { return !strings.HasPrefix(r.GetObject(), "Deployment") })
		return len(repairs) == 7
	})
	// The limit on all repairs would allow one after two seconds.
	if pause := repairs[6].GetTime().AsTime().Sub(repairs[5].GetTime().AsTime()); pause < 4*time.Second {
		t.Errorf("the second pause was of %s", pause)
	}

	// One fight is ended by the rule that its report gives, and the other by its writer giving up.
	app = c.addon("app", web)
	c.ok(yaml.Unmarshal([]byte(rule), &app.Ignore))
	if got := app.GetIgnore()[0].GetFields(); !slices.Equal(got, []string{"spec.template.spec.containers[main].image"}) {
		t.Errorf("the report names the fields %v", got)
	}
	a.apply(app, keys, unnamed)
	c.write("updater", web, image, `"app:10"`)
	a.await("peace", func(s *pb.ApplierStatus) bool { return len(addonIn(s, "keys").GetFights()) == 0 })
	if !c.holds(web, "app:10") || len(a.addon("app").GetFights()) > 0 {
		t.Errorf("the rule did not end the fight: %v", a.addon("app"))
	}
}
