package kube

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/kube"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// Only a failing test waits these out, so they are long enough for a crowded machine.
	startTimeout = 3 * time.Minute
	timeout      = time.Minute
	// promise is the time within which drift must be repaired.
	promise = 5 * time.Second
	// quiet is longer than the applier's slowest regular tick, so whatever it would do, it does by then.
	quiet = 1200 * time.Millisecond
)

const (
	pending = pb.AddonState_ADDON_STATE_PENDING
	applied = pb.AddonState_ADDON_STATE_APPLIED
	failed  = pb.AddonState_ADDON_STATE_FAILED
)

// cluster is one test's use of an apiserver. In manifests, $NS stands for the test's own namespace.
type cluster struct {
	*testing.T
	server *apiserver
	ns     string
}

// newCluster gives the test the shared apiserver, with no inventory.
func newCluster(t *testing.T) *cluster {
	t.Helper()
	c := clusterOn(t, shared)
	if c.get(inventoryObject) != nil {
		c.delete(inventoryObject)
	}
	return c
}

func clusterOn(t *testing.T, server *apiserver) *cluster {
	t.Helper()
	c := &cluster{T: t, server: server, ns: "t" + strings.ToLower(rand.Text()[:8])}
	c.create(namespace("$NS"))
	return c
}

const inventoryObject = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: ` + kube.InventoryName + `}}`

func namespace(name string) string {
	return `{apiVersion: v1, kind: Namespace, metadata: {name: ` + name + `}}`
}

func configMapIn(namespace, name, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %q, name: %s}, data: {key: %q, other: x}}`,
		namespace, name, value)
}

func configMap(name, value string) string { return configMapIn("$NS", name, value) }

func workload(kind, name, app, more string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: $NS, name: %s}, spec: {%s selector: {matchLabels: {app: %s}},
  template: {metadata: {creationTimestamp: null, labels: {app: %[4]s}},
    spec: {containers: [{name: main, image: "app:1", resources: {}}]}}}, status: {}}`,
		kind, name, more, app)
}

func deployment(name string) string { return workload("Deployment", name, name, "replicas: 2,") }

const (
	widgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$NS.example.com},
  spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
  versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}]}}`
	widget = `{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {namespace: $NS, name: w}, size: 1}`
)

func (c *cluster) expand(text string) string { return strings.ReplaceAll(text, "$NS", c.ns) }

func (c *cluster) json(manifest string) []byte {
	return must(yaml.YAMLToJSON([]byte(c.expand(manifest))))
}

func (c *cluster) addon(name string, manifests ...string) *pb.Addon {
	addon := &pb.Addon{Name: name}
	for _, manifest := range manifests {
		addon.Objects = append(addon.Objects, c.json(manifest))
	}
	return addon
}

func (c *cluster) locate(manifest string) (dynamic.ResourceInterface, *unstructured.Unstructured) {
	object := &unstructured.Unstructured{}
	check(object.UnmarshalJSON(c.json(manifest)))
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return c.server.admin.Resource(resource).Namespace(object.GetNamespace()), object
}

func (c *cluster) ok(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// get returns the live object that a manifest names, or nil.
func (c *cluster) get(manifest string) *unstructured.Unstructured {
	c.Helper()
	client, object := c.locate(manifest)
	live, err := client.Get(c.Context(), object.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	c.ok(err)
	return live
}

// field prints a field of a live object. It is empty if either is missing.
func (c *cluster) field(manifest string, path ...string) string {
	c.Helper()
	if live := c.get(manifest); live != nil {
		if value, found, _ := unstructured.NestedFieldNoCopy(live.Object, path...); found {
			return fmt.Sprint(value)
		}
	}
	return ""
}

func (c *cluster) wantField(want, manifest string, path ...string) {
	c.Helper()
	if got := c.field(manifest, path...); got != c.expand(want) {
		c.Errorf("%s is %q, want %q, in %s", strings.Join(path, "."), got, want, manifest)
	}
}

func (c *cluster) wantExists(want bool, manifests ...string) {
	c.Helper()
	for _, manifest := range manifests {
		if got := c.get(manifest) != nil; got != want {
			c.Errorf("exists = %t, want %t: %s", got, want, manifest)
		}
	}
}

func (c *cluster) create(manifests ...string) {
	c.Helper()
	for _, manifest := range manifests {
		client, object := c.locate(manifest)
		_, err := client.Create(c.Context(), object, metav1.CreateOptions{})
		c.ok(err)
	}
}

func (c *cluster) patch(manifest, patch string, subresource ...string) {
	c.Helper()
	client, object := c.locate(manifest)
	_, err := client.Patch(c.Context(), object.GetName(), types.MergePatchType, c.json(patch), metav1.PatchOptions{}, subresource...)
	c.ok(err)
}

func (c *cluster) delete(manifest string) {
	c.Helper()
	client, object := c.locate(manifest)
	c.ok(client.Delete(context.WithoutCancel(c.Context()), object.GetName(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
}

// kubectl runs in the test's namespace. Its editor turns the image app:1 into app:2.
func (c *cluster) kubectl(manifest string, args ...string) {
	c.Helper()
	cmd := exec.CommandContext(c.Context(), filepath.Join(c.server.bin, "kubectl"), append([]string{"--namespace", c.ns}, args...)...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + c.server.dir, "KUBECONFIG=" + c.server.path("kubeconfig"), "KUBE_EDITOR=sed -i s/app:1/app:2/",
	}
	cmd.Stdin = bytes.NewReader(c.json(manifest))
	if output, err := cmd.CombinedOutput(); err != nil {
		c.Fatalf("kubectl %v: %v\n%s", args, err, output)
	}
}

func (c *cluster) within(limit time.Duration, what string, done func() bool) {
	c.Helper()
	began := time.Now()
	for !done() {
		if time.Since(began) > limit {
			c.Fatalf("not within %s: %s", limit, what)
		}
		time.Sleep(10 * time.Millisecond)
	}
	c.Logf("after %s: %s", time.Since(began).Round(time.Millisecond), what)
}

func (c *cluster) eventually(what string, done func() bool) {
	c.Helper()
	c.within(timeout, what, done)
}

// stays checks that something does not happen, which only waiting can show.
func (c *cluster) stays(what string, holds func() bool) {
	c.Helper()
	for began := time.Now(); time.Since(began) < quiet; time.Sleep(50 * time.Millisecond) {
		if !holds() {
			c.Fatalf("did not stay true: %s", what)
		}
	}
}
