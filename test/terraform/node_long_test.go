//go:build long

package terraform

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tofu"
)

// manage configures an eyewall_node for each entry, which is a name and then any arguments.
func (s *site) manage(t *testing.T, nodes ...string) {
	t.Helper()
	var text strings.Builder
	for _, node := range nodes {
		name, arguments, _ := strings.Cut(node, " ")
		fmt.Fprintf(&text, "resource \"eyewall_node\" %q {\n  name = %[1]q\n  %s\n}\n", name, arguments)
	}
	s.tofu.Configure(t, s.providerBlock()+text.String())
}

func (s *site) idOf(t *testing.T, name string) string {
	t.Helper()
	var node pb.Node
	s.Ctl("node", "describe", name, "-o", "json").Decode(t, &node)
	return node.GetId()
}

func (s *site) expectRecorded(t *testing.T, name string) {
	t.Helper()
	if id := s.idOf(t, name); !strings.Contains(s.tofu.State(t), id) {
		t.Errorf("the state lacks %s, the present enrolment of %s", id, name)
	}
}

func (s *site) awaitDrain(t *testing.T, name string) {
	t.Helper()
	s.AwaitStatus(t, name+" is being drained", func(status *pb.Status) bool {
		return slices.ContainsFunc(status.GetOperations(), func(op *pb.Operation) bool { return op.GetSummary() == "drain "+name })
	})
}

func (s *site) controller(t *testing.T, name string, via *loopback.Host) *loopback.Host {
	t.Helper()
	h := s.Host(t, name)
	h.RunControlPlane(h.JoinArgs(via.Server(), s.Token(t, "controller"))...).OK(t)
	h.StartControlPlane(t)
	h.StartNodelet(t)
	return h
}

func (s *site) awaitVoters(t *testing.T, n int) {
	t.Helper()
	s.AwaitStatus(t, fmt.Sprint(n, " controllers vote"), func(status *pb.Status) bool {
		return status.GetConverged() && len(status.GetControllers()) == n &&
			!slices.ContainsFunc(status.GetControllers(), func(c *pb.Controller) bool { return !c.GetVoter() })
	})
}

func TestANodeIsOneEnrolment(t *testing.T) {
	s := newSite(t)
	f := s.tofu
	s.Found(t, "c1", loopback.ClusterFile(""))

	t.Log("a host that never joins is an error, and one that is there can be imported")
	s.manage(t, `w1 timeout = "1s"`)
	f.Apply().Fails(t, "no host has joined under that name")
	f.Import("eyewall_node.w1", "w1").Fails(t, "no host has that name")
	s.Worker(t, "w1")
	f.Import("eyewall_node.w1", "w1").OK(t)
	s.manage(t, `w1 machine_id = "a"`)
	f.Plan().Changes(t, map[string]string{"eyewall_node.w1": "update"})
	f.Apply(tofu.PlanFile).OK(t)
	s.expectRecorded(t, "w1")

	t.Log("a replacement removes the old host, and waits for the new one of the same name")
	s.manage(t, `w1 machine_id = "b"`)
	applied := startTofu(t, f.Apply)
	s.AwaitStatus(t, "w1 is removed", func(status *pb.Status) bool { return status.GetNodes().GetEnrolled() == 1 })
	s.Worker(t, "w1")
	applied().OK(t)
	s.expectRecorded(t, "w1")

	t.Log("a later host of the same name is not removed, even by a plan that did not see it")
	f.Plan("-destroy").Changes(t, map[string]string{"eyewall_node.w1": "delete"})
	s.Ctl("node", "remove", "w1", "--yes").OK(t)
	later := s.Worker(t, "w1")
	f.Apply(tofu.PlanFile).OK(t)
	s.expectNodes(t, "c1", "w1")

	t.Log("the enrolment of a machine that is gone is not taken for the new one's")
	later.Nodelet.Kill()
	s.AwaitStatus(t, "w1 is away", func(status *pb.Status) bool { return status.GetNodes().GetConnected() == 1 })
	s.manage(t, `w1 timeout = "2s"`)
	f.Apply().Fails(t, "is not connected", "ctl node remove w1")

	t.Log("a host that was removed elsewhere is gone")
	later.StartNodelet(t)
	s.manage(t, "w1 lifecycle { create_before_destroy = true }")
	f.Apply().OK(t)
	s.Ctl("node", "remove", "w1", "--yes").OK(t)
	f.Plan().Changes(t, map[string]string{"eyewall_node.w1": "create"})

	t.Log("create_before_destroy under one name does not remove the host that it has just recorded")
	s.Worker(t, "w1")
	f.Apply().OK(t)
	f.Apply("-replace=eyewall_node.w1").Fails(t, "cannot join under the old one's name")
	s.expectNodes(t, "c1", "w1")
}

