package health_test

import (
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
)

func TestAFightIsShownAndBlocksNothing(t *testing.T) {
	r, s := broughtUp(t, "")
	h := allWell(r, s)
	h.applier().Addons[0].Message, h.applier().Addons[0].Fights = "", []string{"one", "two"}
	status := testca.Must(health.Take(s, r, h.of, tc.Start(), tc.Start()).Status("c1", nil))
	if first := status.GetProblems()[0]; health.Describe(first) != "coredns: one" || first.GetAdvice() || !status.GetReady() {
		t.Errorf("the status is %v", status)
	}
	shown := map[string]string{}
	for _, component := range status.GetComponents() {
		shown[component.GetName()] = component.GetState() + ": " + component.GetMessage()
	}
	if shown["coredns"] != "available: one; two" {
		t.Errorf("the components are %v", shown)
	}
}
