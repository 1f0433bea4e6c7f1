package api_test

import (
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func assignments(list ...string) *pb.Change {
	return &pb.Change{Kind: &pb.Change_Set{Set: &pb.Assignments{Assignments: list}}}
}

// It is not parallel, since it counts what the whole process allocates: the client's share too.
func TestAViewersCrowdedPlansAreRefusedCheaply(t *testing.T) {
	const size, callers = 2 << 20, 3
	c := startWith(t, "")
	viewer := pb.NewClusterServiceClient(c.issue("v", pb.AccessRole_ACCESS_ROLE_VIEWER, time.Hour))
	nested := strings.Repeat("- - - - - - - - - - a\n", size/22)
	for _, input := range []struct {
		change *pb.Change
		code   codes.Code
		want   string
	}{
		{&pb.Change{Kind: &pb.Change_File{File: nested}}, codes.InvalidArgument, "more than 100000 keys and values"},
		{assignments("addons.a.manifest=" + nested), codes.InvalidArgument, "is not a Kubernetes object"},
		// gRPC gives this code to whatever cannot be decoded.
		{assignments(make([]string, size/2)...), codes.Internal, "more than 200000 fields"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		var calls sync.WaitGroup
		for range callers {
			calls.Go(func() {
				_, err := viewer.PlanChange(c.ctx, &pb.PlanChangeRequest{Change: input.change})
				c.wantRefusal(err, input.code, input.want)
			})
		}
		calls.Wait()
		runtime.ReadMemStats(&after)
		multiple := (after.TotalAlloc - before.TotalAlloc) / (size * callers)
		if t.Logf("%s: %d times the size", input.want, multiple); multiple > 24 {
			t.Error("that is too much")
		}
	}
}

func TestAClusterThatStoresARefusedPodCanBeMended(t *testing.T) {
	t.Parallel()
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, args: ["fine"]}]}}`
	stored := tc.Config("network: {provider: routed}\nstaticPods: [{name: a, pools: [default], manifest: '" + pod + "'}]")
	stored.StaticPods[0].Manifest = strings.Replace(pod, "fine", `\x9b`, 1)
	c := startFrom(t, stored)
	if _, held := c.connect(c.join("w1")); held == nil {
		t.Error("a host of that pool got no bundle")
	}
	_, err := c.admin.PlanChange(c.ctx, &pb.PlanChangeRequest{Change: assignments("rollout.timeout=7m")})
	c.wantRefusal(err, codes.InvalidArgument, "staticPods.a.manifest: line 1 of the manifest: spec.containers[0].args[0]: holds a control")
	if _, err := c.admin.ApplyChange(c.ctx, &pb.ApplyChangeRequest{Change: assignments("staticPods.a.manifest=" + pod)}); err != nil {
		t.Error(err)
	}
}
