package plan_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const watchedFile = `network: {provider: none}
components: {coredns: {enable: false}, kubeProxy: {enable: false}}
nodePools: [{name: big, kubelet: {config: {maxPods: 200}, extraArgs: [--v=2]}}]
`

// watched is a cluster of c1, c2, c3 and w1 that another tool runs, with hosts that do as their bundles say.
type watched struct {
	state    state.State
	resolver *desired.Resolver
	running  plan.Running
	statuses map[string]*pb.AdoptionStatus
	away     string
}

func newWatched(t *testing.T) *watched {
	t.Helper()
	hosts := []*storage.Node{tc.Controller("c1", 1), tc.Controller("c2", 2), tc.Controller("c3", 3), tc.Worker("w1", 101)}
	record := &storage.Adoption{
		Tool: adoption.Typhoon, Hosts: map[string]*storage.AdoptedHost{},
		FileDigests: map[string]string{"/sa.key": "a", "/audit.yaml": "b"}, KeyFiles: []string{"/sa.key"},
	}
	w := &watched{resolver: desired.NewResolver(seal.Generate()), statuses: map[string]*pb.AdoptionStatus{}}
	for _, node := range hosts {
		name, host := node.GetName(), &storage.AdoptedHost{Role: node.GetRole(), Pool: "big", Addresses: node.GetAddresses()}
		w.statuses[name] = &pb.AdoptionStatus{FileDigests: map[string]string{"/sa.key": "a", "/audit.yaml": "b"}}
		if record.Hosts[name] = host; node.GetController() != nil {
			host.EtcdPeerUrl = "https://etcd-" + name + ".example.com:2380"
			w.running.PeerURLs = append(w.running.PeerURLs, host.GetEtcdPeerUrl())
		}
		w.running.Nodes = append(w.running.Nodes, readyNode(name, node.GetAddresses()[0]))
	}
	c, admin := tc.Config(watchedFile), identity.Identity{Role: identity.Admin, Name: "admin", ID: "admin"}
	w.state = testca.Must(w.resolver.Inherit(c, hosts[0], admin, desired.Inheritance{Record: record}, tc.Start()))
	w.state = tc.Apply(w.state, tc.CreateToken(&storage.JoinToken{Id: tc.Token}))
	w.state.JoinTokens["controllers"] = &storage.JoinToken{Id: "controllers", Role: pb.NodeRole_NODE_ROLE_CONTROLLER}
	for _, node := range hosts[1:] {
		if node.GetController() != nil {
			node.JoinTokenId = "controllers"
		}
		if err := desired.AdoptHost(w.state, c, node); err != nil {
			t.Fatal(err)
		}
		w.state = tc.Apply(w.state, tc.Enroll(w.state, node))
	}
	w.run(func() bool { return false })
	return w
}

func readyNode(name, address string) corev1.Node {
	return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: "v1.34.1"},
	}}
}

func (w *watched) spec(name string) *pb.Spec {
	return testca.Must(bundle.Open(testca.Must(w.resolver.Bundle(w.state, w.state.GetNodes()[name])).Parts))
}

func (w *watched) survey() *health.Survey {
	survey := health.Take(w.state, w.resolver, func(id string) health.Observation {
		name := strings.TrimPrefix(id, "id-")
		report := &pb.Report{
			AppliedHash: testca.Must(w.resolver.Bundle(w.state, w.state.GetNodes()[name])).Hash, BundleFormat: format.NewestBundle,
			Adoption: w.statuses[name], Components: []*pb.ComponentStatus{{Name: bundle.APIServer, Healthy: true}},
		}
		if w.spec(name).GetApplier() != nil {
			report.Applier = &pb.ApplierStatus{}
		}
		return health.Observation{Connected: name != w.away, Report: report}
	}, tc.Start(), tc.Start().Add(time.Second))
	survey.Tasks = map[health.Task]error{}
	for _, op := range w.state.Unfinished() {
		survey.Tasks[health.TaskOf(op)] = nil
	}
	return survey
}

// run steps the operations until none can go on, or stop says so.
func (w *watched) run(stop func() bool) {
	for !stop() && len(w.state.Unfinished()) > 0 {
		step := w.survey().Decide(w.state.Unfinished()[0]).Step
		if step == nil {
			return
		}
		w.state = tc.Apply(w.state, tc.Step(step))
	}
}

