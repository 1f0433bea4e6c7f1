package health

import (
	"fmt"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/atrest"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const restartPods = "restart the pods that read the CA only at start, such as kube-proxy, CoreDNS and the pod network's"

// inheritedWarnings lists what an operator must still do about keys that came from another tool.
func (s *Survey) inheritedWarnings() (warnings []*pb.Problem) {
	signer := func(name string) *storage.Key { return s.State.Key(name, desired.Signer(s.State, name)) }
	scope, err := atrest.ScopeOf(signer(state.EncryptionKey).GetPublic())
	if err == nil && scope.PlainSecrets && !s.State.Adopting() && s.State.Rotating(state.EncryptionKey) == nil {
		warnings = append(warnings, &pb.Problem{
			Component: "encryption", Advice: true,
			Message: "Secrets are stored in plain text, as they were before the adoption; `ctl rotate encryption-key` encrypts them",
		})
	}
	if op := s.State.Rotating(state.KubernetesCA); op != nil {
		if end, waits := operation.WaitEnd(op); waits {
			warnings = append(warnings, &pb.Problem{Component: "authority", Message: fmt.Sprintf(
				"the old kubernetes CA cannot vouch for the new one, which signs from %s; %s, and then run `ctl operation skip-wait %d`",
				end.UTC().Format(time.RFC3339), restartPods, op.GetId())})
		}
	}
	// The first cross-certificate ends with the generation before, which is all that such a pod trusts.
	ca := signer(state.KubernetesCA)
	if cross, err := pki.ParseCertificates(ca.GetCrossCertificates()); err == nil {
		if end := cross[0].NotAfter; end.After(s.Now) && end.Sub(s.Now) < AuthorityRenewal {
			warnings = append(warnings, &pb.Problem{Component: "authority", Advice: true, Message: fmt.Sprintf(
				"the former kubernetes CA expires on %s; before then %s, if they are older than its rotation of %s",
				end.Format(time.DateOnly), restartPods, ca.GetCreateTime().AsTime().Format(time.DateOnly))})
		}
	}
	return warnings
}
