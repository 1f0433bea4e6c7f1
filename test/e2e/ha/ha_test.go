//go:build lab

package ha

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// serverName is in the first worker's hosts file, which stands in for DNS.
const serverName = "controlplane.lab.test"

func TestLosingControllers(t *testing.T) {
	c := cluster.New(t, cluster.Options{Name: "ha", Config: []string{"kubelet: {identity: host}"}})
	for _, step := range []struct {
		name string
		run  func(*testing.T, *cluster.Cluster)
	}{
		{"five hosts start at once from generated secrets", startAtOnce},
		{"the leader's host loses power and returns", powerCut},
		{"a controller is replaced and CoreDNS follows", replace},
		{"every controller is destroyed and a backup restored", restore},
	} {
		if !c.Step(t, step.name, step.run) {
			return
		}
	}
}

func startAtOnce(t *testing.T, c *cluster.Cluster) {
	for name, number := range map[string]int{"c1": 11, "c2": 12, "c3": 13, "w1": 21, "w2": 22} {
		c.AddHost(t, name, number)
	}
	const servers = "10.99.0.11,10.99.0.12,10.99.0.13"
	c1 := c.Node(t, "c1")
	c1.Must(t, "ctl", "secrets", "generate", "--out", "/root/secrets", "--server", servers)
	c1.WriteFile(t, "/root/cluster.yaml", c.File)
	pointName(t, c, c1)

	begin := time.Now()
	var hosts errgroup.Group
	for _, n := range c.Nodes() {
		program, role, args := "controlplane-d", "controller", []string{"join", "--server", servers, "--token-file", "/root/token"}
		switch n.Name {
		case "c1":
			args = []string{"init", "-f", "/root/cluster.yaml", "--secrets-file", "/root/secrets/secrets.yaml", "--server", servers}
		case "w1":
			program, role, args[2] = "nodelet", "worker", serverName
		case "w2":
			program, role = "nodelet", "worker"
		}
		n.WriteFile(t, "/root/token", c1.ReadFile(t, "/root/secrets/"+role+".token"))
		hosts.Go(func() error {
			_, err := n.Try(t.Context(), program, args...)
			if err == nil && role == "worker" {
				n.Start(t, cluster.Nodelet)
			} else if err == nil {
				n.StartController(t)
			}
			return err
		})
	}
	cluster.Check(t, hosts.Wait())
	wait := c1.Command(t.Context(), "ctl", "--config", "/root/secrets/admin.yaml", "wait", "--nodes", "5",
		"--timeout", cluster.Patience.String())
	said, err := wait.CombinedOutput()
	if err != nil {
		t.Fatalf("ctl wait: %v\n%s", err, said)
	}
	expectOnlySteps(t, string(said))
	t.Logf("3 controllers and 2 workers were ready after %.1f s", time.Since(begin).Seconds())
	c.Connect(t)
	c.ExpectReplicas(t, metav1.NamespaceSystem, "coredns", 3)
}

var rawError = regexp.MustCompile(`Forbidden|Unauthorized|Internal Server Error|connection refused|https?://|\] (late|problem): `)

// expectOnlySteps holds ctl wait to plain words, each said once.
func expectOnlySteps(t *testing.T, said string) {
	t.Logf("ctl wait said:\n%s", said)
	if raw := rawError.FindAllString(said, -1); len(raw) > 0 {
		t.Errorf("a normal bring-up printed raw errors: %q", raw)
	}
	steps := map[string]int{}
	for line := range strings.Lines(said) {
		_, step, _ := strings.Cut(strings.TrimSpace(line), "s] ")
		if steps[step]++; steps[step] > 1 {
			t.Errorf("%q was said again", step)
		}
	}
	if steps["c2: ready"]+steps["c3: ready"] == 0 {
		t.Error("no controller was said to be ready")
	}
}

func pointName(t *testing.T, c *cluster.Cluster, at *cluster.Node) {
	w1 := c.Node(t, "w1")
	w1.WriteFile(t, "/etc/hosts", fmt.Sprintf("127.0.0.1 localhost\n%s w1\n%s %s\n", w1.IPv4, at.IPv4, serverName))
}

