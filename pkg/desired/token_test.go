package desired_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/state"
)

func TestAWorkerIsRenderedAgainOnlyForTheTokenThatItUses(t *testing.T) {
	r, s := tc.Found(tc.Config("network: {provider: none}"), 1)
	options := plan.RotationOptions{Overlap: durationpb.New(time.Hour)}
	s = tc.Apply(s, testca.Must(plan.Rotate(s, r, state.BootstrapToken, options, tc.Start())).Command)
	ops, worker := s.Unfinished(), s.Node("w1")
	before := testca.Must(r.Bundle(s, worker))
	for i, phase := range ops[len(ops)-1].GetPhases()[:2] {
		target := state.Overlay(s.GetTarget(), phase.GetTarget())
		for _, node := range s.SortedNodes() {
			fresh := testca.Must(desired.NewResolver(r.SealingKeys()).PartsFor(s, target, node))
			if bundle.Hash(testca.Must(r.PartsFor(s, target, node))) != bundle.Hash(fresh) {
				t.Errorf("%s: %s has a stale bundle", phase.GetName(), node.GetName())
			}
		}
		if kept := testca.Must(r.PartsFor(s, target, worker))[0] == before.Parts[0]; kept != (i == 0) {
			t.Errorf("%s: the worker's bundle was kept: %t", phase.GetName(), kept)
		}
	}
}
