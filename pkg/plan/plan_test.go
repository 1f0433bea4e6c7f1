package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	nextMinor = "kubernetesVersion=v1.35.0"
	nextEtcd  = "images.overrides.etcd=r.example.com/etcd:v3.7.0"
	addon     = `addons=[{name: team, manifest: "{apiVersion: v1, kind: Namespace, metadata: {name: team}}\n---\n` +
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: team}}"}]`
)

// cluster has the controller c1 and the workers a1, w1 and w2. A copy changes apart from its original.
type cluster struct {
	resolver *desired.Resolver
	state    state.State
}

func newCluster() cluster {
	resolver, s := tc.Found(tc.Config(""), 2)
	return cluster{resolver, tc.Apply(s, tc.Enroll(s, tc.Worker("a1", 200)))}.past("")
}

func (c cluster) propose(source plan.Source, assignments ...string) (*plan.Proposal, error) {
	return plan.Make(c.state, c.resolver, testca.Must(config.Set(testca.Must(c.resolver.Newest(c.state)), assignments)), source)
}

func (c cluster) accept(source plan.Source, assignments ...string) cluster {
	p := testca.Must(c.propose(source, assignments...))
	p.Accept.Actor = "admin/ada"
	return cluster{desired.NewResolver(c.resolver.SealingKeys()), tc.Apply(c.state, append(p.Uploads, p.Accept)...)}
}

// past ends phases up to the named one, or all of them.
func (c cluster) past(phase string) cluster {
	for len(c.state.Unfinished()) > 0 {
		op := c.state.Unfinished()[0]
		c.state = tc.Apply(c.state, tc.Step(&storage.StepOperation{
			Id: op.GetId(), Steps: op.GetSteps(), Step: &storage.StepOperation_EndPhase_{EndPhase: &storage.StepOperation_EndPhase{}},
		}))
		if state.CurrentPhase(op).GetName() == phase {
			break
		}
	}
	return c
}

func TestAPlanListsWhatHappensOnHostsControllersFirst(t *testing.T) {
	c := newCluster()
	for assignment, want := range map[string]string{
		"rollout.timeout=9m":          "",
		"scheduler.extraArgs=[--v=2]": "[c1] restart [kube-scheduler] start []; disruptive",
		"etcd.extraEnv.A=b":           "[c1] restart [etcd kube-apiserver] start []; disruptive",
		"kubelet.config.maxPods=50":   "[c1 a1 w1 w2] restart [kubelet] start []; disruptive",
		"kubernetesVersion=v1.34.4": "[c1] restart [kubelet kube-apiserver kube-controller-manager kube-scheduler] start []; " +
			"[a1 w1 w2] restart [kubelet] start []; disruptive",
		`staticPods=[{name: web, pools: [default], manifest: "{apiVersion: v1, kind: Pod, metadata: {name: web}, ` +
			`spec: {containers: [{name: web, image: 'web:1'}]}}"}]`: "[a1 w1 w2] restart [] start [web]",
	} {
		p := testca.Must(c.propose(plan.Set, assignment)).Plan
		var lines []string
		for _, host := range p.GetHosts() {
			lines = append(lines, fmt.Sprint(host.GetNodes(), " restart ", host.GetRestarts(), " start ", host.GetStarts()))
			if len(host.GetCertificates())+len(host.GetStops()) > 0 {
				t.Errorf("%s: %v", assignment, host)
			}
		}
		if p.GetDisruptive() {
			lines = append(lines, "disruptive")
		}
		if got := strings.Join(lines, "; "); got != want {
			t.Errorf("%s:\n got %s\nwant %s", assignment, got, want)
		}
	}
}

func TestAPlanNamesTheCertificatesThatAreReissued(t *testing.T) {
	var got []string
	for _, host := range testca.Must(newCluster().propose(plan.Set, "apiServer.hosts=[api.example.com]")).Plan.GetHosts() {
		for _, path := range host.GetCertificates() {
			got = append(got, fmt.Sprint(host.GetNodes(), path))
		}
	}
	if len(got) != 1 || !strings.HasPrefix(got[0], "[c1]/etc/kubernetes/pki/") || !strings.Contains(got[0], "apiserver") {
		t.Errorf("got %v, want only the serving certificate of c1's apiserver", got)
	}
}

func TestAPlanListsTheObjectsThatChange(t *testing.T) {
	bare := newCluster()
	with := bare.accept(plan.Set, addon).past("")
	for _, c := range []struct {
		from             cluster
		assignment, want string
	}{
		{bare, addon, "[CREATE ConfigMap team/a CREATE Namespace team] false"},
		{with, strings.Replace(addon, "name: a,", "name: a, labels: {b: c},", 1), "[UPDATE ConfigMap team/a] false"},
		{with, "addons=[]", "[DELETE ConfigMap team/a KEEP Namespace team] true"},
		{bare, "images.overrides.coredns=r.example.com/coredns:2", "[UPDATE Deployment kube-system/coredns] true"},
	} {
		p := testca.Must(c.from.propose(plan.Set, c.assignment)).Plan
		var objects []string
		for _, o := range p.GetObjects() {
			objects = append(objects, strings.TrimPrefix(o.GetAction().String(), "OBJECT_ACTION_")+" "+o.GetObject())
		}
		if got := fmt.Sprint(slices.Sorted(slices.Values(objects)), p.GetDisruptive()); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.assignment, got, c.want)
		}
	}
}

