package health_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestTheStatusWarnsOfAnAuthorityNearItsEnd(t *testing.T) {
	resolver, s := tc.Found(tc.Config(""), 0)
	for age, want := range map[time.Duration]int{pki.AuthorityLifetime / 2: 0, pki.AuthorityLifetime - 200*24*time.Hour: 4} {
		status := testca.Must(health.Take(s, resolver, health.Unheard, tc.Start(), tc.Start().Add(age)).Status("c1", nil))
		warnings := slices.DeleteFunc(status.GetProblems(), func(p *pb.Problem) bool {
			return !strings.Contains(p.GetMessage(), "expires on 2039-12-30; run `ctl rotate ca")
		})
		if len(warnings) != want {
			t.Errorf("at the age of %s, the warnings are %v", age, warnings)
		}
	}
}

func TestOnlyWhatANodeRunsIsRestartedForIt(t *testing.T) {
	r, s := broughtUp(t, "")
	h := allWell(r, s)
	for _, node := range []string{"c1", "w1"} {
		for _, component := range []string{bundle.Kubelet, bundle.Etcd, "made-up"} {
			h.report(node).Certificates = append(h.report(node).Certificates, &pb.CertificateStatus{
				Component: component, State: pb.CertificateState_CERTIFICATE_STATE_STALE,
			})
		}
	}
	if got := strings.Join(health.Take(s, r, h.of, tc.Start(), tc.Start()).Stale(), " "); got != "c1/kubelet c1/etcd w1/kubelet" {
		t.Errorf("got %s", got)
	}
}
