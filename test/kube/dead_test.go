package kube

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const toleratesAll = "tolerations: [{operator: Exists}],"

func budget(maxUnavailable, maxSurge string) string {
	return fmt.Sprintf("updateStrategy: {rollingUpdate: {maxUnavailable: %s, maxSurge: %s}},", maxUnavailable, maxSurge)
}

// start returns an applier that has made an addon of one workload available.
func (p *pool) start(addon, workload string) *applier {
	p.Helper()
	a := p.newApplier()
	a.set(p.addon(addon, workload))
	a.awaitAvailable(addon)
	nextSecond()
	return a
}

// takeOver stops an applier, and returns another that has no work yet.
func (a *applier) takeOver() *applier {
	a.stop()
	next := a.c.newApplier()
	next.version = a.version
	return next
}

func (a *applier) expectUnavailable(name, message string) {
	a.c.Helper()
	a.c.eventually(name+" applied", func() bool { return a.addon(name).GetState() == applied })
	a.c.stays(name+" unavailable", func() bool { return !a.addon(name).GetAvailable() })
	a.awaitAddon(name, applied, message)
}

func TestDeadNodes(t *testing.T) {
	server := withControllers(t)
	for name, test := range map[string]struct {
		size, dead    int
		spec, podSpec string
		wantDown      int
	}{
		"one takes the whole budget":     {4, 1, budget("10%", "0"), "", 1},
		"several take more than that":    {7, 3, budget("2", "0"), "", 2},
		"one takes a part of the budget": {7, 1, budget("3", "0"), "", 3},
		"they are tolerated":             {4, 2, budget("1", "0"), toleratesAll, 1},
		"it surges":                      {4, 2, budget("0", "1"), toleratesAll, 0},
	} {
		t.Run("a DaemonSet keeps its pace when "+name, func(t *testing.T) {
			p := newPool(t, server, test.size)
			a := p.start("app", app("DaemonSet", "app:1", test.spec, test.podSpec))
			p.powerOff(p.nodes[:test.dead]...)
			live := test.size - test.dead
			p.eventually("the dead Nodes' pods are not ready", func() bool { return p.ready("app:1") == live })
			p.takeMostDown()

			a.set(p.addon("app", app("DaemonSet", "app:2", test.spec, test.podSpec)))
			a.awaitAvailable("app")
			if got := p.ready("app:2"); got != live {
				t.Errorf("%d pods are new and ready, want %d", got, live)
			}
			if got := p.takeMostDown(); got != test.wantDown {
				t.Errorf("%d live Nodes were without a pod at once, want %d", got, test.wantDown)
			}
		})
	}

	t.Run("a bad change stops at the budget and can be undone", func(t *testing.T) {
		p := newPool(t, server, 4)
		a := p.start("app", app("DaemonSet", "app:1", "", ""))
		p.powerOff(p.nodes[0])
		a.set(p.addon("app", app("DaemonSet", brokenImage, "", "")))
		p.eventually("one live Node has it", func() bool { return p.ready("app:1") == 2 })
		a.expectUnavailable("app", "1 of 3 updated")
		if got := p.ready("app:1"); got != 2 {
			t.Errorf("%d old pods are left, want 2", got)
		}
		a.set(p.addon("app", app("DaemonSet", "app:1", "", "")))
		a.awaitAvailable("app")
		if got := p.ready("app:1"); got != 3 {
			t.Errorf("%d pods are back, want 3", got)
		}
	})

	t.Run("a Node that a change takes down is not excused", func(t *testing.T) {
		p := newPool(t, server, 3)
		// The budget lets the other two finish, and the wait keeps the rollout open until the Node is down.
		spec := budget("2", "0") + "minReadySeconds: 3,"
		a := p.start("app", app("DaemonSet", "app:1", spec, ""))
		change := p.addon("app", app("DaemonSet", "app:2", spec, ""))
		a.apply(change)
		nextSecond()
		var victim string
		p.eventually("a Node has the change", func() bool {
			return 0 < p.count(func(pod corev1.Pod) bool {
				if pod.Spec.Containers[0].Image != "app:2" || pod.Spec.NodeName == "" {
					return false
				}
				victim = pod.Spec.NodeName
				return true
			})
		})
		p.powerOff(victim)
		lost := "Node " + victim + " stopped being Ready"
		a.expectUnavailable("app", lost)
		p.eventually("the others are done", func() bool {
			return p.ready("app:2") == 2 && p.field(app("DaemonSet", "app:2", spec, ""), "status", "numberAvailable") == "2"
		})
		a.expectUnavailable("app", lost)

		a.set(p.addon("app", app("DaemonSet", "app:1", spec, "")))
		a.awaitAvailable("app")
	})

	t.Run("nor is it by an applier that takes over", func(t *testing.T) {
		p := newPool(t, server, 3)
		a := p.start("app", app("DaemonSet", "app:1", "", ""))
		change := p.addon("app", app("DaemonSet", brokenImage, "", ""))
		a.apply(change)
		a = a.takeOver()
		nextSecond()
		p.powerOff(p.nodes[0])
		a.set(change)
		a.expectUnavailable("app", "Node $NS-0 stopped being Ready")
	})

	t.Run("a Node that dies after a rollout is excused", func(t *testing.T) {
		p := newPool(t, server, 3)
		daemon := app("DaemonSet", "app:1", "", toleratesAll)
		a := p.start("app", daemon)
		p.powerOff(p.nodes[0])
		p.eventually("its pod is counted out", func() bool { return p.field(daemon, "status", "numberAvailable") == "2" })
		a.awaitAvailable("app")
		p.stays("available", func() bool { return a.addon("app").GetAvailable() })
		a = a.takeOver()
		a.set(p.addon("app", daemon))
		a.awaitAvailable("app")
	})

	for name, podSpec := range map[string]string{"wants no pod": "", "has only excused pods": toleratesAll} {
		t.Run("kube-proxy is not available when it "+name, func(t *testing.T) {
			p := newPool(t, server, 2)
			daemon := app("DaemonSet", "app:1", "", podSpec)
			a := p.start("kube-proxy", daemon)
			p.powerOff(p.nodes...)
			p.eventually("its pods are counted out", func() bool { return p.field(daemon, "status", "numberReady") == "0" })
			p.eventually("kube-proxy unavailable", func() bool { return !a.addon("kube-proxy").GetAvailable() })
			a.expectUnavailable("kube-proxy", "runs on no Ready Node")
		})
	}

	t.Run("a DaemonSet may have no Node to run on", func(t *testing.T) {
		newPool(t, server, 0).start("cni", app("DaemonSet", "app:1", "", "")).stop()
		p := newPool(t, server, 1)
		p.patch(node(p.nodes[0]), `{spec: {taints: [{key: gpu, effect: NoSchedule}]}}`)
		p.start("users", app("DaemonSet", "app:1", "", ""))
	})

	for _, kind := range []string{"Deployment", "StatefulSet"} {
		t.Run("a "+kind+" does not wait for a pod on a dead Node", func(t *testing.T) {
			p := newPool(t, server, 2)
			workload := app(kind, "app:1", "replicas: 2,", "")
			a := p.start("app", workload)
			p.powerOff(p.nodes[0])
			p.eventually("its pod is counted out", func() bool { return p.field(workload, "status", "availableReplicas") == "1" })
			a.set(p.addon("app", workload, configMap("settings", "new")))
			a.awaitAvailable("app")

			p.powerOff(p.nodes[1])
			a.awaitAddon("app", applied, "0 of 2 available")
		})
	}

	t.Run("a Deployment rolls past a dead Node if the change is good", func(t *testing.T) {
		p := newPool(t, server, 2)
		const spec = "replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 1}},"
		a := p.start("app", app("Deployment", "app:1", spec, ""))
		p.powerOff(p.nodes[0])
		p.eventually("its pod is not ready", func() bool { return p.ready("app:1") == 1 })
		a.set(p.addon("app", app("Deployment", brokenImage, spec, "")))
		a.expectUnavailable("app", "Deployment $NS/app")
		a.set(p.addon("app", app("Deployment", "app:2", spec, "")))
		a.awaitAvailable("app")
		if got := p.ready("app:2"); got != 2 {
			t.Errorf("%d pods are new and ready, want 2", got)
		}
	})
}