func TestCreatingANodeWaitsUntilItIsReady(t *testing.T) {
	s := newSite(t)
	s.Found(t, "c1", loopback.ClusterFile("")).StartKubelet(t, bundle.Etcd, bundle.APIServer)
	s.Ctl("wait", "--for", "api").OK(t)
	s.manage(t, `c1 timeout = "3s"`)
	s.tofu.Apply().Fails(t, "gave up waiting")

	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "c1", Labels: map[string]string{bundle.NodeIDLabel: s.idOf(t, "c1")}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	kube := kubernetes.NewForConfigOrDie(s.Kubeconfig(t, "admin"))
	if _, err := kube.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	s.manage(t, "c1")
	s.tofu.Apply().OK(t)
	s.expectRecorded(t, "c1")
}

func TestRemovalWaitsForARunningOperation(t *testing.T) {
	s := newSite(t)
	c1 := s.Found(t, "c1", loopback.ClusterFile(""))
	s.Worker(t, "w1")
	s.Worker(t, "w2")
	s.Converge(t, 3)
	s.manage(t, `w1 timeout = "2s"`, "w2")
	s.tofu.Apply().OK(t)

	// With no controller to try it, a change waits for as long as the test likes.
	c1.Nodelet.Kill()
	s.AwaitStatus(t, "c1 is away", func(status *pb.Status) bool { return status.GetNodes().GetConnected() == 2 })
	s.Ctl("config", "set", "kubelet.config.maxPods=90", "--yes", "--no-wait").OK(t)
	destroyed := startTofu(t, s.tofu.Destroy, "-target=eyewall_node.w2", "-lock=false", "-state-out=other.tfstate")
	s.tofu.Destroy("-target=eyewall_node.w1", "-lock=false").Fails(t, "maxPods) is still running, so nothing was changed")
	s.expectNodes(t, "c1", "w1", "w2")
	c1.StartNodelet(t)
	destroyed().OK(t)
	s.expectNodes(t, "c1", "w1")
}

func TestAHostThatNeverReturnedFromAReboot(t *testing.T) {
	s := newSite(t)
	s.Found(t, "c1", loopback.ClusterFile("maintenance: {rebootCommand: /bin/true}\n"))
	w1 := s.Host(t, "w1")
	bootID := w1.Path("/proc/sys/kernel/random/boot_id")
	if err := errors.Join(os.MkdirAll(filepath.Dir(bootID), 0o755), os.WriteFile(bootID, []byte("first\n"), 0o644)); err != nil {
		t.Fatal(err)
	}
	w1.Join(s.Status(t).GetControllers()[0].GetAddress(), s.Token(t, "worker")).OK(t)
	w1.StartNodelet(t)
	s.manage(t, "w1")
	s.tofu.Apply().OK(t)
	s.Ctl("node", "reboot", "w1", "--yes", "--no-wait").OK(t)
	s.AwaitStatus(t, "w1 has been told to reboot", func(status *pb.Status) bool {
		return slices.ContainsFunc(status.GetOperations(), func(op *pb.Operation) bool { return op.GetWaitingFor() == "w1 to reboot" })
	})
	w1.Nodelet.Kill()

	s.tofu.Destroy().OK(t).Says(t, "neither connected nor Ready")
	s.expectNodes(t, "c1")
}

func TestTheStatusNamesProblemsAndOperations(t *testing.T) {
	s := newSite(t)
	c1 := s.Found(t, "c1", loopback.ClusterFile(""))
	s.Converge(t, 1)
	c1.Nodelet.Kill()
	s.AwaitStatus(t, "c1 is away", func(status *pb.Status) bool { return status.GetNodes().GetConnected() == 0 })
	s.Ctl("config", "set", "kubelet.config.maxPods=90", "--yes", "--no-wait").OK(t)
	s.tofu.Configure(t, s.providerBlock()+"data \"eyewall_status\" \"this\" {}\n"+
		"output \"status\" {\n  value = data.eyewall_status.this\n  sensitive = true\n}\n")
	s.tofu.Apply().OK(t)
	var outputs struct {
		Status struct {
			Healthy, Converged   bool
			Revision             int
			Problems, Operations []string
			Nodes                []struct{ Connected bool }
		}
	}
	s.tofu.Outputs(t, &outputs)
	got := outputs.Status
	if got.Healthy || got.Converged || got.Revision != 2 || len(got.Nodes) != 1 || got.Nodes[0].Connected ||
		!strings.Contains(fmt.Sprint(got.Problems), "nodelet on c1") || !strings.Contains(fmt.Sprint(got.Operations), "maxPods") {
		t.Errorf("the status is %+v", got)
	}
}

