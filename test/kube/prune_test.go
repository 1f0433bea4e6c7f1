package kube

import (
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestPruningSparesNamespacesAndCRDs(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	a.apply(c.addon("app", namespace("$NS-own"), widgetCRD, widget, configMap("stays", "1"), configMap("goes", "1")))
	a.apply(c.addon("app", widget, configMap("stays", "1")))
	c.wantExists(false, configMap("goes", ""))
	c.wantExists(true, widget, configMap("stays", ""))
	a.apply()
	c.wantExists(false, widget, configMap("stays", ""))
	c.wantField("Active", namespace("$NS-own"), "status", "phase")
	c.wantField("Widget", widgetCRD, "spec", "names", "kind")
}

func TestNothingIsPrunedUntilTheAddonIsAppliedCompletely(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	a.apply(c.addon("app", configMap("old", "1")))
	a.set(c.addon("app", configMap("new", "1"), configMap("Bad_Name", "1")))
	a.awaitAddon("app", failed, "Bad_Name")
	c.wantExists(true, configMap("old", ""), configMap("new", ""))

	// The next applier knows of both only from the inventory.
	a.stop()
	next := c.newApplier()
	next.version = a.version
	next.apply(c.addon("other"))
	c.wantExists(false, configMap("old", ""), configMap("new", ""))
}

func TestAnObjectThatMovesToAnotherAddonSurvives(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	object := configMap("moves", "1")
	a.apply(c.addon("from", object))
	uid := c.field(object, "metadata", "uid")
	a.apply(c.addon("to", object))
	c.wantField(uid, object, "metadata", "uid")
	c.wantField("to", object, "metadata", "labels", kube.AddonLabel)
	a.apply()
	c.wantExists(false, object)
}

func TestOnlyWhatIsListedAndStillOursIsPruned(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	a.apply(c.addon("dns", configMap("ours", "1"), configMap("replaced", "1"), configMap("copied", "1")))
	a.stop()
	label := `{metadata: {labels: {` + kube.AddonLabel + `: dns}}}`
	for _, name := range []string{"replaced", "copied"} {
		c.delete(configMap(name, ""))
		c.create(configMap(name, "theirs"))
	}
	c.patch(configMap("copied", ""), label)
	c.kubectl(configMap("unlisted", "theirs"), "apply", "--server-side", "--field-manager", kube.FieldManager, "-f", "-")
	c.patch(configMap("unlisted", ""), label)

	next := c.newApplier()
	next.version = a.version
	next.apply(c.addon("other"))
	c.wantExists(false, configMap("ours", ""))
	for _, name := range []string{"replaced", "copied", "unlisted"} {
		c.wantField("theirs", configMap(name, ""), "data", "key")
	}
}

func TestKeepHandsObjectsOverAndEnablingTakesThemBack(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	object := configMap("dns", "ours")
	a.apply(c.addon("dns", object))
	version := c.field(object, "metadata", "resourceVersion")
	a.apply(&pb.Addon{Name: "dns", Keep: true})
	c.wantField(version, object, "metadata", "resourceVersion")
	c.patch(object, `{data: {key: theirs}}`)
	a.apply()
	c.stays("the edit", func() bool { return c.field(object, "data", "key") == "theirs" })

	a.apply(c.addon("dns", object))
	c.wantField("ours", object, "data", "key")
	a.apply()
	c.wantExists(false, object)
}

func TestAnApplierWithoutWorkDeletesNothing(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	a.apply(c.addon("app", configMap("stays", "1"), configMap("edited", "1")))
	late := c.newApplier()
	a.Set(bundle.Version{Epoch: 1, Serial: 2}, nil)
	writes := a.writes()
	c.patch(configMap("edited", ""), `{data: {key: "2"}}`)
	c.stays("no status and no write", func() bool {
		return a.Status() == nil && late.Status() == nil && a.writes() == writes && late.writes() == 0
	})
	c.wantExists(true, configMap("stays", ""), inventoryObject)
}

func TestAStaleApplierBacksOff(t *testing.T) {
	c := newCluster(t)
	c.create(node("$NS"))
	work := func(value string, manifests ...string) *pb.Applier {
		return &pb.Applier{
			Addons: []*pb.Addon{c.addon("app", append(manifests, configMap("both", value))...)},
			Nodes:  []*pb.NodeObject{{Name: c.ns, Labels: map[string]string{"by": value}}},
		}
	}
	settled := func(s *pb.ApplierStatus) bool { return addonIn(s, "app").GetAvailable() && len(s.GetReadyNodes()) == 1 }
	stale := c.newApplier()
	stale.version.Serial = 100
	stale.setWork(work("stale", configMap("disabled", "1")))
	stale.await("settled", settled)
	writes := stale.writes()

	// A later epoch wins, whatever the serial.
	fresh := c.newApplier()
	fresh.version.Epoch = 2
	fresh.setWork(work("fresh", configMap("added", "1")))
	fresh.await("settled", settled)
	stale.awaitAddon("app", pending, "records bundle 2.1, newer than this node's 1.101")
	fresh.stop()

	// Neither a restart from the cached bundle nor the loss of the inventory sets it loose.
	restarted := c.newApplier()
	restarted.setWork(work("stale", configMap("disabled", "1")))
	restarted.awaitAddon("app", pending, "backing off")
	c.delete(inventoryObject)
	c.stays("no write", func() bool { return stale.writes() == writes && restarted.writes() == 0 })
	c.wantExists(false, configMap("disabled", ""))
	c.wantExists(true, configMap("added", ""))
	c.wantField("fresh", node("$NS"), "metadata", "labels", "by")

	stale.version.Epoch = 2
	stale.setWork(work("current"))
	stale.await("settled", settled)
	c.wantField("current", configMap("both", ""), "data", "key")
	if len(stale.Repairs()) > 0 {
		t.Errorf("the other applier's work was taken for drift: %v", stale.Repairs())
	}
}

func TestALostInventoryIsWrittenAgain(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	a.apply(c.addon("app", configMap("listed", "1")))
	contents := c.field(inventoryObject, "binaryData")
	restored := func() bool { return c.field(inventoryObject, "binaryData") == contents }
	name := "ConfigMap kube-system/" + kube.InventoryName
	a.repairs(name, "was deleted", func() { c.delete(inventoryObject) }, restored)
	a.repairs(name, "was unreadable",
		func() { c.patch(inventoryObject, `{binaryData: {objects.json.gz: `+strings.Repeat("A", 8)+`}}`) }, restored)
	a.apply()
	c.wantExists(false, configMap("listed", ""))
}
