package kube

import (
	"slices"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func node(name string) string {
	return `{apiVersion: v1, kind: Node, metadata: {name: ` + name + `}, status: {conditions: [{type: Ready, status: "True"}]}}`
}

func readiness(status string) string {
	return `{status: {conditions: [{type: Ready, status: "` + status + `"}]}}`
}

func (a *applier) awaitReadyNodes(names ...string) {
	a.c.Helper()
	a.await("the ready nodes", func(s *pb.ApplierStatus) bool {
		return slices.EqualFunc(s.GetReadyNodes(), names, func(got, want string) bool { return got == a.c.expand(want) })
	})
}

func TestNodesKeepTheirLabelsAndTaints(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	object := node("$NS")
	theirs := `{key: theirs, effect: NoExecute}`
	c.create(object)
	c.patch(object, `{metadata: {labels: {theirs: x}}, spec: {taints: [`+theirs+`]}}`)
	a.setWork(&pb.Applier{Nodes: []*pb.NodeObject{{
		Name: c.ns, Labels: map[string]string{"role": "", "pool": "old"}, Taints: []*pb.Taint{{Key: "old", Effect: "NoSchedule"}},
	}}})
	a.awaitReadyNodes("$NS")
	c.wantField("map[pool:old role: theirs:x]", object, "metadata", "labels")
	a.stop()

	// Another applier knows what is ours only from the Node.
	next := c.newApplier()
	next.version = a.version
	next.setWork(&pb.Applier{Nodes: []*pb.NodeObject{{
		Name: c.ns, Labels: map[string]string{"pool": "new"}, Taints: []*pb.Taint{{Key: "gpu", Value: "yes", Effect: "NoSchedule"}},
	}}})
	next.awaitReadyNodes("$NS")
	right := func() bool {
		return c.field(object, "metadata", "labels") == "map[pool:new theirs:x]" &&
			c.field(object, "spec", "taints") == "[map[effect:NoExecute key:theirs] map[effect:NoSchedule key:gpu value:yes]]"
	}
	if !right() || len(next.Repairs()) > 0 {
		t.Fatalf("the Node is %v, after the repairs %v", c.get(object), next.Repairs())
	}
	next.repairs("Node $NS", "label pool", func() { c.patch(object, `{metadata: {labels: {pool: null}}}`) }, right)
	next.repairs("Node $NS", "taint gpu:NoSchedule", func() { c.patch(object, `{spec: {taints: [`+theirs+`]}}`) }, right)
}

func TestReadyNodesAreEnrolledReadyAndLabelled(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	work := func(pool string) *pb.Applier {
		labels := map[string]string{bundle.PoolLabel: pool}
		return &pb.Applier{Nodes: []*pb.NodeObject{{Name: c.ns + "-b", Labels: labels}, {Name: c.ns + "-a", Labels: labels}}}
	}
	c.create(node("$NS-b"), node("$NS-stranger"))
	a.setWork(work("one"))
	a.awaitReadyNodes("$NS-b")
	c.wantExists(false, node("$NS-a"))
	c.create(node("$NS-a"))
	a.awaitReadyNodes("$NS-a", "$NS-b")
	c.patch(node("$NS-b"), readiness("False"), "status")
	a.awaitReadyNodes("$NS-a")
	a.setWork(work("not a valid label"))
	if got := a.Status().GetReadyNodes(); len(got) > 0 {
		t.Errorf("%v are ready without their new label", got)
	}
}

func TestTheApplierSaysWhatIsWrongWithANode(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	says := func(what string, wanted func(*pb.NodeTrouble) bool) {
		t.Helper()
		a.await(what, func(s *pb.ApplierStatus) bool { return wanted(s.GetTroubledNodes()[c.ns]) })
	}
	has := func(kind, message string) func(*pb.NodeTrouble) bool {
		return func(trouble *pb.NodeTrouble) bool {
			found := trouble.GetConditions()
			return len(found) == 1 && found[0].GetType() == kind && found[0].GetMessage() == message
		}
	}
	conditions := func(list string) { c.patch(node("$NS"), `{status: {conditions: [`+list+`]}}`, "status") }
	a.setWork(&pb.Applier{Nodes: []*pb.NodeObject{{Name: c.ns}}})
	says("it is missing", (*pb.NodeTrouble).GetMissing)
	c.create(node("$NS"))
	says("it is well", func(trouble *pb.NodeTrouble) bool { return trouble == nil })
	conditions(`{type: Ready, status: "True"}, {type: DiskPressure, status: "True", message: full}, {type: Theirs, status: "True"}`)
	says("it is under pressure", has("DiskPressure", "full"))
	a.awaitReadyNodes("$NS")
	conditions(`{type: Ready, status: "False", message: one cause}, {type: DiskPressure, status: "False"}`)
	says("it is not Ready", has("Ready", "one cause"))
	conditions(`{type: Ready, status: Unknown, message: silent}, {type: DiskPressure, status: Unknown, message: silent}`)
	says("it is silent", has("Ready", "silent"))
}

func TestPodSubnetsAreSetOnlyWhereThereAreNone(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	c.create(node("$NS-new"), node("$NS-old"))
	c.patch(node("$NS-old"), `{spec: {podCIDR: 10.9.0.0/24}}`)
	a.setWork(&pb.Applier{Nodes: []*pb.NodeObject{
		{Name: c.ns + "-new", PodCidrs: []string{"10.2.1.0/24", "fd00:2:0:1::/64"}},
		{Name: c.ns + "-old", PodCidrs: []string{"10.2.2.0/24"}, Labels: map[string]string{"a": "b"}},
	}})
	a.awaitReadyNodes("$NS-new", "$NS-old")
	c.wantField("[10.2.1.0/24 fd00:2:0:1::/64]", node("$NS-new"), "spec", "podCIDRs")
	c.wantField("[10.9.0.0/24]", node("$NS-old"), "spec", "podCIDRs")
}

func TestTheNodeOfARemovedHostIsDeletedUnlessTakenOver(t *testing.T) {
	c := newCluster(t)
	a := c.newApplier()
	c.create(node("$NS-unlabelled"))
	for _, name := range []string{"removed", "reused", "unknown"} {
		c.create(node("$NS-" + name))
		c.patch(node("$NS-"+name), `{metadata: {labels: {`+bundle.NodeIDLabel+`: $NS-`+name+`}}}`)
	}
	uid := c.field(node("$NS-reused"), "metadata", "uid")
	a.setWork(&pb.Applier{
		Nodes:          []*pb.NodeObject{{Name: c.ns + "-reused", Labels: map[string]string{bundle.NodeIDLabel: "successor"}}},
		RemovedNodeIds: []string{c.ns + "-removed", c.ns + "-reused", ""},
	})
	a.awaitReadyNodes("$NS-reused")
	c.eventually("the Node deleted", func() bool { return c.get(node("$NS-removed")) == nil })
	c.wantField(uid, node("$NS-reused"), "metadata", "uid")
	c.wantField("successor", node("$NS-reused"), "metadata", "labels", bundle.NodeIDLabel)
	c.wantExists(true, node("$NS-unknown"), node("$NS-unlabelled"))
}
