package kube

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// reportingCRD is widgetCRD with a status, which is a subresource if asked.
func reportingCRD(subresource bool) string {
	crd := strings.Replace(widgetCRD, "properties: {", "properties: {status: {type: object, x-kubernetes-preserve-unknown-fields: true}, ", 1)
	if subresource {
		crd = strings.Replace(crd, "served: true,", "served: true, subresources: {status: {}},", 1)
	}
	return crd
}

func condition(kind, status, message string) string {
	return `{status: {conditions: [{type: ` + kind + `, status: "` + status + `", reason: Because, message: "` + message + `"}]}}`
}

func (c *cluster) judged(name string, manifests ...string) *pb.Addon {
	addon := c.addon(name, manifests...)
	addon.JudgeEveryKind = true
	return addon
}

func TestAnAddonIsReadyWhenItsObjectsOfEveryKindAre(t *testing.T) {
	c := newCluster(t)
	var reads, needlessReads atomic.Int32
	f := c.newFront(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, c.ns) {
			reads.Add(1)
			if whole := !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata"); whole && strings.HasSuffix(r.URL.Path, "/plain") {
				needlessReads.Add(1)
			}
		}
		return false
	})
	a := c.newApplier()
	a.endpoint.Url = f.url
	older, plain := strings.NewReplacer("Widget", "Relic", "widgets", "relics"), strings.NewReplacer("Widget", "Note", "widgets", "notes")
	relic := older.Replace(widget)
	manifests := []string{
		reportingCRD(true), widget, older.Replace(reportingCRD(false)), relic,
		plain.Replace(widgetCRD), strings.Replace(plain.Replace(widget), "name: w}", "name: plain}", 1), configMap("plain", "1"),
		`{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: plain}, stringData: {a: opensesame}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: $NS, name: plain}}`,
	}
	a.apply(c.addon("app", manifests...))
	c.patch(widget, condition("Ready", "False", "no quorum"), "status")
	a = a.takeOver()
	a.endpoint.Url = f.url
	if a.apply(c.addon("app", manifests...)); !a.addon("app").GetAvailable() {
		t.Errorf("an addon that did not ask was judged: %v", a.addon("app"))
	}

	a.set(c.judged("app", manifests...))
	a.awaitAddon("app", applied, "Widget $NS/w: is not ready (Because): no quorum")
	c.patch(widget, condition("Stalled", "True", "opensesame is wrong for postgres://app:hunter2@db/app"), "status")
	a.awaitAddon("app", applied, "Widget $NS/w: has failed (Because): (hidden) is wrong for postgres://(hidden)")
	c.patch(widget, condition("Ready", "True", ""), "status")
	a.awaitAvailable("app")

	c.patch(relic, condition("Ready", "False", "dusty"))
	a.awaitAddon("app", applied, "Relic $NS/w: is not ready (Because): dusty")
	// A status that follows other conventions says nothing.
	c.patch(relic, `{status: {observedGeneration: 5d41402a, conditions: null}}`)
	a.awaitAvailable("app")

	// The first lists of the watches may still cause a read.
	c.eventually("no more reads", func() bool {
		before := reads.Load()
		c.stays("available", func() bool { return a.addon("app").GetAvailable() })
		return reads.Load() == before
	})
	if n := needlessReads.Load(); n > 0 {
		t.Errorf("objects that have no status were read %d times", n)
	}
}

func TestAClaimThatWaitsForItsFirstConsumerIsReady(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	class := func(name, mode string) string {
		return `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS-` + name + `}, provisioner: example.com/disk,
  volumeBindingMode: ` + mode + `}`
	}
	claim := func(name string) string {
		return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: $NS, name: ` + name + `},
  spec: {storageClassName: $NS-` + name + `, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	}
	a.apply(c.judged("lazy", class("lazy", "WaitForFirstConsumer"), claim("lazy")),
		c.judged("eager", class("eager", "Immediate"), claim("eager")))
	if lazy, eager := a.addon("lazy"), a.addon("eager"); !lazy.GetAvailable() || !strings.Contains(eager.GetMessage(), "not Bound") {
		t.Errorf("want only the first to be ready: %v, %v", lazy, eager)
	}
	c.patch(claim("lazy"), `{metadata: {annotations: {volume.kubernetes.io/selected-node: n1}}}`)
	a.awaitAddon("lazy", applied, "not Bound")
	c.patch(claim("lazy"), `{status: {phase: Bound}}`, "status")
	a.awaitAvailable("lazy")
}
