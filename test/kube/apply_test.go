package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestNamespacesAndCRDsComeBeforeTheirObjects(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	inner := configMapIn("$NS-inner", "inner", "1")
	a.apply(c.addon("app", widget, inner, widgetCRD, namespace("$NS-inner")))
	for _, manifest := range []string{widget, inner, widgetCRD} {
		c.wantField("app", manifest, "metadata", "labels", kube.AddonLabel)
	}
	a.repairs("Widget $NS/w", "was edited", func() { c.patch(widget, `{size: 2}`) }, func() bool { return c.field(widget, "size") == "1" })
}

func TestObjectsLandInTheScopeOfTheirKind(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	role := `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS%s}}`
	a.apply(c.addon("app", configMapIn("", "$NS", "1"), fmt.Sprintf(role, ", namespace: ignored"), deployment("web")))
	c.wantField("map[app:web]", deployment("web"), "spec", "template", "metadata", "labels")
	spelledOut := []string{configMapIn("default", "$NS", "1"), fmt.Sprintf(role, "")}
	c.wantExists(true, spelledOut...)

	uids := func() string {
		return c.field(spelledOut[0], "metadata", "uid") + c.field(spelledOut[1], "metadata", "uid")
	}
	before := uids()
	a.apply(c.addon("app", spelledOut...))
	if uids() != before || len(a.Repairs()) > 0 {
		t.Errorf("another spelling of the same objects pruned them; repairs: %v", a.Repairs())
	}
	a.apply()
	c.wantExists(false, spelledOut...)
}

func TestAnAddonWaitsForTheNamespaceAndCRDOfAnother(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	user := c.addon("user", configMapIn("$NS-base", "inner", "1"), widget)
	a.set(user)
	a.awaitAddon("user", pending, "namespace $NS-base does not exist")
	a.apply(user, c.addon("base", namespace("$NS-base"), widgetCRD))
	c.wantExists(true, widget)
}

func TestAnInvalidAddonFailsAndBlocksNoOther(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	a.set(
		c.addon(bundle.CoreAddon, configMap("Bad_Name", "1")),
		c.addon("typo", workload("Deployment", "web", "web", "replicaz: 2,"), configMap("sibling", "1")),
		&pb.Addon{Name: "garbage", Objects: [][]byte{[]byte("{")}},
		c.addon("good", configMap("good", "1")))
	// Were these merely retried, they would first show as pending with the reason.
	reasons := map[string]string{bundle.CoreAddon: "metadata.name", "typo": "replicaz", "garbage": "object 1 is not a JSON object"}
	for name, reason := range reasons {
		a.await(name+" refused", func(s *pb.ApplierStatus) bool { return strings.Contains(addonIn(s, name).GetMessage(), reason) })
		if got := a.addon(name); got.GetState() != failed {
			t.Errorf("an invalid addon did not fail at once: %v", got)
		}
	}
	a.awaitAvailable("good")
	c.wantExists(true, configMap("sibling", ""))
	var names []string
	for _, addon := range a.Status().GetAddons() {
		names = append(names, addon.GetName())
	}
	if !slices.IsSorted(names) {
		t.Errorf("addons are not sorted: %v", names)
	}
}

func TestASlowAddonBlocksNoOther(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	// A webhook that takes connections and never answers.
	hook := listen()
	defer hook.Close()
	stuck := `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [{
    name: stuck.example.com, clientConfig: {url: "https://` + hook.Addr().String() + `"}, timeoutSeconds: 30,
    sideEffects: None, admissionReviewVersions: [v1],
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE]}]}]}`
	c.create(stuck)
	defer c.delete(stuck)
	account := `{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: $NS, name: slow}}`
	c.eventually("the webhook in force", func() bool { return c.hangs(account) })

	slow := c.addon("slow", account)
	a.set(slow, c.addon("quick", configMap("quick", "1")))
	a.awaitAvailable("quick")
	a.set(slow, c.addon("quick", configMap("quick", "2")))
	a.awaitAvailable("quick")
	if got := a.addon("slow"); got.GetMessage() != "not yet applied" {
		t.Errorf("the slow addon's first request should still be under way: %v", got)
	}
}

