package health_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
)

func TestAnOperationSaysWhichNodesItsPhaseHasReached(t *testing.T) {
	r, s := broughtUp(t, "")
	next := testca.Must(config.Set(testca.Must(r.Newest(s)), []string{"kubelet.config.maxPods=9"}))
	p := testca.Must(plan.Make(s, r, next, plan.Set))
	s = tc.Apply(s, append(p.Uploads, p.Accept)...)
	var seen []string
	for len(s.Unfinished()) > 0 {
		survey := health.Take(s, r, allWell(r, s).of, tc.Start(), tc.Start())
		if p := survey.Operation(s.Operation(2)).GetProgress(); len(p.GetControllersChanging())+int(p.GetWorkersChanging()) > 0 {
			seen = append(seen, fmt.Sprint(p.GetControllersDone(), p.GetControllersChanging(), p.GetWorkersDone(), p.GetWorkersChanging()))
		}
		s = tc.Apply(s, tc.Step(survey.Decide(s.Operation(2)).Step))
	}
	if want := []string{"[] [c1] 0 0", "[c1] [] 0 1"}; !slices.Equal(seen, want) {
		t.Errorf("got %q, want %q", seen, want)
	}
	if ended := health.Take(s, r, allWell(r, s).of, tc.Start(), tc.Start()).Operation(s.Operation(2)); ended.GetProgress() != nil {
		t.Errorf("an operation that has ended has %v", ended.GetProgress())
	}
}
