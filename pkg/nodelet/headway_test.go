package nodelet

import (
	"fmt"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/checks"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestOnlyNewStepsAreProgress(t *testing.T) {
	pod := func(round int, runs, healthy bool) (*pb.Report, []process) {
		p := process{ComponentStatus: &pb.ComponentStatus{Healthy: healthy, Restarts: uint32(round)}, version: "etcd 1", answers: healthy}
		if runs {
			p.container = fmt.Sprint(round)
		}
		return &pb.Report{Components: []*pb.ComponentStatus{p.ComponentStatus}}, []process{p}
	}
	check := func(name, message string) (*pb.Report, []process) {
		return &pb.Report{Components: []*pb.ComponentStatus{{Name: name, Message: message}}}, nil
	}
	addon := func(message string) (*pb.Report, []process) {
		return &pb.Report{Applier: &pb.ApplierStatus{Addons: []*pb.AddonStatus{{Name: "dns", Message: message}}}}, nil
	}
	type look = func(round int) (*pb.Report, []process)
	for name, c := range map[string]struct {
		look look
		want uint64
	}{
		"a healthy host": {func(i int) (*pb.Report, []process) { return pod(i, true, true) }, 0},
		"a crash loop":   {func(i int) (*pb.Report, []process) { return pod(i, i%3 > 0, i%3 > 1) }, 2},
		"two checks that fail by turns, in ever new words": {func(i int) (*pb.Report, []process) {
			return check([]string{checks.Lease, checks.DNS}[i%2], fmt.Sprint("port ", i))
		}, 2},
		"an error in ever new words": {func(i int) (*pb.Report, []process) { return &pb.Report{ApplyError: fmt.Sprint(i)}, nil }, 0},
		"an addon that is stuck":     {func(i int) (*pb.Report, []process) { return addon(fmt.Sprint("1 of 99 updated; port ", i)) }, 1},
		"a stuck one, while nodes join": {func(i int) (*pb.Report, []process) {
			report, _ := addon("1 of 2 available")
			report.AppliedHash = fmt.Sprint(i)
			return report, nil
		}, 1},
		"one that is changed again and again": {func(i int) (*pb.Report, []process) {
			report, _ := addon("1 of 2 available")
			report.Applier.Addons[0].Available = i%2 == 1
			return report, nil
		}, 15},
		"one that rolls out": {func(i int) (*pb.Report, []process) { return addon(fmt.Sprint(i, " of 99 updated")) }, 30},
		"pods that return":   {func(i int) (*pb.Report, []process) { return check(checks.Pods, fmt.Sprint("the pod ", i)) }, 30},
		"a download": {func(i int) (*pb.Report, []process) {
			return &pb.Report{ApplyError: downloading("it", int64(i)*1e6, 1e8), Working: true}, nil
		}, 30},
	} {
		var way headway
		for round := range 30 {
			way.begin("1/0")
			way.review(c.look(round))
		}
		if way.count != c.want {
			t.Errorf("%s made %d steps, want %d", name, way.count, c.want)
		}
	}
}