// hangs reports whether a trial create of the object gets no answer for a while.
func (c *cluster) hangs(manifest string) bool {
	ctx, cancel := context.WithTimeout(c.Context(), quiet)
	defer cancel()
	client, object := c.locate(manifest)
	_, err := client.Create(ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return errors.Is(err, context.DeadlineExceeded)
}

func TestABrokenAggregatedAPIBlocksOnlyItsOwnKinds(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	broken := `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.broken.$NS.example.com}, spec: {
    group: broken.$NS.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: $NS, name: absent}}}`
	c.create(broken)
	defer c.delete(broken)
	a.set(c.addon("app", widgetCRD, widget), c.addon("victim", `{apiVersion: broken.$NS.example.com/v1, kind: Thing, metadata: {name: x}}`))
	a.awaitAvailable("app")
	a.await("the victim's reason", func(s *pb.ApplierStatus) bool {
		return strings.Contains(addonIn(s, "victim").GetMessage(), "Thing x: discover /apis/broken")
	})
}

func TestAnImmutableChangeIsReportedAndNotForced(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	for _, kind := range []struct{ manifest, before, after, field string }{
		{workload("Deployment", "web", "VALUE", ""), "old", "new", "spec.selector"},
		{`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: $NS, name: b},
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: VALUE}}`, "old", "new", "roleRef"},
		{`{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: s}, spec: {clusterIP: VALUE, ports: [{port: 53}]}}`,
			"10.3.0.76", "10.3.0.77", "spec.clusterIP"},
	} {
		before, after := strings.ReplaceAll(kind.manifest, "VALUE", kind.before), strings.ReplaceAll(kind.manifest, "VALUE", kind.after)
		a.apply(c.addon("app", before))
		uid := c.field(before, "metadata", "uid")
		a.set(c.addon("app", after))
		a.awaitAddon("app", failed, "delete the object and Eyewall makes it again")
		if got := a.addon("app").GetMessage(); !strings.Contains(got, kind.field) {
			t.Errorf("the message does not name %s: %s", kind.field, got)
		}
		c.wantField(uid, before, "metadata", "uid")
		c.delete(before)
		a.awaitAddon("app", applied, "")
	}
	a.apply()
}

func TestMessagesAreShortAndQuoteNoSecret(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	secret := `{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: %s}, %s}`
	addons := []*pb.Addon{
		c.addon("mistyped", fmt.Sprintf(secret, "a", `data: {password: 987654321}`)),
		c.addon("misplaced", fmt.Sprintf(secret, "b", `data: "987654321"`)),
		c.addon("unquoted", fmt.Sprintf(secret, "c", `stringData: {password: 987654321}`)),
		c.addon("malformed", fmt.Sprintf(secret, "d", `type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "987654321"}`)),
		c.addon("wordy", `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: e, labels: {a: `+strings.Repeat("é", 9000)+`}}}`),
	}
	a.set(addons...)
	for _, addon := range addons {
		a.awaitAddon(addon.GetName(), failed, "")
		if got := a.addon(addon.GetName()).GetMessage(); strings.Contains(got, "987654321") || len(got) > 1000 {
			t.Errorf("unfit message: %s", got)
		}
	}
	if _, err := proto.Marshal(a.Status()); err != nil {
		t.Errorf("the status does not encode: %v", err)
	}
}

func TestTwoAddonsNeverFightOverOneObject(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	second := c.addon("second", configMap("both", "2"))
	a.set(c.addon("first", configMap("both", "1")), second, c.addon("twin", configMap("both", "1")))
	a.awaitAvailable("first")
	a.awaitAvailable("twin")
	a.awaitAddon("second", failed, "addon first already defines it differently")
	c.wantField("1", configMap("both", ""), "data", "key")
	a.apply(second)
	c.wantField("2", configMap("both", ""), "data", "key")
}

func TestChangesArePendingAsSoonAsSetReturns(t *testing.T) {
	c := newCluster(t)
	// Holding the requests keeps the applier from finishing before the test has looked.
	var hold atomic.Bool
	f := c.newFront(func(_ http.ResponseWriter, r *http.Request) bool {
		if hold.Load() && r.Method == http.MethodGet && r.URL.Path != "/readyz" {
			<-r.Context().Done()
			return true
		}
		return false
	})
	a := c.newApplier()
	a.endpoint.Url = f.url
	same := c.addon("same", configMap("same", "1"))
	a.apply(same, c.addon("changed", configMap("changed", "1")), c.addon("removed", configMap("removed", "1")),
		c.addon("kept", configMap("kept", "1")))
	hold.Store(true)
	a.set(same, c.addon("changed", configMap("changed", "2")), &pb.Addon{Name: "kept", Keep: true})
	status := a.Status()
	for name, want := range map[string]pb.AddonState{"same": applied, "changed": pending, "removed": pending, "kept": pending} {
		if got := addonIn(status, name); got.GetState() != want || got.GetAvailable() != (want == applied) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
}

func TestNothingIsWrittenWithoutNeed(t *testing.T) {
	c := newCluster(t)
	manifests := []string{
		widgetCRD, widget, configMap("settings", "1"), deployment("web"), workload("DaemonSet", "agent", "agent", ""),
		workload("StatefulSet", "db", "db",
			"volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],"),
		`{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: token}, stringData: {a: b}}`,
		`{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: web}, spec: {ports: [{port: 80}]}}`,
	}
	c.create(node("$NS"))
	work := func() *pb.Applier {
		return &pb.Applier{
			Addons: []*pb.Addon{c.addon("app", manifests...)}, Nodes: []*pb.NodeObject{{Name: c.ns, Labels: map[string]string{"a": "b"}}},
		}
	}
	settle := func(a *applier) {
		a.setWork(work())
		a.await("settled", func(s *pb.ApplierStatus) bool {
			return addonIn(s, "app").GetState() == applied && len(s.GetReadyNodes()) == 1
		})
	}
	versions := func() (all []string) {
		for _, manifest := range append(slices.Clone(manifests), inventoryObject, node("$NS")) {
			all = append(all, c.field(manifest, "metadata", "resourceVersion"))
		}
		return all
	}
	a := c.newApplier()
	settle(a)
	before := versions()
	a.stop()
	// Timestamps in managedFields count seconds, so a needless write in the same one would not show.
	time.Sleep(time.Second)

	a = c.newApplier()
	settle(a)
	if after := versions(); !slices.Equal(before, after) {
		t.Errorf("a restart changed resource versions from %v to %v", before, after)
	}
	writes := a.writes()
	settle(a)
	c.eventually("the new version recorded", func() bool {
		return c.field(inventoryObject, "metadata", "annotations", "eyewall.io/serial") == "2"
	})
	c.stays("one write, for the new version", func() bool { return a.writes() == writes+1 && len(a.Repairs()) == 0 })
}

func TestSixteenMebibytesOfManifestsAreApplied(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	big := &pb.Addon{Name: "big"}
	for i := range 64 {
		big.Objects = append(big.Objects, fmt.Appendf(nil,
			`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":%q,"name":"c%d"},"data":{"key":%q}}`,
			c.ns, i, strings.Repeat("x", 256<<10)))
	}
	a.apply(big)
	c.wantExists(true, configMap("c0", ""), configMap("c63", ""))
	a.apply()
	c.wantExists(false, configMap("c0", ""), configMap("c63", ""))
}
