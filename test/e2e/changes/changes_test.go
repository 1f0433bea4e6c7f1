//go:build lab

package changes

import (
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

const (
	older = "v1.33.4"
	newer = "v1.34.3"
)

func TestThreeControllers(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Name: "three", Version: older, UpgradeTo: newer}, 3, 1)
	c.Step(t, "the same file again writes nothing", sameFileAgain)
	c.Step(t, "a bad apiserver flag is undone", undone("apiServer.extraArgs=--v="+unrehearsed, exitedAtTheGate, undoLimit))
	c.Step(t, "a bad kubelet setting is undone", undone("kubelet.config.maxPods=-1", "maxPods", undoLimit))
	c.Step(t, "a bad etcd flag is undone", badEtcdFlagIsUndone)
	c.Step(t, "an image that does not exist is undone",
		undone("images.overrides.kube-apiserver=lab.test/missing:1", "lab.test/missing:1", undoLimit))
	// It takes a Lease's time to lead.
	c.Step(t, "a flag that only a leading controller manager reads is undone",
		undone("controllerManager.extraArgs=--pv-recycler-pod-template-filepath-nfs=/missing", "kube-controller-manager", 2*time.Minute))
	c.Step(t, "an addon that does not roll out is undone", badAddon)
	c.Step(t, "a node with no server goes back by itself", nodeAlone)
	c.Step(t, "clients do not notice a flag and aggregation", underLoad(set("apiServer.extraArgs=--v=1", "apiServer.aggregation=true")))
	c.Step(t, "clients do not notice an etcd flag", underLoad(changeEtcd))
	c.Step(t, "a rollout outlives its leader", underLoad(killLeaderMidway))
	c.Step(t, "a disabled kube-proxy stays gone through an upgrade and a failover", disabledStaysGone)
}

func TestOneController(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Name: "one", Version: older, UpgradeTo: newer}, 1, 2)
	c.Step(t, "a bad apiserver flag is undone with no apiserver up",
		undone("apiServer.extraArgs=--v="+unrehearsed, exitedAtTheGate, undoLimit))
	c.Step(t, "a Service answers throughout an upgrade", upgradeWhileServing)
	c.Step(t, "a dead worker holds up no good change and lets no bad one pass", deadWorker)
}
