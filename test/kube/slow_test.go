package kube

import (
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// The tests in this file mostly wait, so they run side by side. Only one may use the shared apiserver.

func lease(name string) string {
	return `{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: kube-node-lease, name: ` + name + `},
  spec: {renewTime: "2001-01-01T00:00:00.000000Z"}}`
}

func TestWorkResumesAfterAnAPIServerRestart(t *testing.T) {
	t.Parallel()
	server := newAPIServer(t.TempDir(), shared.bin, shared.etcdURL)
	c := &cluster{T: t, server: server, ns: "kube-system"}
	a := c.newApplier()
	object := configMap("settings", "1")
	a.setWork(&pb.Applier{
		Addons: []*pb.Addon{c.addon(bundle.CoreAddon, object)},
		Nodes:  []*pb.NodeObject{{Name: "spot", Ephemeral: true, Labels: map[string]string{"a": "b"}}},
	})
	if status := a.Status(); status.GetApiError() == "" || addonIn(status, bundle.CoreAddon).GetState() != pending {
		t.Errorf("before the apiserver has started, the status is %v", status)
	}
	server.start()
	defer server.stop()
	answers := func(s *pb.ApplierStatus) bool { return s.GetApiError() == "" }
	silent := func(s *pb.ApplierStatus) bool { return len(s.GetSilentLeases()) == 1 }
	a.await("the apiserver", answers)
	a.awaitAvailable(bundle.CoreAddon)
	c.create(node("spot"))
	a.awaitReadyNodes("spot")
	a.await("the missing Lease", silent)

	server.stop()
	a.await("the outage", func(s *pb.ApplierStatus) bool { return !answers(s) })
	if status := a.Status(); silent(status) || len(status.GetReadyNodes()) > 0 || addonIn(status, bundle.CoreAddon).GetState() != pending {
		t.Errorf("during an outage, the status is %v", status)
	}
	restarted, writes := time.Now(), a.writes()
	server.start()
	a.await("the apiserver", answers)
	a.awaitAvailable(bundle.CoreAddon)
	a.awaitReadyNodes("spot")
	if got := a.writes() - writes; got > 0 {
		t.Errorf("the restart caused %d writes", got)
	}
	a.repairs("ConfigMap $NS/settings", "was deleted", func() { c.delete(object) }, func() bool { return c.get(object) != nil })
	a.await("the missing Lease", silent)
	if since := a.Status().GetSilentLeases()["spot"].AsTime(); since.Before(restarted) {
		t.Errorf("the silence counts from %v, before the restart at %v", since, restarted)
	}
}

func TestTimeTurnsARefusalIntoFailureAndAStillLeaseIntoSilence(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	a := c.newApplier()
	c.create(lease("$NS-still"), lease("$NS-renewed"), lease("$NS-permanent"))
	began := time.Now()
	a.setWork(&pb.Applier{
		Addons: []*pb.Addon{c.addon("homeless", configMapIn("$NS-late", "settings", "1"))},
		Nodes: []*pb.NodeObject{
			{Name: c.ns + "-missing", Ephemeral: true}, {Name: c.ns + "-still", Ephemeral: true},
			{Name: c.ns + "-renewed", Ephemeral: true}, {Name: c.ns + "-permanent"},
		},
	})
	a.await("the missing Lease", func(s *pb.ApplierStatus) bool { return s.GetSilentLeases()[c.ns+"-missing"] != nil })
	firstLook := a.Status().GetSilentLeases()[c.ns+"-missing"].AsTime()

	a.awaitAddon("homeless", failed, "namespace $NS-late does not exist")
	if waited := time.Since(began); waited < 10*time.Second {
		t.Errorf("the addon failed after only %s", waited)
	}
	// By the node's own clock this renewal is decades old, which must not matter.
	c.patch(lease("$NS-renewed"), `{spec: {renewTime: "2001-01-01T00:00:10.000000Z"}}`)
	c.create(namespace("$NS-late"))
	a.awaitAvailable("homeless")

	a.await("the still Lease", func(s *pb.ApplierStatus) bool { return s.GetSilentLeases()[c.ns+"-still"] != nil })
	silent := a.Status().GetSilentLeases()
	if waited := time.Since(firstLook); waited < 20*time.Second || len(silent) != 2 {
		t.Errorf("after %s the silent Leases are %v", waited, silent)
	}
	for name, since := range silent {
		if !since.AsTime().Equal(firstLook) {
			t.Errorf("%s is silent since %v, want the first look at %v", name, since.AsTime(), firstLook)
		}
	}
}
