package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// firstRelease is a cluster as the first release would have made it.
func firstRelease() cluster {
	file := tc.Config("")
	file.Release = release.FromProto(nil)
	resolver, s := tc.Found(file, 1)
	s.Format = 1
	return cluster{resolver, s}.past("")
}

func (c cluster) upgrade(to *release.Release) (*plan.Proposal, error) {
	live := testca.Must(c.resolver.Newest(c.state))
	next := live.Clone()
	next.Release = to
	next, err := config.Replace(live, next)
	if err != nil {
		return nil, err
	}
	return plan.Make(c.state, c.resolver, next, plan.Upgrade)
}

func paths(p *plan.Proposal) (all string) {
	for _, field := range p.Plan.GetFields() {
		all += field.GetPath() + " "
	}
	return all
}

func TestOnlyAnUpgradeChangesTheRelease(t *testing.T) {
	c := firstRelease()
	// This file was loaded with no live config, as another program might.
	for _, p := range []*plan.Proposal{
		testca.Must(c.propose(plan.Set, "rollout.timeout=9m")),
		testca.Must(plan.Make(c.state, c.resolver, tc.Config("rollout: {timeout: 9m}"), plan.File)),
	} {
		if _, err := format.Lower(p.Accept, 1); err != nil || p.Raise != nil || paths(p) != "rollout.timeout " || len(p.Plan.GetHosts()) > 0 {
			t.Errorf("got %v and %v", p.Plan, err)
		}
	}

	p := testca.Must(c.upgrade(release.Own()))
	op := p.Accept.GetAddRevision().GetOperation()
	if paths(p) != "release.format release.renderer " || op.GetKind() != kind.Upgrade ||
		!slices.Contains(p.Plan.GetHosts()[0].GetRestarts(), bundle.Etcd) {
		t.Errorf("got %v", p.Plan)
	}
	for _, phase := range op.GetPhases() {
		if !phase.GetRevertible() {
			t.Errorf("the phase %q has no way back", phase.GetName())
		}
	}
	c.state = tc.Apply(tc.Apply(tc.Apply(c.state, p.Raise), p.Uploads...), p.Accept)
	if c = c.past(""); c.state.GetFormat() != format.Newest || testca.Must(c.resolver.Config(c.state, 1)).Release.Renderer() != release.First {
		t.Errorf("the cluster has format %d, or its first revision another release", c.state.GetFormat())
	}
	if again := testca.Must(c.upgrade(release.Own())); paths(again) != "" || again.Raise != nil || again.Accept != nil {
		t.Errorf("a second upgrade does %v", again.Plan)
	}
}

func TestAReleasesEtcdObeysEtcdsRules(t *testing.T) {
	withEtcd := func(version string) *release.Release {
		stored := release.Own().Proto()
		stored.Images[bundle.Etcd] = "registry.k8s.io/etcd:" + version
		return release.FromProto(stored)
	}
	if _, err := firstRelease().upgrade(withEtcd("3.8.0-0")); err == nil || !strings.Contains(err.Error(), "cannot skip a minor") {
		t.Errorf("got %v", err)
	}
	p := testca.Must(firstRelease().upgrade(withEtcd("3.7.1-0")))
	if etcd := p.Accept.GetAddRevision().GetOperation().GetPhases()[1]; !strings.Contains(paths(p), "release.images.etcd") ||
		!etcd.GetCanary() {
		t.Errorf("got %v, with %v", p.Plan, etcd)
	}
}

func TestASettingOfFormat2NeedsTheUpgrade(t *testing.T) {
	if _, err := firstRelease().propose(plan.Set, "rollout.soak=1m"); err == nil || !strings.Contains(err.Error(), "`ctl upgrade`") {
		t.Errorf("got %v", err)
	}
	if formats := testca.Must(newCluster().propose(plan.Set, "rollout.soak=1m")).BundleFormats; formats["w1"] != 2 {
		t.Errorf("got %v", formats)
	}
}

func TestARevisionOfANewerRendererIsNotRendered(t *testing.T) {
	c := newCluster()
	c.state.GetRevisions()[1].Release = &pb.Release{Renderer: release.Newest + 1}
	if _, err := c.resolver.Newest(c.state); err == nil || !strings.Contains(err.Error(), "run the newer release") {
		t.Errorf("got %v", err)
	}
}

func TestAnUpgradeLeavesTimeForTheSoakThatHostsStillHave(t *testing.T) {
	c := newCluster().accept(plan.Set, "rollout={soak: 10m, timeout: 30m}").past("")
	op := testca.Must(c.propose(plan.Set, "rollout=null", nextMinor)).Accept.GetAddRevision().GetOperation()
	if got := op.GetPhases()[2].GetTimeout().AsDuration(); got.Minutes() != 20 {
		t.Errorf("the apiservers have %s", got)
	}
}
