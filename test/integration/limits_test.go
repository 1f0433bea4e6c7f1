package integration

import (
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestAViewerCannotSwellTheLeaderWithAPlan(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile(""))
	credentials, err := identity.ReadCredentials(c.File(t, "viewer.yaml", c.Ctl("access", "create", "eve", "--role", "viewer").OK(t).Stdout))
	check(t, err)
	viewer, err := client.New(credentials)
	check(t, err)
	defer viewer.Close()
	process, err := procfs.NewProc(c1.ControlPlane.PID())
	check(t, err)
	peak := func() int {
		status, err := process.NewStatus()
		check(t, err)
		return int(status.VmHWM)
	}

	const size, item = 8 << 20, "- - - - - - - - - - a\n"
	before := peak()
	for _, tc := range []struct{ says, more string }{
		{"more than 100000 keys and values", "x-a:\n" + strings.Repeat(item, size/len(item))},
		{"far more than any Kubernetes object", "addons:\n- name: a\n  manifest: |\n   apiVersion: v1\n   kind: A\n   metadata: {}\n   b:\n" +
			strings.Repeat("        "+item, size/(8+len(item))*3/4)},
	} {
		change := &pb.Change{Kind: &pb.Change_File{File: loopback.ClusterFile(tc.more)}}
		_, err = viewer.PlanChange(t.Context(), &pb.PlanChangeRequest{Change: change})
		if err == nil || !strings.Contains(err.Error(), tc.says) {
			t.Errorf("got %.200v, want %q", err, tc.says)
		}
		grown := peak() - before
		t.Logf("%d MiB took the peak from %d MiB to %d", len(tc.more)>>20, before>>20, (before+grown)>>20)
		// The race detector more than doubles what a process takes.
		if grown > 30*size {
			t.Errorf("a plan of %d MiB took %d MiB", len(tc.more)>>20, grown>>20)
		}
	}
}
