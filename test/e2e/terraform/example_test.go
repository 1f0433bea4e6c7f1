//go:build lab

package terraform

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/tofu"
)

const (
	clusterResource = "module.cluster.eyewall_cluster.this"
	tokenResource   = `module.cluster.eyewall_join_token.pool["default"]`
	goodFlag        = "--max-requests-inflight=555"
	badFlag         = "--no-such-flag"
)

var updatesCluster = map[string]string{clusterResource: "update"}

// TestTheExample runs deploy/terraform/example as it is, but for its module ./machine.
func TestTheExample(t *testing.T) {
	s := newSite(t)
	step := func(name string, run func(*site, *testing.T)) bool {
		passed := s.Step(t, name, func(t *testing.T, _ *cluster.Cluster) { run(s, t) })
		if !passed {
			s.hold(t)
		}
		return passed
	}
	if !step("create", (*site).create) {
		return
	}
	step("the second plan is empty", func(s *site, t *testing.T) { s.tofu.Plan().Empty(t) })
	step("a flag", (*site).flag)
	step("a bad flag", (*site).badFlag)
	step("drift", (*site).drift)
	step("import", (*site).importCluster)
	step("a rotation of the eyewall CA", (*site).rotate)
	step("a replaced worker", (*site).replaceWorker)
	if *controllers >= 3 {
		step("a replaced controller", (*site).replaceController)
	}
	step("a new pool", (*site).addPool)
	step("user data for Ignition", (*site).planIgnition)
	step("revoked credentials", (*site).replaceCredentials)
	step("destroy", (*site).destroy)
}

func (s *site) create(t *testing.T) {
	t.Log(completions(s.apply(t).OK(t)))
	s.Console.WriteFile(t, operatorFile, s.tofu.Output(t, "admin_credentials"))
	s.UseKubeconfig(t, s.ctl(t, "kubeconfig", "admin"))
	s.expectReadyNow(t)
	s.ExpectService(t, "web", "c1", "w2")
}

// completions returns the lines in which tofu says how long each resource took.
func completions(r tofu.Result) string {
	return strings.Join(slices.DeleteFunc(strings.Split(r.Stdout, "\n"), func(line string) bool {
		return !strings.Contains(line, "complete after")
	}), "\n")
}

// expectReadyNow does not wait: that was the apply's job.
func (s *site) expectReadyNow(t *testing.T) {
	t.Helper()
	nodes := strings.Count(s.Kubectl(t, "get", "nodes", "--no-headers"), " Ready ")
	if want := len(s.vars.Controllers) + len(s.vars.Workers); nodes != want {
		t.Errorf("%d Nodes are ready and take pods, want %d", nodes, want)
	}
}

func (s *site) expectAPIServers(t *testing.T, flag string, want bool) {
	t.Helper()
	for _, n := range s.Controllers() {
		if command := n.Must(t, "pgrep", "-ax", "kube-apiserver"); strings.Contains(command, flag) != want {
			t.Errorf("want %s to be there: %t; %s runs %s", flag, want, n.Name, command)
		}
	}
}

func (s *site) flag(t *testing.T) {
	s.setFlags(t, goodFlag)
	plan := s.tofu.Plan().Changes(t, updatesCluster)
	// Only Eyewall's plan knows which component restarts.
	plan.Says(t, goodFlag, ": restart kube-apiserver")
	s.expectAPIServers(t, goodFlag, false)
	s.apply(t, tofu.PlanFile).OK(t)
	s.expectAPIServers(t, goodFlag, true)
	s.tofu.Plan().Empty(t)
}

func (s *site) badFlag(t *testing.T) {
	defer s.setFlags(t, goodFlag)
	s.setFlags(t, goodFlag, badFlag)
	t.Log(s.apply(t).Fails(t, "unknown flag: "+badFlag).Stderr)
	s.expectAPIServers(t, badFlag, false)
	// With no refresh, these plans show what the failed apply left in the state.
	s.tofu.Plan("-refresh=false").Changes(t, updatesCluster)
	s.setFlags(t, goodFlag)
	s.tofu.Plan("-refresh=false").Empty(t)
	s.tofu.Plan().Empty(t)
}

func (s *site) drift(t *testing.T) {
	const label = "set-by-hand"
	s.ctl(t, "config", "set", "nodePools.default.labels."+label+"=here", "--yes")
	s.tofu.Plan().Changes(t, updatesCluster).Says(t, label, "changes made with ctl")
	s.apply(t, tofu.PlanFile).OK(t)
	if config := s.ctl(t, "config", "get"); strings.Contains(config, label) {
		t.Errorf("the config kept the label:\n%s", config)
	}
	s.tofu.Plan().Empty(t)
}

