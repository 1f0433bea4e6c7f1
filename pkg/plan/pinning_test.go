package plan_test

import (
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
)

func TestAPlanNamesTheNodesThatAreDrainedForPinning(t *testing.T) {
	const static = "kubelet.config={cpuManagerPolicy: static, reservedSystemCPUs: '0'}"
	plain := newCluster()
	pinned := plain.accept(plan.Set, static).past("")
	for _, tc := range []struct {
		from             cluster
		assignment, want string
	}{
		{plain, static, "c1, a1, w1, w2 are drained"},
		{plain, "kubelet.config.reservedSystemCPUs='1'", ""},
		{pinned, "nodePools.controller.kubelet.extraArgs=[--cpu-manager-policy=none]", "c1 is drained"},
		{pinned, "kubelet.config.maxPods=30", ""},
	} {
		said := strings.Join(testca.Must(tc.from.propose(plan.Set, tc.assignment)).Plan.GetConsequences(), "\n")
		if !strings.Contains(said, tc.want) || strings.Contains(said, "drained") != (tc.want != "") {
			t.Errorf("%s: the plan says %q, want %q", tc.assignment, said, tc.want)
		}
	}
}