func TestOnlyAFileConflictsAndOnlyWithEditsSinceTheLastFile(t *testing.T) {
	const undo = "rollout.timeout=5m"
	edited := newCluster().accept(plan.Set, "rollout.timeout=9m")
	for name, c := range map[string]struct {
		from             cluster
		source           plan.Source
		assignment, want string
	}{
		"a file undoes a set": {edited, plan.File, undo, "rollout.timeout admin/ada 2"},
		"behind a toggle": {
			edited.accept(plan.Toggle, "components.coredns.enable=false"), plan.File, undo, "rollout.timeout admin/ada 2",
		},
		"behind another rollback": {
			edited.accept(plan.Set, "cloudProvider=external").accept(plan.Rollback, "cloudProvider=null"), plan.File, undo,
			"rollout.timeout admin/ada 2",
		},
		"a set that was undone":    {edited.accept(plan.Rollback, undo), plan.File, "rollout.timeout=7m", ""},
		"a set that a file stated": {edited.accept(plan.File, "cloudProvider=external"), plan.File, undo, ""},
		"another field":            {edited, plan.File, "cloudProvider=external", ""},
		"a set undoes a set":       {edited, plan.Set, undo, ""},
	} {
		got := ""
		for _, conflict := range testca.Must(c.from.propose(c.source, c.assignment)).Plan.GetConflicts() {
			got += fmt.Sprint(conflict.GetPath(), " ", conflict.GetActor(), " ", conflict.GetRevision())
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAPlanSaysWhatUsersWillNotice(t *testing.T) {
	c := newCluster()
	for assignment, wants := range map[string][]string{
		"scheduler.extraArgs=[--v=2]":                   nil,
		"apiServer.extraArgs=[--v=2]":                   {"outage"},
		"components.coredns.enable=false":               {"lose DNS"},
		"components.coredns={enable: no, keep: yes}":    {"never touches it again"},
		"components.kubeProxy.mode=iptables":            {"ipvs rules stay"},
		"nodePools.default.taints=['spot=a:NoExecute']": {"evicted from the pool default"},
		nextMinor: {"drained", "no going back", "outage"},
	} {
		if got := testca.Must(c.propose(plan.Set, assignment)).Plan.GetConsequences(); !slices.EqualFunc(got, wants, strings.Contains) {
			t.Errorf("%s: got %q, want %q", assignment, got, wants)
		}
	}
}

func TestOnlyPhasesBeforeANewMinorCanBeUndone(t *testing.T) {
	settled := newCluster()
	upgrading := settled.accept(plan.Set, nextMinor)
	// A phase is marked + if it is revertible, and ? if it is until its first node has passed.
	for name, c := range map[string]struct {
		from             cluster
		assignment, want string
	}{
		"a flag":                  {settled, "apiServer.extraArgs=[--v=2]", "hosts+ addons"},
		"a new addon":             {settled, addon, "hosts+ addons"},
		"a changed addon":         {settled, "images.overrides.coredns=r.example.com/coredns:2", "hosts+ addons+"},
		"a patch":                 {settled, "kubernetesVersion=v1.34.4", "snapshot+ etcd+ apiservers+ schedulers+ kubelets+ addons+"},
		"a minor":                 {settled, nextMinor, "snapshot+ etcd+ apiservers? schedulers kubelets addons"},
		"a minor of etcd":         {settled, nextEtcd, "snapshot+ etcd? apiservers schedulers kubelets addons"},
		"a flag in mid-upgrade":   {upgrading.past("apiservers"), "apiServer.extraArgs=[--v=2]", "etcd apiservers schedulers kubelets addons"},
		"a flag after every host": {upgrading.past("kubelets"), "apiServer.extraArgs=[--v=2]", "hosts+ addons"},
	} {
		var got []string
		for _, phase := range testca.Must(c.from.propose(plan.Set, c.assignment)).Accept.GetAddRevision().GetOperation().GetPhases() {
			word := phase.GetName()[strings.LastIndex(phase.GetName(), " ")+1:]
			got = append(got, word+map[bool]string{true: "+"}[phase.GetRevertible()]+map[bool]string{true: "?"}[phase.GetCanary()])
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestAMinorUpgradeWaitsForTheOneBefore(t *testing.T) {
	upgrading := newCluster().accept(plan.Set, nextMinor).past("apiservers")
	for _, further := range []string{"kubernetesVersion=v1.36.0", nextEtcd} {
		if _, err := upgrading.propose(plan.Set, further); err == nil || !strings.Contains(err.Error(), "has not finished") {
			t.Errorf("%s in mid-upgrade: %v", further, err)
		}
		if _, err := upgrading.past("").propose(plan.Set, further); err != nil {
			t.Errorf("%s afterwards: %v", further, err)
		}
	}
}