func readySince(node *corev1.Node) time.Time {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return condition.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

func powerCut(t *testing.T, c *cluster.Cluster) {
	before := map[string]time.Time{"w1": readySince(c.ExpectReady(t, "w1")), "w2": readySince(c.ExpectReady(t, "w2"))}
	leader := c.Leader(t)
	c.Ctl(t, "node", "ok-to-stop", leader.Name)

	leader.PowerOff(t)
	cut := time.Now()
	c.Ctl(t, "join-token", "create", "--role", "worker")
	t.Logf("a write worked %.1f s after the cut", time.Since(cut).Seconds())
	if time.Since(cut) > 3*time.Second {
		t.Error("that is more than 3 s")
	}
	if _, err := c.TryCtl(t.Context(), "node", "ok-to-stop", c.Leader(t).Name); err == nil {
		t.Error("ok-to-stop lets a second controller go")
	}

	c.Deploy(t, "after-the-cut", 2)
	// Once Kubernetes has given up on the dead host, it has had as long to give up on the workers.
	cluster.Eventually(t, "the dead host's Node to be NotReady", func() error {
		node, err := c.Kube.CoreV1().Nodes().Get(t.Context(), leader.Name, metav1.GetOptions{})
		if err == nil && !readySince(node).IsZero() {
			err = errors.New("it is Ready")
		}
		return err
	})
	for name, since := range before {
		if now := readySince(c.ExpectReady(t, name)); !now.Equal(since) {
			t.Errorf("%s was not Ready throughout: it has been since %s", name, now)
		}
	}

	c.Change(t, "config", "set", "nodePools.controller.labels.while=away")
	leader.PowerOn(t)
	c.Wait(t, 5)
	cluster.Check(t, cluster.Contains(leader.Must(t, "controlplane-d", "admin-config"), "kind: Credentials"))
	if node, err := c.TryDescribe(t.Context(), leader.Name); err != nil || node.GetRevision() != 2 || !node.GetApplied() {
		t.Errorf("%s has not caught up: %v, %v", leader.Name, node, err)
	}
}

func replace(t *testing.T, c *cluster.Cluster) {
	c.RemoveHost(t, c.Node(t, "c1"))
	c.Ctl(t, "node", "remove", "c1", "--yes")
	c.ExpectReplicas(t, metav1.NamespaceSystem, "coredns", 2)
	cluster.Check(t, cluster.Contains(c.Ctl(t, "status"), "two voters"))

	c.AddController(t, "c1", 14)
	c.Wait(t, 5)
	c.ExpectReplicas(t, metav1.NamespaceSystem, "coredns", 3)
	// Quorum now rests on the new host.
	c.Ctl(t, "node", "ok-to-stop", "c2")
}

func restore(t *testing.T, c *cluster.Cluster) {
	objects := func() string {
		return c.Kubectl(t, "get", "secrets,deployments,services,serviceaccounts", "-A", "-o",
			"jsonpath={range .items[*]}{.metadata.uid} {.data}{'\\n'}{end}")
	}
	c.Kubectl(t, "create", "secret", "generic", "kept", "--from-literal=key=value")
	before := objects()
	console := c.Controllers()[0]
	console.WriteFile(t, "/root/passphrase", "correct horse\n")
	c.Ctl(t, "backup", "/root/backup.age", "--passphrase-file", "/root/passphrase")
	backup := console.ReadFile(t, "/root/backup.age")
	// The workers see a revision, and Kubernetes an object, that the backup lacks.
	c.Kubectl(t, "create", "secret", "generic", "lost")
	c.Change(t, "config", "set", "nodePools.default.labels.after=backup")
	for _, n := range c.Controllers() {
		c.RemoveHost(t, n)
	}

	fresh := c.AddHost(t, "c4", 15)
	fresh.WriteFile(t, "/root/backup.age", backup)
	fresh.WriteFile(t, "/root/passphrase", "correct horse\n")
	fresh.Must(t, "controlplane-d", "restore", "/root/backup.age", "--passphrase-file", "/root/passphrase")
	fresh.StartController(t)
	pointName(t, c, fresh)
	w2 := c.Node(t, "w2")
	w2.NodeletFlags = []string{"--server", fresh.IPv4.String()}
	w2.Restart(t, cluster.Nodelet)
	c.Connect(t)
	c.Wait(t, 3)

	if after := objects(); after != before {
		t.Errorf("the objects differ:\n%s\nand before the backup:\n%s", after, before)
	}
	if hosts := c.Kubectl(t, "get", "pods", "-n", "kube-system", "-o", "jsonpath={.items[*].spec.nodeName}"); strings.Contains(hosts, "c2") {
		t.Errorf("pods of a destroyed host still count; the system's are on %s", hosts)
	}
	c.ExpectService(t, "restored", "w2", "w1")
	if nodes := strings.Fields(c.Kubectl(t, "get", "nodes", "-o", "name")); strings.Join(nodes, " ") != "node/c4 node/w1 node/w2" {
		t.Errorf("the Nodes are %v", nodes)
	}
}
