package kube

import (
	"fmt"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAnAddonWaitsUntilItsDependencyIsReady(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	base := func(seconds int) *pb.Addon {
		return c.addon("base", workload("Deployment", "db", "db", fmt.Sprintf("minReadySeconds: %d,", seconds)))
	}
	ready := func(generation int) {
		c.patch(deployment("db"), fmt.Sprintf(
			`{status: {observedGeneration: %d, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}}`, generation), "status")
	}
	settings := configMap("settings", "")
	user := func(value string) *pb.Addon {
		addon := c.addon("user", widget, configMap("settings", value))
		// One that is handed over, or has no objects, is not waited for.
		addon.DependsOn = []string{"kept", "cni", "base"}
		return addon
	}
	kept := &pb.Addon{Name: "kept", Keep: true}
	const waits = "waits for addon base, which is not ready: Deployment $NS/db: waiting for the controller manager"

	// The dependency's operator makes the kind.
	a.set(user("1"), base(1), kept)
	a.awaitAddon("user", pending, "Widget $NS/w: "+waits)
	c.wantExists(false, settings)
	c.create(widgetCRD)
	ready(1)
	a.awaitAvailable("user")

	// That its earlier content was ready counts for nothing.
	a.set(user("2"), base(2), kept)
	a.awaitAddon("user", pending, waits)
	a.repairs("Widget $NS/w", "was edited", func() { c.patch(widget, `{size: 2}`) }, func() bool { return c.field(widget, "size") == "1" })
	a = a.takeOver()
	a.set(user("2"), base(2), kept)
	a.awaitAddon("user", pending, waits)
	c.wantField("1", settings, "data", "key")

	// Going back does not wait, and nor does the next applier, even for an object that went meanwhile.
	a.apply(user("1"), base(2), kept)
	a.stop()
	c.delete(settings)
	a = a.takeOver()
	a.apply(user("1"), base(2), kept)
	c.wantField("1", settings, "data", "key")

	a.set(user("3"), c.addon("base", configMap("Bad_Name", "1")), kept)
	a.awaitAddon("user", pending, "waits for addon base, which failed: ConfigMap $NS/Bad_Name")
}

func TestANewDependencyDoesNotHoldUpWhatIsApplied(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	base, user := c.addon("base", deployment("db")), c.addon("user", configMap("settings", "1"))
	a.apply(base, user)
	user = &pb.Addon{Name: "user", Objects: user.GetObjects(), DependsOn: []string{"base"}}
	a.apply(base, user)
	a.takeOver().apply(base, user)
}