func TestControllersGoOneAtATimeAndTheLastStays(t *testing.T) {
	s := newSite(t)
	hosts := []*loopback.Host{s.Found(t, "c1", loopback.ClusterFile(noNetwork))}
	hosts = append(hosts, s.controller(t, "c2", hosts[0]), s.controller(t, "c3", hosts[0]))
	for _, h := range hosts {
		h.StartKubelet(t, bundle.Etcd, bundle.APIServer)
	}
	s.Worker(t, "w1")
	s.Worker(t, "w2")
	s.manage(t, "c1", "c2", "c3", "w1", "w2")
	s.tofu.Write(t, "issued.tf", issuing("", ""))
	s.tofu.Apply().OK(t)
	s.awaitVoters(t, 3)

	s.tofu.Destroy().OK(t).Says(t, "the last controller")
	nodes := s.nodes(t)
	if len(nodes) != 1 {
		t.Fatalf("the cluster has %v, want one controller", nodes)
	}
	s.Converge(t, 1)
	if tokens := s.tokens(t); slices.ContainsFunc(tokens, func(token *pb.JoinToken) bool { return token.GetUses() == 0 }) {
		t.Errorf("the unused token was not revoked: %v", tokens)
	}
	s.tofu.Write(t, "issued.tf", "")
	drains := listed(t, s, func(c *client.Client) ([]*pb.Operation, error) { return c.Operations(t.Context()) })
	drains = slices.DeleteFunc(drains, func(op *pb.Operation) bool { return !strings.HasPrefix(op.GetSummary(), "drain c") })
	if len(drains) != 2 || drains[1].GetCreateTime().AsTime().Before(drains[0].GetEndTime().AsTime()) {
		t.Errorf("want two controllers' drains, one after the other: %v", drains)
	}

	t.Log("the last controller cannot be replaced")
	last := nodes[0].GetName()
	s.manage(t, last)
	s.tofu.Apply().OK(t)
	s.tofu.Apply("-replace=eyewall_node."+last).Fails(t, "it is the last controller")
	s.expectRecorded(t, last)
}

func TestTheLastControllerStaysWhileAWorkerDoes(t *testing.T) {
	s := newSite(t)
	s.Found(t, "c1", loopback.ClusterFile(noNetwork)).StartKubelet(t, bundle.Etcd, bundle.APIServer)
	s.Worker(t, "w1")
	s.manage(t, "c1", "w1")
	s.tofu.Apply().OK(t)

	s.manage(t, "w1")
	s.tofu.Apply().Fails(t, "This removes the controller c1", "w1 still needs it")
	s.expectRecorded(t, "c1")
	s.manage(t, "c1 force = true", "w1")
	s.tofu.Apply().OK(t)
	s.manage(t, "w1")
	s.tofu.Apply().OK(t).Says(t, "Forgot c1")
}

func TestNothingIsTakenForGoneInAnotherCluster(t *testing.T) {
	s := newSite(t)
	s.Found(t, "c1", loopback.ClusterFile(noNetwork)).StartKubelet(t, bundle.Etcd, bundle.APIServer)
	s.manage(t, "c1")
	s.tofu.Write(t, "issued.tf", issuing("", ""))
	s.tofu.Apply().OK(t)

	other := &site{Cluster: loopback.New(t), tofu: s.tofu}
	other.Found(t, "c1", loopback.ClusterFile(""))
	other.manage(t, "c1")
	s.tofu.Apply().Fails(t, "another cluster", "Cannot read the node", "Cannot read the join token", "Cannot read the credentials")
	s.expectRecorded(t, "c1")
}

func TestADeadControllerGoesBeforeOneThatQuorumNeeds(t *testing.T) {
	s := newSite(t)
	c1 := s.Found(t, "c1", loopback.ClusterFile(""))
	s.controller(t, "c2", c1)
	c3 := s.controller(t, "c3", c1)
	s.awaitVoters(t, 3)
	s.manage(t, `c2 timeout = "3s"`, "c3")
	s.tofu.Apply().OK(t)
	c3.ControlPlane.Kill()
	c3.Nodelet.Kill()

	s.tofu.Destroy("-target=eyewall_node.c2").Fails(t, "would lose quorum")
	s.expectNodes(t, "c1", "c2", "c3")
	s.manage(t, "c2", "c3")
	s.tofu.Apply().OK(t)
	s.tofu.Destroy().OK(t)
	s.expectNodes(t, "c1")
}

