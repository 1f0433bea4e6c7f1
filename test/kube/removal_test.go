package kube

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/pkg/kube"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestDataOutlivesItsAddonAndIsTakenBack(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	const space = `accessModes: [ReadWriteOnce], `
	snapshots := `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: volumesnapshots.snapshot.storage.k8s.io, annotations: {api-approved.kubernetes.io: unapproved}},
  spec: {group: snapshot.storage.k8s.io, scope: Namespaced, names: {kind: VolumeSnapshot, plural: volumesnapshots},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
	data := []string{
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: $NS, name: db},
  spec: {` + space + `resources: {requests: {storage: 1Gi}}}}`,
		`{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {` + space + `capacity: {storage: 1Gi}, hostPath: {path: /db}}}`,
		`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {namespace: $NS, name: db}}`,
		`{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: key, annotations: {helm.sh/resource-policy: keep}}}`,
	}
	all := append([]string{snapshots, configMap("goes", "1")}, data...)
	a.apply(c.addon("db", all...))
	var uids []string
	for _, object := range data {
		uids = append(uids, c.field(object, "metadata", "uid"))
	}
	intact := func(addon string) {
		t.Helper()
		for i, object := range data {
			c.wantField(uids[i], object, "metadata", "uid")
			c.wantField("", object, "metadata", "deletionTimestamp")
			c.wantField(addon, object, "metadata", "labels", kube.AddonLabel)
		}
	}
	a.apply()
	c.wantExists(false, configMap("goes", ""))
	intact("db")
	a.apply(c.addon("db", all...))
	intact("db")
	a.apply(c.addon("db", configMap("goes", "1")))
	intact("db")
	a.apply(c.addon("renamed", all...))
	intact("renamed")

	// Whoever takes the annotation off wants the object to go with its addon.
	a.apply(c.addon("renamed", strings.Replace(data[3], "helm.sh/resource-policy: keep", "", 1)))
	a.apply()
	c.wantExists(false, data[3])
}

func TestAControllerOutlivesItsCustomResourcesForABoundedTime(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	own, theirs := widget, strings.Replace(widget, "name: w", "name: theirs", 1)
	controller := []string{deployment("operator"), configMap("credentials", "1")}
	operator := c.addon("operator", append([]string{widgetCRD, own}, controller...)...)
	a.reach(operator, c.addon("user", theirs))
	for _, object := range []string{own, theirs} {
		c.patch(object, `{metadata: {finalizers: [example.com/cleanup]}}`)
	}
	a.set()
	c.eventually("both are being deleted", func() bool {
		return c.field(own, "metadata", "deletionTimestamp") != "" && c.field(theirs, "metadata", "deletionTimestamp") != ""
	})
	runs := func() bool { return c.get(controller[0]) != nil && c.get(controller[1]) != nil }
	c.stays("the controller, for its own", runs)
	a.awaitAddon("operator", pending, "Widget $NS/w waits for its finalizers (example.com/cleanup)")
	c.patch(own, `{metadata: {finalizers: null}}`)
	a.awaitAddon("operator", pending, "the custom resources of the addon user")
	c.wantExists(true, controller...)

	c.backdateDeletion("/$NS.example.com/widgets/$NS/theirs")
	a.reach()
	c.wantExists(false, controller...)
	c.wantField("[example.com/cleanup]", theirs, "metadata", "finalizers")
}

// backdateDeletion spares a test the wait. Only etcd lets that time be changed.
func (c *cluster) backdateDeletion(key string) {
	type pair struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value,omitempty"`
	}
	var found struct{ Kvs []pair }
	call := func(method string, p pair) {
		body := bytes.NewReader(must(json.Marshal(p)))
		response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(c.Context(), http.MethodPost, c.server.etcdURL+method, body)))
		c.ok(err)
		defer response.Body.Close()
		c.ok(json.NewDecoder(response.Body).Decode(&found))
	}
	call("/v3/kv/range", pair{Key: []byte(c.server.dir + c.expand(key))})
	if len(found.Kvs) != 1 {
		c.Fatalf("etcd has no %s", key)
	}
	stored := found.Kvs[0]
	stored.Value = regexp.MustCompile(`("deletionTimestamp":")\d{4}`).ReplaceAll(stored.Value, []byte("${1}2001"))
	call("/v3/kv/put", stored)
}

