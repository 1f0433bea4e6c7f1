package health_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAResolverIsBlamedWhereCoreDNSWouldUseIt(t *testing.T) {
	for _, c := range []struct {
		config                  string
		available, first, ready bool
	}{
		{"", true, true, true},
		{"", false, true, false},
		{"network: {provider: none}", false, true, true},
		{"components: {coredns: {forward: [192.0.2.53]}}", true, false, true},
		{"components: {coredns: {enable: false}}", true, false, true},
	} {
		r, s := broughtUp(t, c.config)
		h := allWell(r, s)
		h.report("w1").ResolverFault, h.applier().Addons[0].Available = "it loops", c.available
		status := testca.Must(health.Take(s, r, h.of, tc.Start(), tc.Start()).Status("c1", nil))
		at := slices.IndexFunc(status.GetProblems(), func(p *pb.Problem) bool {
			return strings.HasPrefix(health.Describe(p), "resolver on w1: it loops")
		})
		if at > 0 || (at == 0) != c.first || status.GetReady() != c.ready {
			t.Errorf("%+v: ready is %v, with %v", c, status.GetReady(), status.GetProblems())
		}
	}
}