// With no kubelet or controller manager, the test writes the Nodes and the pods. No budget ever allows an eviction.
func TestABlockedDrain(t *testing.T) {
	s := newSite(t)
	f, ctx := s.tofu, t.Context()
	s.Found(t, "c1", loopback.ClusterFile(noNetwork)).StartKubelet(t, bundle.Etcd, bundle.APIServer)
	s.Ctl("wait", "--for", "api").OK(t)
	kube := kubernetes.NewForConfigOrDie(s.Kubeconfig(t, "admin"))
	pods, create := kube.CoreV1().Pods("default"), metav1.CreateOptions{}
	guarded := map[string]string{"app": "guarded"}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	_, err1 := kube.CoreV1().ServiceAccounts("default").Create(ctx, account, create)
	_, err2 := kube.PolicyV1().PodDisruptionBudgets("default").Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "guarded"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: guarded}, MinAvailable: new(intstr.FromInt(9))},
	}, create)
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	place := func(name, node string, labels map[string]string) error {
		_, err := pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.PodSpec{
			NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "app"}}, TerminationGracePeriodSeconds: new(int64(0)),
		}}, create)
		if err == nil {
			_, err = pods.Patch(ctx, name, types.MergePatchType,
				[]byte(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`), metav1.PatchOptions{}, "status")
		}
		return err
	}
	workers := map[string]*loopback.Host{}
	for _, name := range []string{"w1", "w2", "w3", "w4", "w5"} {
		workers[name] = s.Worker(t, name)
	}
	s.manage(t, "c1", `w1 timeout = "4s"`, "w2", "w3", "w4", "w5")
	f.Apply().OK(t)
	for name := range workers {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{bundle.NodeIDLabel: s.idOf(t, name)}}}
		_, err := kube.CoreV1().Nodes().Create(ctx, node, create)
		if err := errors.Join(err, place("guarded-"+name, name, guarded), place("free-"+name, name, nil)); err != nil {
			t.Fatal(err)
		}
	}

	t.Log("it is an error that names the budget, and the host stays in service")
	f.Destroy("-target=eyewall_node.w1").
		Fails(t, "pod default/guarded-w1 (The disruption budget guarded", "ctl node remove w1", "force = true")
	s.expectRecorded(t, "w1")
	if err := expect.Gone(pods.Get(ctx, "free-w1", metav1.GetOptions{})); err != nil {
		t.Error(err)
	}
	loopback.Eventually(t, "w1 is uncordoned", func() error {
		node, err := kube.CoreV1().Nodes().Get(ctx, "w1", metav1.GetOptions{})
		if err == nil && node.Spec.Unschedulable {
			return errors.New("it is cordoned")
		}
		return err
	})

	t.Log("force removes the host all the same")
	s.manage(t, "c1", "w1 timeout = \"1s\"\n  force = true", "w2", "w3", "w4", "w5")
	f.Apply().OK(t)
	f.Destroy("-target=eyewall_node.w1").OK(t).Says(t, "Did not wait for the drain of w1", "`force` is set")

	t.Log("so does its death")
	workers["w2"].Nodelet.Kill()
	f.Destroy("-target=eyewall_node.w2").OK(t).Says(t, "neither connected nor Ready")

	t.Log("a drain that was under way is taken up, and the host goes once it is through")
	s.Ctl("node", "drain", "w3", "--yes", "--no-wait").OK(t)
	s.awaitDrain(t, "w3")
	s.manage(t, "c1", `w3 timeout = "1s"`, `w4 timeout = "3s"`, `w5 timeout = "3s"`)
	f.Apply().OK(t)
	f.Destroy("-target=eyewall_node.w3").Fails(t, "has been left as it is")
	if err := pods.Delete(ctx, "guarded-w3", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	s.manage(t, "c1", `w4 timeout = "3s"`, `w5 timeout = "3s"`)
	if result := f.Apply().OK(t); result.Has("Did not wait") {
		t.Errorf("the drain of w3 was cut short: %s", result)
	}

	t.Log("replacing every worker at once does not override the budget, but destroying everything ends")
	f.Apply("-replace=eyewall_node.w4", "-replace=eyewall_node.w5").Fails(t, "guarded-w4", "guarded-w5")
	s.expectNodes(t, "c1", "w4", "w5")
	s.manage(t, "c1", "w4", "w5")
	f.Apply().OK(t)
	f.Destroy().OK(t).Says(t, "drain of w4", "drain of w5", "No host stays that could take its pods", "Forgot c1")
	s.expectNodes(t, "c1")
}