func (s *site) importCluster(t *testing.T) {
	before := s.status(t).GetRevision()
	s.tofu.Run("state", "rm", clusterResource).OK(t)
	s.tofu.Env = []string{"EYEWALL_CONFIG=" + operatorFile}
	defer func() { s.tofu.Env = nil }()
	s.tofu.Import(clusterResource, "prod").OK(t)
	// The state gains the module's credentials, and from then on needs no others.
	s.tofu.Plan().Changes(t, updatesCluster)
	s.apply(t, tofu.PlanFile).OK(t)
	s.tofu.Env = nil
	s.tofu.Plan().Empty(t)
	if after := s.status(t).GetRevision(); after != before {
		t.Errorf("the import took the cluster from revision %d to %d", before, after)
	}
}

type joinToken struct {
	ID, Role, Pool, State string
	Uses                  int
}

// liveTokens returns the workers' join tokens that work.
func (s *site) liveTokens(t *testing.T) (tokens []joinToken) {
	t.Helper()
	cluster.Check(t, json.Unmarshal([]byte(s.ctl(t, "join-token", "list", "-o", "json")), &tokens))
	return slices.DeleteFunc(tokens, func(token joinToken) bool { return token.State != "valid" || token.Role != "NODE_ROLE_WORKER" })
}

// rotate begins and ends the rotation between two runs of tofu.
func (s *site) rotate(t *testing.T) {
	s.Console.Must(t, "cp", operatorFile, "/root/old.yaml")
	s.ctl(t, "rotate", "ca", "eyewall", "--yes", "--timeout", cluster.Patience.String())
	if _, err := s.Console.Try(t.Context(), "ctl", "--config", "/root/old.yaml", "status"); err == nil {
		t.Error("credentials of the old CA still work")
	}
	if tokens := s.liveTokens(t); len(tokens) > 0 {
		t.Errorf("tokens of the old CA still work: %v", tokens)
	}
	s.tofu.Plan().Changes(t, map[string]string{tokenResource: "create"})
	s.apply(t, tofu.PlanFile).OK(t)
	s.tofu.Plan().Empty(t)
}

// expectRemoved checks a host whose machine is about to be destroyed. A removal with no drain would leave its pods running.
func (s *site) expectRemoved(t *testing.T, n *cluster.Node) {
	t.Helper()
	if pods, _ := n.Try(t.Context(), "pgrep", "-ax", "probe"); pods != "" {
		t.Errorf("%s still runs pods:\n%s", n.Name, pods)
	}
	if nodes := s.ctl(t, "node", "list"); strings.Contains(nodes, n.Name) {
		t.Errorf("%s is still in the cluster:\n%s", n.Name, nodes)
	}
}

func (s *site) replaceWorker(t *testing.T) {
	pods := s.Kube.CoreV1().Pods(metav1.NamespaceDefault)
	hostOfPod := func() string {
		list, err := pods.List(t.Context(), metav1.ListOptions{LabelSelector: "app=mover"})
		if err != nil || len(list.Items) != 1 {
			t.Fatalf("want one pod, got %v: %v", list, err)
		}
		return list.Items[0].Spec.NodeName
	}
	s.Kubectl(t, "cordon", "w2")
	s.Deploy(t, "mover", 1)
	s.Kubectl(t, "uncordon", "w2")
	if host := hostOfPod(); host != "w1" {
		t.Fatalf("the pod is on %s", host)
	}
	s.Node(t, "w1").Must(t, "pgrep", "-x", "probe")
	old := s.ExpectReady(t, "w1").UID

	const machine = `module.worker["w1"].terraform_data.this`
	s.tofu.Plan("-replace="+machine).Changes(t, map[string]string{machine: "delete,create", `eyewall_node.worker["w1"]`: "delete,create"})
	s.beforeDestroy = func(n *cluster.Node) {
		s.expectRemoved(t, n)
		cluster.Eventually(t, "the old Node to go", func() error {
			return expect.Gone(s.Kube.CoreV1().Nodes().Get(t.Context(), n.Name, metav1.GetOptions{}))
		})
	}
	defer func() { s.beforeDestroy = nil }()
	t.Log(completions(s.apply(t, tofu.PlanFile).OK(t)))

	s.expectReadyNow(t)
	if s.ExpectReady(t, "w1").UID == old {
		t.Error("w1 has its old Node")
	}
	s.ExpectReplicas(t, metav1.NamespaceDefault, "mover", 1)
	if host := hostOfPod(); host != "w2" {
		t.Errorf("the pod is on %s", host)
	}
	if tokens := s.liveTokens(t); len(tokens) != 1 || tokens[0].Uses != 1 {
		t.Errorf("want one token, of the new CA, which w1 has used; got %v", tokens)
	}
	s.ExpectService(t, "after", "w2", "w1")
	s.tofu.Plan().Empty(t)
}