func TestADeadConversionWebhookOrAPIServiceBlocksNoRemoval(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	crd := func(storage, conversion string) string {
		version := func(name string) string {
			return fmt.Sprintf(`{name: %s, served: true, storage: %t,
    schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}`, name, name == storage)
		}
		return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$NS.example.com},
  spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, ` + conversion + `
  versions: [` + version("v1") + `,` + version("v2") + `,` + version("v3") + `]}}`
	}
	named := func(name, version string) string {
		return strings.NewReplacer("name: w", "name: "+name, "/v1", "/"+version).Replace(widget)
	}
	old, current := named("old", "v1"), named("current", "v2")
	a.reach(c.addon("app", crd("v1", ""), old))
	a.reach(c.addon("app", crd("v2", ""), old))
	c.eventually("the new storage version in force", func() bool {
		return c.field(crd("v2", ""), "status", "storedVersions") == "[v1 v2]"
	})
	dead := crd("v2", `conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: `+viaService+`}},`)
	extension := `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.dead.$NS.example.com}, spec: {
  group: dead.$NS.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: $NS, name: gate}}}`
	c.swept(extension)
	// Other tests' controllers must be able to list every kind.
	defer c.patch(dead, `{spec: {conversion: {strategy: None, webhook: null}}}`)
	thing := `{apiVersion: dead.$NS.example.com/v1, kind: Thing, metadata: {name: x}}`
	a.set(c.addon("app", dead, old, current, gateService, extension, thing))
	c.awaitRefusal(named("probe", "v1"), "conversion webhook")
	c.eventually("all applied that can be", func() bool { return c.get(current) != nil && c.get(extension) != nil })

	a.reach()
	c.wantExists(false, gateService, extension, current)
}

// countedBody counts the bytes of an answer.
type countedBody struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (b countedBody) Write(data []byte) (int, error) {
	b.bytes.Add(int64(len(data)))
	return b.ResponseWriter.Write(data)
}

func (b countedBody) Unwrap() http.ResponseWriter { return b.ResponseWriter }

func TestRemovalCostsInProportion(t *testing.T) {
	c := newCluster(t)
	var requests, writes, traffic atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(c.server.url())))
	proxy.Transport = must(rest.TransportFor(c.server.config))
	counting := c.newFront(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/readyz" || r.URL.Query().Has("watch") {
			return false
		}
		requests.Add(1)
		// A look at the inventory's metadata is of one size, whatever it lists.
		if !strings.HasSuffix(r.URL.Path, kube.InventoryName) || strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
			return false
		}
		if r.Method == http.MethodPut {
			writes.Add(1)
		}
		traffic.Add(max(r.ContentLength, 0))
		proxy.ServeHTTP(countedBody{w, &traffic}, r)
		return true
	})
	a := c.newApplier()
	a.endpoint.Url = counting.url
	remove := func(count int) (bytesMoved int64) {
		var addons []*pb.Addon
		for i := range count {
			name := fmt.Sprintf("a%x", sha256.Sum256(fmt.Append(nil, count, i)))[:40]
			addons = append(addons, c.addon(name, configMap(name, "1")))
		}
		a.apply(addons...)
		requests.Store(0)
		writes.Store(0)
		traffic.Store(0)
		began := time.Now()
		a.apply()
		took := time.Since(began)
		t.Logf("%d addons: %s, %d requests, %d writes and %d bytes of the inventory", count, took, requests.Load(), writes.Load(), traffic.Load())
		// Each addon finds its kind, reads its object, deletes it, and may look whether it is still the applier.
		if most := int64(4*count + 10 + int(took/time.Second)); requests.Load() > most {
			t.Errorf("%d addons took %d requests, want at most %d", count, requests.Load(), most)
		}
		return traffic.Load()
	}
	if few, many := remove(15), remove(150); many > 15*few {
		t.Errorf("ten times the addons took %d bytes of the inventory against %d", many, few)
	}
}
