package kube

import (
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/kube"
)

func TestUncordonUndoesOnlyDrainsCordon(t *testing.T) {
	c := newCluster(t)
	root, ours := c.kubeletRoot(), node("$NS")
	// A missing Node is success.
	c.ok(kube.Uncordon(t.Context(), root, c.ns))
	c.create(ours)

	// A drain that is repeated, as after a reboot, still knows its own cordon.
	for range 2 {
		c.ok(kube.Drain(t.Context(), root, c.ns, nil))
		c.wantField("true", ours, "spec", "unschedulable")
	}
	c.ok(kube.Uncordon(t.Context(), root, c.ns))
	c.wantField("", ours, "spec", "unschedulable")

	c.patch(ours, `{spec: {unschedulable: true}}`)
	c.ok(kube.Drain(t.Context(), root, c.ns, nil))
	c.ok(kube.Uncordon(t.Context(), root, c.ns))
	c.wantField("true", ours, "spec", "unschedulable")
}