// replaceController follows docs/terraform.md, for the controller that created the cluster.
func (s *site) replaceController(t *testing.T) {
	s.beforeDestroy = func(n *cluster.Node) { s.expectRemoved(t, n) }
	defer func() { s.beforeDestroy = nil }()
	token := strings.TrimSpace(s.ctl(t, "join-token", "create", "--role", "controller"))
	s.tofu.Env = []string{"TF_VAR_controller_token=" + token}
	defer func() { s.tofu.Env = nil }()
	t.Log(completions(s.apply(t, `-replace=module.controller["c1"].terraform_data.this`).OK(t).Says(t, "2 added", "2 destroyed")))
	s.tofu.Env = nil
	s.ctl(t, "wait", "--nodes", fmt.Sprint(len(s.vars.Controllers)+len(s.vars.Workers)), "--timeout", cluster.Patience.String())
	s.expectAPIServers(t, goodFlag, true)
	s.tofu.Plan().Empty(t)
}

// override gives the example's module more arguments.
func (s *site) override(t *testing.T, name, arguments string) {
	t.Helper()
	s.tofu.Write(t, name+"_override.tf", "module \"cluster\" {\n"+arguments+"\n}\n")
}

func (s *site) addPool(t *testing.T) {
	s.override(t, "pool", "pools = { spot = { ephemeral = true } }")
	s.tofu.Plan().Changes(t, map[string]string{clusterResource: "update", `module.cluster.eyewall_join_token.pool["spot"]`: "create"})
	s.apply(t, tofu.PlanFile).OK(t)
	if tokens := s.liveTokens(t); !slices.ContainsFunc(tokens, func(token joinToken) bool { return token.Pool == "spot" }) {
		t.Errorf("the pool has no token: %v", tokens)
	}
	cluster.Check(t, cluster.Contains(s.tofu.State(t), "--leave-on-shutdown"))
	s.tofu.Plan().Empty(t)
}

// planIgnition boots nothing: new user data must leave the machines alone.
func (s *site) planIgnition(t *testing.T) {
	defer s.override(t, "format", "")
	s.override(t, "format", fmt.Sprintf("user_data_format = %q\ncni_plugins = { url = %q, sha256 = %q }",
		"ignition", "http://"+cloudAddress+"/cni.tgz", s.vars.PackageSHA256))
	if plan := s.tofu.Plan().Empty(t).JSON(t); !strings.Contains(plan, `\"ignition\":`) || !strings.Contains(plan, "cni.tgz") {
		t.Error("the plan has no user data for Ignition")
	}
}

// replaceCredentials follows docs/terraform.md.
func (s *site) replaceCredentials(t *testing.T) {
	s.ctl(t, "access", "revoke", "terraform")
	s.tofu.Plan().Fails(t, "revoked")
	issued := s.ctl(t, "access", "create", "terraform-2", "--role", "admin", "--durable", "--kubernetes-group", "system:masters")
	s.tofu.Write(t, "new.yaml", issued)
	s.override(t, "credentials", `credentials = file("new.yaml")`)
	s.apply(t, "-refresh=false").OK(t).Says(t, "0 added", "0 destroyed")
	s.tofu.Plan().Empty(t)
}

func (s *site) destroy(t *testing.T) {
	s.beforeDestroy = func(n *cluster.Node) {
		if _, worker := s.vars.Workers[n.Name]; worker {
			s.expectRemoved(t, n)
		} else if len(s.Controllers()) == len(s.vars.Controllers) {
			if workers := len(s.Nodes()) - len(s.Controllers()) - 1; workers > 0 {
				t.Errorf("%s goes before %d workers", n.Name, workers)
			}
			if tokens := s.liveTokens(t); len(tokens) > 0 {
				t.Errorf("%s goes before these tokens: %v", n.Name, tokens)
			}
			// eyewall_cluster has been destroyed by now, and has deleted nothing.
			if status := s.status(t); !status.GetApi() {
				t.Errorf("Kubernetes does not answer: %v", status)
			}
		}
	}
	t.Log(completions(s.during(t, func() tofu.Result { return s.tofu.Destroy() }).OK(t)))
	if left := s.tofu.Run("state", "list").OK(t).Stdout; left != "" || len(s.Nodes()) != 1 {
		t.Errorf("the lab has %d hosts besides the operator's, and the state has:\n%s", len(s.Nodes())-1, left)
	}
}
