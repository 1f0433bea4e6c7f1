package ctl

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestTheNearestExpiryIsOfTheClusterOrOfTheCaller(t *testing.T) {
	day := func(n int64) *timestamppb.Timestamp { return timestamppb.New(time.Unix(n*24*3600, 0)) }
	access := []*pb.Access{{Name: "admin"}, {Name: "guest", ExpireTime: day(1)}, {Name: "jo", ExpireTime: day(5)}}
	for _, c := range []struct {
		ca, leaf     int64
		holder, want string
	}{
		{9, 8, "admin", "server.crt on c1"}, {7, 8, "admin", "the etcd CA"}, {7, 8, "jo", "your credentials"}, {7, 4, "jo", "server.crt on c1"},
	} {
		got := nearestExpiry(&pb.ListCertificatesResponse{
			Authorities:  []*pb.Authority{{Name: "etcd", ExpireTime: day(c.ca)}},
			Certificates: []*pb.CertificateStatus{{Node: "w1", Path: "/pending"}, {Node: "c1", Path: "/pki/server.crt", ExpireTime: day(c.leaf)}},
		}, access, c.holder)
		if got.What != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestALineOfEachClusterAgreesWithItsStatus(t *testing.T) {
	for want, s := range map[verdict.Health]*pb.Status{
		verdict.Ready:        {Ready: true, Problems: []*pb.Problem{{Message: "upgrade", Advice: true}}},
		verdict.Problems:     {Ready: true, Problems: []*pb.Problem{{Message: "disk\n\x1b[2Jfull"}}},
		verdict.NotReady:     {Api: true, Converged: true},
		verdict.NotConverged: {Api: true},
		verdict.NoAPI:        {},
		verdict.NoQuorum:     {Stale: true},
	} {
		s.Controllers = []*pb.Controller{{Version: "v1"}, {}, {Version: "v2"}, {Version: "v1"}}
		s.Operations = []*pb.Operation{{Id: 7, State: pb.OperationState_OPERATION_STATE_PAUSED}}
		all := []contextSummary{{"prod", summarizeStatus(s)}}
		var text strings.Builder
		printSummaries(&text, all)
		line := "prod - " + string(want) + " - v1,v2 operation 7 (paused) never -"
		if got := strings.Join(strings.Fields(text.String()), " "); !strings.Contains(got, line) || strings.Contains(got, "\x1b") {
			t.Errorf("want %q in %q", line, got)
		}
		if checkSummaries(all, false) != nil || (checkSummaries(all, true) == nil) != (checkStatus(s) == nil) {
			t.Errorf("%s has another exit status than in `ctl status`", want)
		}
	}
}
