package ctl

import (
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestOnlyAClusterWithNoProblemIsReady(t *testing.T) {
	advice, absent := &pb.Problem{Component: "release", Advice: true}, &pb.Problem{Node: "w1", Component: "nodelet"}
	for name, c := range map[string]struct {
		status *pb.Status
		well   bool
	}{
		"nothing":          {&pb.Status{Ready: true}, true},
		"advice":           {&pb.Status{Ready: true, Problems: []*pb.Problem{advice}}, true},
		"an absent worker": {&pb.Status{Ready: true, Problems: []*pb.Problem{advice, absent}}, false},
		"no quorum":        {&pb.Status{Stale: true}, false},
	} {
		var text strings.Builder
		printStatus(&text, c.status)
		if err := checkStatus(c.status); (err == nil) != c.well || strings.Contains(text.String(), "  ready\n") != c.well {
			t.Errorf("%s: the check gives %v for\n%s", name, err, &text)
		}
	}
}

func TestOneWordSaysThatANodeIsWell(t *testing.T) {
	for want, node := range map[string]*pb.Node{
		"absent":    {Ready: true},
		"applying":  {Connected: true, Ready: true},
		"unhealthy": {Connected: true, Applied: true, Ready: true},
		"not-ready": {Connected: true, Applied: true, Healthy: true},
		"degraded":  {Connected: true, Applied: true, Healthy: true, Ready: true, Message: "its Node has DiskPressure"},
		"ready":     {Connected: true, Applied: true, Healthy: true, Ready: true},
	} {
		if got := verdict.NodeState(node); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
