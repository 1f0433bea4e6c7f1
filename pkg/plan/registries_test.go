package plan_test

import (
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
)

const registryLogin = "registries=[{name: r.example, username: u, password: p}]"

func TestOnlyAPasswordThatTheKubeletHoldsRestartsIt(t *testing.T) {
	c := newCluster().accept(plan.Set, registryLogin).past("")
	for assignment, restarts := range map[string]bool{
		"registries.r.example.password=q":        true,
		"registries.r.example.mirrors=m.example": true,
		"registries=null":                        true,
		"registries.docker.io.mirrors=r.example": false,
	} {
		p := testca.Must(c.propose(plan.Set, assignment))
		if hosts := p.Plan.GetHosts(); (len(hosts) > 0) != restarts || restarts && strings.Join(hosts[0].GetRestarts(), " ") != bundle.Kubelet {
			t.Errorf("%s does %v", assignment, hosts)
		}
	}
}

func TestRegistriesNeedFormat3OfTheStateAndOfBundles(t *testing.T) {
	c := newCluster()
	for assignment, want := range map[string]uint32{registryLogin: 3, "images.registry=r.example": 1} {
		if got := testca.Must(c.propose(plan.Set, assignment)).BundleFormats["w1"]; got != want {
			t.Errorf("%s needs bundle format %d, want %d", assignment, got, want)
		}
	}
	c.state.Format = 2
	if _, err := c.propose(plan.Set, registryLogin); err == nil || !strings.Contains(err.Error(), "`ctl upgrade`") {
		t.Errorf("in format 2: got %v", err)
	}
}

func TestAnUpgradesRegistriesArriveWithItsFirstPart(t *testing.T) {
	c := newCluster().accept(plan.Set, nextMinor, registryLogin).past("etcd")
	parts := testca.Must(c.resolver.PartsFor(c.state, c.state.GetTarget(), c.state.GetNodes()["c1"]))
	if spec := testca.Must(bundle.Open(parts)); len(spec.GetRegistries()) != 1 || spec.GetKubelet().GetVersion() != "v1.34.3" {
		t.Errorf("the kubelet %s has the registries %v", spec.GetKubelet().GetVersion(), spec.GetRegistries())
	}
}
