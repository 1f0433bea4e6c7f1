package integration

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// widgets has each object before what it depends on.
const widgets = `apiVersion: example.com/v1
kind: Widget
metadata: {name: first, namespace: team}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: v1
kind: Namespace
metadata: {name: team}
`

func configMap(name, fields string) string {
	return "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + ", namespace: default}\n" + fields + "\n"
}

func TestUsersAddons(t *testing.T) {
	t.Parallel()
	const base = "network: {provider: none}\n"
	c := loopback.New(t)
	// Checking 16 MiB of YAML would take minutes.
	c.Uninstrumented = true
	k := startKubernetes(t, c, loopback.ClusterFile(base), bundle.Etcd, bundle.APIServer)
	// applyAddons makes these manifests, by name, the cluster's only addons.
	applyAddons := func(t *testing.T, manifests map[string]string, flags ...string) loopback.Result {
		t.Helper()
		file := base + "addons:\n"
		for _, name := range slices.Sorted(maps.Keys(manifests)) {
			k.File(t, "addons/"+name+".yaml", manifests[name])
			file += fmt.Sprintf("- {name: %s, systemTolerations: true, files: [addons/%[1]s.yaml]}\n", name)
		}
		path := k.File(t, "cluster.yaml", loopback.ClusterFile(file))
		return k.Ctl(append([]string{"apply", "-f", path, "--yes", "--force-conflicts"}, flags...)...)
	}
	get := func(t *testing.T, name string) *corev1.ConfigMap {
		t.Helper()
		found, err := k.admin.CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{})
		check(t, err)
		return found
	}

	t.Run("with no network of ours, converged is ready", func(t *testing.T) { k.Ctl("wait", "--nodes", "1").OK(t) })

	t.Run("a plan can be reviewed", func(t *testing.T) { planCanBeReviewed(t, k, base) })

	t.Run("a CRD comes before its objects, and outlasts them with the namespace", func(t *testing.T) {
		applyAddons(t, map[string]string{"widgets": widgets}).OK(t)
		objects := k.dynamic.Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}).Namespace("team")
		_, err := objects.Get(t.Context(), "first", metav1.GetOptions{})
		check(t, err)

		k.Ctl("component", "disable", "widgets", "--yes").OK(t)
		applyAddons(t, nil).OK(t)
		if left, err := objects.List(t.Context(), metav1.ListOptions{}); err != nil || len(left.Items) > 0 {
			t.Errorf("want the kind to stay, with no objects: %v, %v", left, err)
		}
		namespace, err := k.admin.CoreV1().Namespaces().Get(t.Context(), "team", metav1.GetOptions{})
		if err != nil || namespace.DeletionTimestamp != nil {
			t.Errorf("want the namespace to stay: %v, %v", namespace, err)
		}
	})

	t.Run("a chart from a repository", func(t *testing.T) { chartLivesItsLife(t, k, base, "https") })

	t.Run("a chart from a registry", func(t *testing.T) { chartLivesItsLife(t, k, base, "oci") })

	t.Run("a DaemonSet gets the system's tolerations", func(t *testing.T) {
		applyAddons(t, map[string]string{"calico": `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: calico-node, namespace: kube-system}
spec:
  selector: {matchLabels: {app: calico}}
  template: {metadata: {labels: {app: calico}}, spec: {containers: [{name: node, image: registry.example/node:1}]}}
`}).OK(t)
		daemon, err := k.admin.AppsV1().DaemonSets(system).Get(t.Context(), "calico-node", metav1.GetOptions{})
		check(t, err)
		expectIn(t, fmt.Sprint(daemon.Spec.Template.Spec.Tolerations), "node-role.kubernetes.io/controller", corev1.TaintNodeNotReady)
	})

	t.Run("a change to an immutable field is reported, not forced", func(t *testing.T) {
		applyAddons(t, map[string]string{"fixed": configMap("fixed", "immutable: true\ndata: {a: one}")}).OK(t)
		before := get(t, "fixed")
		applyAddons(t, map[string]string{"fixed": configMap("fixed", "immutable: true\ndata: {a: two}")}).Fails(t, "default/fixed", "immutable")
		k.Ctl("status").OK(t).Prints(t, "fixed failed", "immutable")
		if after := get(t, "fixed"); after.UID != before.UID || after.Data["a"] != "one" {
			t.Errorf("the object became %v", after)
		}
	})

	t.Run("a broken addon blocks no other", func(t *testing.T) {
		addons := map[string]string{"broken": configMap("broken", "dataa: {a: one}"), "sound": configMap("sound", "data: {a: one}")}
		applyAddons(t, addons, "--skip-dry-run").Fails(t, "broken", "dataa")
		applyAddons(t, addons).Fails(t, "does not match", "broken", "dataa")
		if plan := k.Ctl("plan", "-f", "cluster.yaml", "--detailed-exitcode").Prints(t, "broken", "dataa"); plan.Status != 2 {
			t.Errorf("want exit status 2: %s", plan)
		}
		addons["sound"] = configMap("sound", "data: {a: two}")
		applyAddons(t, addons).Fails(t, "is rolled out, but", "broken")
		if got := get(t, "sound").Data["a"]; got != "two" || componentState(t, k.Cluster, "broken") != "failed" {
			t.Errorf("the sound addon has %q, and the other is %s", got, componentState(t, k.Cluster, "broken"))
		}
		timesOut(t, c, wait("--for", "converged"), "broken", "dataa")

		addons["broken"] = configMap("broken", "data: {a: one}")
		applyAddons(t, addons).OK(t)
		get(t, "broken")
		k.Ctl("wait", "--for", "converged").OK(t)
	})

	t.Run("an addon waits for its webhook", func(t *testing.T) { anAddonWaitsForItsWebhook(t, k, base) })

	t.Run("addons may fill 16 MiB and no more", func(t *testing.T) {
		// Random, so that compression does not shrink what raft and the stream must carry.
		noise, random := make([]byte, 783_000), rand.NewChaCha8([32]byte{})
		var manifest strings.Builder
		var last string
		for i := range 16 {
			_, _ = random.Read(noise)
			last = base64.StdEncoding.EncodeToString(noise)
			manifest.WriteString(configMap(fmt.Sprint("large-", i), `data: {a: "`+last+`"}`))
		}
		revision := k.Status(t).GetRevision()
		applyAddons(t, map[string]string{"large": manifest.String(), "more": configMap("more", `data: {a: "`+last+`"}`)}).Fails(t, "16 MiB")
		if now := k.Status(t).GetRevision(); now != revision {
			t.Errorf("the revision went from %d to %d", revision, now)
		}
		applyAddons(t, map[string]string{"large": manifest.String()}).OK(t)
		if get(t, "large-15").Data["a"] != last {
			t.Error("the last object differs from its manifest")
		}
	})
}
