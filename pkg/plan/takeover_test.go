package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestATakeoverCanBeUndoneAndDeletesNothingOfTheOtherTools(t *testing.T) {
	off := newCluster().accept(plan.Set, "components.coredns={enable: false, replicas: 3}", "components.kubeProxy.enable=false").past("")
	off.state.Adoption = &storage.Adoption{Tool: adoption.Kubeadm}
	check := func(c cluster, assignment, says string, action pb.ObjectAction) *plan.Proposal {
		t.Helper()
		p := testca.Must(c.propose(plan.Set, assignment))
		if got := fmt.Sprint(p.Plan.GetConsequences()); !strings.Contains(got, says) || len(p.Plan.GetWarnings()) > 0 || !p.Plan.GetDisruptive() {
			t.Errorf("%s: want a question, no warning and %q, got %v", assignment, says, p.Plan)
		}
		for _, object := range p.Plan.GetObjects() {
			if own := strings.Contains(object.GetObject(), "eyewall"); !own && object.GetAction() != action {
				t.Errorf("%s: got %v, want %v", assignment, object, action)
			}
		}
		return p
	}
	for field, name := range map[string]string{"coredns": "coredns", "kubeProxy": "kube-proxy"} {
		enable := "components." + field + ".enable="
		p := check(off, enable+"true", "takes over kubeadm's "+name, pb.ObjectAction_OBJECT_ACTION_UPDATE)
		if phases := p.Accept.GetAddRevision().GetOperation().GetPhases(); !phases[len(phases)-1].GetRevertible() {
			t.Errorf("a takeover of %s that fails would not be reverted", name)
		}
		check(off.accept(plan.Set, enable+"true").past(""), enable+"false", name+" goes back to what kubeadm had installed",
			pb.ObjectAction_OBJECT_ACTION_KEEP)
	}

	const upgrade, leftBehind = "kubernetesVersion=v1.35.0", "a kube-proxy that kubeadm installed is not upgraded"
	for assignment, want := range map[string]bool{"components.kubeProxy.enable=false": true, "components.kubeProxy.enable=true": false} {
		said := fmt.Sprint(testca.Must(off.propose(plan.Set, upgrade, assignment)).Plan.GetConsequences())
		if strings.Contains(said, leftBehind) != want {
			t.Errorf("an upgrade with %s: got %s", assignment, said)
		}
	}
}