func (w *watched) try(command *storage.Command) error {
	command.Time = timestamppb.New(tc.Start())
	next, _, err := state.Apply(w.state, command)
	w.state = next
	return err
}

func (w *watched) adopt() error {
	start := &storage.StartOperation{Operation: operation.Adoption(w.state, tc.Config("").Rollout)}
	return w.try(&storage.Command{Action: &storage.Command_StartOperation{StartOperation: start}})
}

func (w *watched) abort() error {
	control := &storage.ControlOperation{Id: w.state.LatestAdoption().GetId(), Control: pb.Control_CONTROL_ABORT}
	return w.try(&storage.Command{Action: &storage.Command_ControlOperation{ControlOperation: control}})
}

func (w *watched) rotate() error {
	rotation, err := plan.Rotate(w.state, w.resolver, state.EtcdCA, plan.RotationOptions{}, tc.Start())
	if err != nil {
		return err
	}
	return w.try(rotation.Command)
}

func leafOf(spec *pb.Spec, suffix string) *pb.Certificate {
	for _, leaf := range spec.GetCertificates() {
		if strings.HasSuffix(leaf.GetPath(), suffix) {
			return leaf
		}
	}
	return nil
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestEveryStepOfAnAdoptionFitsTheHostsThatHaveYetToMove(t *testing.T) {
	w, names := newWatched(t), []string{"c1", "c2", "c3", "w1"}
	if pool := w.state.GetNodes()["w1"].GetPool(); pool != "big" {
		t.Errorf("w1 is in the pool %s", pool)
	}
	for _, name := range names {
		if spec := w.spec(name); spec.GetKubelet() != nil || len(spec.GetFiles())+len(spec.GetDirectories())+len(spec.GetCertificates()) > 0 {
			t.Errorf("%s is only watched, and gets %v", name, spec)
		}
	}
	if err := w.adopt(); err != nil {
		t.Fatal(err)
	}
	w.run(func() bool {
		lacks := func(has func(*pb.Spec) bool, names ...string) bool {
			return slices.ContainsFunc(names, func(name string) bool { return !has(w.spec(name)) })
		}
		oldKubelet := lacks(func(s *pb.Spec) bool { return s.GetKubelet() != nil }, names...)
		oldControlPlane := lacks(func(s *pb.Spec) bool { return len(s.GetStaticPods()) == 4 }, names[:3]...)
		unbound := w.spec("c1").GetApplier() == nil
		for _, name := range names {
			switch spec := w.spec(name); {
			case oldControlPlane && (spec.GetProxy() != nil || spec.GetApplier() != nil):
				t.Fatalf("%s has a proxy or an applier beside an old apiserver", name)
			case len(spec.GetStaticPods()) == 0:
			case oldKubelet:
				t.Fatalf("the apiserver on %s would refuse an old kubelet", name)
			case unbound && !slices.Contains(leafOf(spec, "kubelet-client.pem").GetOrganizations(), render.AdminGroup):
				t.Fatalf("the apiserver on %s may not call kubelets", name)
			case unbound && !slices.Contains(leafOf(spec, "etcd/peer.pem").GetDnsNames(), "etcd-"+name+".example.com"):
				t.Fatalf("etcd on %s lacks the name that its peers call", name)
			}
		}
		return false
	})
	c1 := w.spec("c1")
	if op := w.state.LatestAdoption(); op.GetState() != pb.OperationState_OPERATION_STATE_SUCCEEDED {
		t.Fatalf("the adoption is %v", op)
	}
	if c1.GetAdoption() != nil || c1.GetProxy() == nil || len(leafOf(c1, "kubelet-client.pem").GetOrganizations()) > 0 ||
		len(w.state.GetAdoption().GetHosts()) > 0 {
		t.Errorf("something of the adoption is left: %v, %v", c1.GetAdoption(), w.state.GetAdoption())
	}
	if err := w.rotate(); err != nil {
		t.Errorf("an adopted cluster refuses a rotation: %v", err)
	}
}

func TestAnAbortAtAnyStepBeforeTheLastControllerHasPassedReturnsEveryHost(t *testing.T) {
	w := newWatched(t)
	for steps := 0; ; steps++ {
		if err := w.adopt(); err != nil {
			t.Fatal(err)
		}
		left := steps
		w.run(func() bool { left--; return left < 0 })
		if err := w.abort(); err != nil {
			if len(w.spec("c3").GetStaticPods()) == 0 || len(w.state.LatestAdoption().GetWave()) > 0 {
				t.Fatalf("after %d steps: %v", steps, err)
			}
			return
		}
		w.run(func() bool { return false })
		for name := range w.state.GetNodes() {
			if stage := w.spec(name).GetAdoption().GetStage(); stage != adoption.Watching || !w.state.Watching() {
				t.Fatalf("after an abort at step %d, %s is at %s", steps, name, stage)
			}
		}
	}
}

func TestAnAdoptionGoesBackWithoutAControllerThatIsGoneForGood(t *testing.T) {
	w := newWatched(t)
	if err := w.adopt(); err != nil {
		t.Fatal(err)
	}
	w.run(func() bool { return len(w.spec("c2").GetStaticPods()) > 0 })
	w.away = "c2"
	if err := w.abort(); err != nil {
		t.Fatal(err)
	}
	if w.run(func() bool { return false }); len(w.spec("c1").GetStaticPods()) == 0 {
		t.Fatal("c1 went back although etcd's quorum rests on it")
	}
	for _, finish := range []bool{false, true} {
		remove := tc.Remove("c2")
		remove.GetRemoveNode().Permanent, remove.GetRemoveNode().Finish = true, finish
		if err := w.try(remove); err != nil {
			t.Fatal(err)
		}
	}
	if w.run(func() bool { return false }); !w.state.Watching() {
		t.Errorf("the adoption is %v", w.state.LatestAdoption())
	}
}

func TestOnlyTheFileCanChangeUntilAClusterIsAdopted(t *testing.T) {
	w := newWatched(t)
	change := func(settings ...string) error {
		next := tc.Config(watchedFile + strings.Join(settings, "\n"))
		proposal, err := plan.Make(w.state, w.resolver, next, plan.File)
		if err != nil {
			return err
		}
		for _, command := range append(proposal.Uploads, proposal.Accept) {
			err = errors.Join(err, w.try(command))
		}
		return err
	}
	wantError(t, w.rotate(), "run `ctl adopt` first")
	wantError(t, change("apiServer: {virtualIP: 192.0.2.200}"), "after `ctl adopt`")
	wantError(t, change("images: {overrides: {etcd: r.example.com/etcd:v3.7.0}}"), "upgrade after `ctl adopt`")
	wantError(t, change("apiServer: {hosts: [api.example.com]}"), "those of the old apiservers")
	_, err := state.Refound(w.state, w.state.GetNodes()["c1"], 0, "lineage", "", tc.Start())
	wantError(t, err, "still typhoon's")
	status := testca.Must(w.survey().Status("c1", nil))
	if !status.GetApi() || !status.GetConverged() || status.GetReady() || status.GetProblems()[0].GetComponent() != "adoption" {
		t.Errorf("the status is %v", status)
	}

	if err := errors.Join(change("scheduler: {extraArgs: [--v=7]}"), w.adopt()); err != nil {
		t.Fatal(err)
	}
	w.run(func() bool { return len(w.spec("c1").GetStaticPods()) > 0 })
	if !slices.ContainsFunc(w.spec("c1").GetStaticPods(), func(pod *pb.StaticPod) bool {
		return strings.Contains(string(pod.GetManifest()), "--v=7")
	}) {
		t.Error("the adoption does not use the changed file")
	}
	wantError(t, change("scheduler: {extraArgs: [--v=8]}"), "must wait for the adoption")
	wantError(t, w.adopt(), "another adoption")
	wantError(t, w.try(tc.Remove("c2")), "must wait for the adoption")
}

func TestAHostJoinsAnAdoptionOnlyAsItsNode(t *testing.T) {
	w := newWatched(t)
	w.state.Adoption.Hosts["c3"].EtcdPeerUrl = "https://198.51.100.3:2380"
	for want, node := range map[string]*storage.Node{
		"--address 192.0.2.101":            tc.Worker("w1", 102),
		"`controlplane-d join --adopt`":    tc.Worker("c2", 2),
		"`nodelet join --adopt`":           tc.Controller("w1", 101),
		"c4 was no controller":             tc.Controller("c4", 4),
		"is at https://198.51.100.3:2380,": tc.Controller("c3", 3),
		"needs the pool big":               tc.Worker("w1", 101),
	} {
		wantError(t, desired.AdoptHost(w.state, tc.Config(""), node), want)
	}
	late := tc.Worker("w2", 102)
	if err := desired.AdoptHost(w.state, tc.Config(""), late); err != nil || late.GetPool() != config.DefaultPool {
		t.Errorf("a worker that came after the cluster was read: %v, in the pool %s", err, late.GetPool())
	}
}

func TestThePlanOfAnAdoptionNamesAllThatIsWrongAtOnce(t *testing.T) {
	w := newWatched(t)
	w.statuses["w1"].KubeletArgs = []string{"--config=/old.yaml", "--max-pods=200", "--v=2"}
	if p := testca.Must(plan.Adoption(w.survey(), w.running)); len(p.GetObstacles())+len(p.GetAwaited())+len(p.GetDifferences()) > 0 {
		t.Fatalf("a sound cluster has the plan %v", p)
	}

	late := w.survey()
	late.Now = testca.Must(desired.Expiry(w.state, state.EtcdCA)).Add(-time.Minute)
	if p := testca.Must(plan.Adoption(late, w.running)); len(p.GetObstacles()) != 1 || !strings.Contains(p.GetObstacles()[0], "etcd") {
		t.Errorf("with a minute left of its CAs, the plan is %v", p)
	}

	w.running.Nodes[1].Status.NodeInfo.KubeletVersion = "v1.33.4"
	w.running.Nodes[3].Status.Conditions = nil
	w.running.Nodes = append(w.running.Nodes[1:], readyNode("w2", "192.0.2.102"), readyNode("w3", "192.0.2.103"))
	w.running.PeerURLs[2] = "https://192.0.2.9:2380"
	w.statuses["c2"].FileDigests = map[string]string{}
	w.statuses["w1"] = &pb.AdoptionStatus{
		Obstacles: []string{"no systemd"}, KubeletArgs: []string{"--image-credential-provider-config=/secret"},
	}
	for service, nodes := range map[string][]string{"apps/web": {"c1", "w1"}, "apps/db": {"w1"}, "kube-system/kube-dns": {"c1", "c1"}} {
		for _, node := range nodes {
			namespace, name, _ := strings.Cut(service, "/")
			w.running.Endpoints = append(w.running.Endpoints, discoveryv1.EndpointSlice{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
				Endpoints:  []discoveryv1.Endpoint{{NodeName: &node}},
			})
		}
	}
	w.away, w.running.APIServers = "c3", map[string]string{"c1": "v1.35.0", "c2": "v1.34.2", "c3": ""}
	w.running.Etcd = &pb.EtcdStatus{Members: []*pb.EtcdMemberStatus{{Name: "c1", Version: "3.7.0"}, {Name: "c2", Version: "3.6.1"}}}
	p := testca.Must(plan.Adoption(w.survey(), w.running))
	for _, list := range []struct{ got, want []string }{
		{p.GetObstacles(), []string{
			"/sa.key on c2", "Eyewall is not on w2, w3;", "Kubernetes has no Node for c1", "etcd has a member at https://192.0.2.9:2380",
			"etcd has no member on c3", "etcd on c1 is 3.7.0", "on w1, no systemd", "the apiserver on c1 is v1.35.0",
			"the kubelet of c2 is v1.33.4",
		}},
		{p.GetAwaited(), []string{"Kubernetes does not have w1 as Ready", "nodelet on c3: not connected", "the apiserver on c3"}},
		{p.GetDifferences(), []string{
			"/audit.yaml on c2", "all the pods of the Service kube-system/kube-dns, apps/db are",
			"the kubelet on w1 has a --image-credential-provider-config that",
		}},
	} {
		if !slices.EqualFunc(list.got, list.want, strings.HasPrefix) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(list.got, "\n"), strings.Join(list.want, "\n"))
		}
	}
}
