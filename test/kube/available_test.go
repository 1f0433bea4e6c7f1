package kube

import (
	"fmt"
	"strings"
	"testing"
)

func TestAvailabilityFollowsTheRollout(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	web, db := deployment("web"), workload("StatefulSet", "db", "db", "")
	counts := func(generation, all, updated, available int) string {
		return fmt.Sprintf(`{status: {observedGeneration: %d, replicas: %d, updatedReplicas: %d, readyReplicas: %d, availableReplicas: %[4]d}}`,
			generation, all, updated, available)
	}
	a.set(c.addon("app", web, db))
	a.awaitAddon("app", applied, "Deployment $NS/web: waiting for the controller manager to act on it (and 1 more)")
	if got := a.addon("app").GetMoreFaults(); len(got) != 1 || !strings.HasPrefix(got[0], c.expand("StatefulSet $NS/db: waiting")) {
		t.Errorf("the further faults are %q", got)
	}
	c.patch(web, counts(1, 2, 2, 1), "status")
	a.awaitAddon("app", applied, "Deployment $NS/web: 1 of 2 available")
	c.patch(web, counts(1, 2, 2, 2), "status")
	c.patch(db, counts(1, 1, 1, 0), "status")
	a.awaitAddon("app", applied, "StatefulSet $NS/db: 0 of 1 available")
	c.patch(db, counts(1, 1, 1, 1), "status")
	a.awaitAvailable("app")
	if got := a.addon("app").GetMoreFaults(); len(got) > 0 {
		t.Errorf("an available addon has the faults %q", got)
	}

	c.patch(db, counts(1, 1, 1, 0), "status")
	a.awaitAddon("app", applied, "StatefulSet $NS/db: 0 of 1 available")

	a.apply(c.addon("app", workload("Deployment", "web", "web", "replicas: 2, minReadySeconds: 1,")))
	if got := a.addon("app"); got.GetAvailable() {
		t.Errorf("the status of the old generation passed for the new: %v", got)
	}
	c.patch(web, counts(2, 2, 2, 2), "status")
	a.awaitAvailable("app")

	var many []string
	for i := range 8 {
		many = append(many, deployment(fmt.Sprint("d", i)))
	}
	a.apply(c.addon("app", many...))
	a.awaitAddon("app", applied, "(and 7 more)")
	if got := a.addon("app").GetMoreFaults(); len(got) != 5 {
		t.Errorf("of 7 further faults, it names %q", got)
	}
}

func TestAPoweredOffHostDoesNotHoldBackADaemonSet(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	agent := workload("DaemonSet", "agent", "agent", "")
	a.apply(c.addon("app", agent))
	metadata := func(name, hash string) string {
		return fmt.Sprintf(`metadata: {namespace: $NS, name: %s, labels: {app: agent, controller-revision-hash: %s},
      ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: %s, controller: true}]}`,
			name, hash, c.field(agent, "metadata", "uid"))
	}
	pod := func(name, hash string) string {
		return `{apiVersion: v1, kind: Pod, ` + metadata(name, hash) +
			`, spec: {nodeName: $NS-` + name + `, containers: [{name: main, image: app}]}}`
	}
	c.create(node("$NS-up"), node("$NS-down"), pod("up", "new"), pod("down", "old"),
		`{apiVersion: apps/v1, kind: ControllerRevision, `+metadata("new", "new")+`, revision: 2, data: {}}`,
		`{apiVersion: apps/v1, kind: ControllerRevision, `+metadata("old", "old")+`, revision: 1, data: {}}`)
	c.patch(agent, `{status: {observedGeneration: 1, desiredNumberScheduled: 2, updatedNumberScheduled: 1, numberAvailable: 1}}`, "status")
	a.awaitAddon("app", applied, "DaemonSet $NS/agent: 1 of 2 updated")

	c.patch(node("$NS-down"), readiness("Unknown"), "status")
	a.awaitAddon("app", applied, "DaemonSet $NS/agent: 0 of 1 available")
	c.patch(pod("up", "new"), readiness("True"), "status")
	a.awaitAvailable("app")
}
