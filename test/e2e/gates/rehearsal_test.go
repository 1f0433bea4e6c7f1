//go:build lab

package gates

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// mistake is a change that a program of the control plane does not start with, and what the program says of it.
type mistake struct {
	cause       string
	assignments []string
}

func commonMistakes() []mistake {
	return []mistake{
		{"unknown flag: --no-such-flag", []string{"apiServer.extraArgs=--no-such-flag"}},
		{"flag provided but not defined", []string{"etcd.extraArgs=--no-such-flag"}},
		{`Unsupported value: \"Most\"`, []string{
			"apiServer.extraArgs=--audit-policy-file=/etc/kubernetes/extra/policy",
			`apiServer.extraFiles.policy.content={"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Most"}]}`,
		}},
	}
}

func rarerMistakes() []mistake {
	return []mistake{
		{"unrecognized feature gate: Nope", []string{"controllerManager.extraArgs=--feature-gates=Nope=true"}},
		{"unknown flag: --no-such-flag", []string{"scheduler.extraArgs=--no-such-flag"}},
		{"read-only file system", []string{"apiServer.extraArgs=--audit-log-path=/var/log/nowhere/audit.log"}},
	}
}

// controlPlane names the containers that the control plane has had, by their logs.
func controlPlane(t *testing.T, n *cluster.Node) (logs []string) {
	for _, name := range []string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler} {
		paths, err := filepath.Glob(n.Path("/var/log/pods/kube-system_" + name + "-*/*/*.log"))
		cluster.Check(t, err)
		if len(paths) == 0 {
			t.Fatalf("%s has no log", name)
		}
		logs = append(logs, paths...)
	}
	return logs
}

// unnoticed makes each mistake on the only controller, while a client reads and writes ten times a second.
func unnoticed(mistakes []mistake) func(*testing.T, *cluster.Cluster) {
	return func(t *testing.T, c *cluster.Cluster) {
		c1, maps := c.Node(t, "c1"), c.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault)
		object, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "load-"}}, metav1.CreateOptions{})
		cluster.Check(t, err)
		state := func() string { return touches(t, c1) + strings.Join(controlPlane(t, c1), "\n") }
		before, requests, failures, slowest := state(), 0, []error(nil), time.Duration(0)
		stop := cluster.Meanwhile(t, func() {
			began, patch := time.Now(), fmt.Appendf(nil, `{"data":{"n":"%d"}}`, requests)
			_, readErr := maps.Get(t.Context(), object.Name, metav1.GetOptions{})
			_, writeErr := maps.Patch(t.Context(), object.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			for _, err := range []error{readErr, writeErr} {
				if requests++; err != nil {
					failures = append(failures, err)
				}
			}
			slowest = max(slowest, time.Since(began))
		})
		func() {
			defer stop()
			for _, m := range mistakes {
				reverted(t, c, []string{"on c1", m.cause}, m.assignments...)
			}
		}()

		t.Logf("%d requests; the slowest read and write took %s", requests, slowest)
		if len(failures) > 0 {
			t.Errorf("%d of %d requests failed, the first with: %v", len(failures), requests, failures[0])
		}
		if after := state(); after != before {
			t.Errorf("the control plane was touched:\n%s\nand before:\n%s", after, before)
		}
		expectNoRehearsal(t, c1)
	}
}

func rehearsals(t *testing.T, n *cluster.Node) string {
	return strings.TrimSpace(n.Must(t, "ctr", "-n", "k8s.io", "containers", "list", "-q", `labels."eyewall.io/rehearsal"`))
}

func expectNoRehearsal(t *testing.T, n *cluster.Node) {
	cluster.Eventually(t, "nothing to be left of a rehearsal", func() error {
		if left, _ := os.ReadDir(n.Path("/run/eyewall-nodelet/rehearsal")); len(left) > 0 {
			return fmt.Errorf("%s is left", left[0].Name())
		}
		if list := rehearsals(t, n); list != "" {
			return fmt.Errorf("the container %s is left", list)
		}
		return nil
	})
}

// rehearsedAndTaken makes a good change that needs a new file, a new volume and a variable.
func rehearsedAndTaken(t *testing.T, c *cluster.Cluster) {
	c1 := c.Node(t, "c1")
	accepted := func() int {
		return strings.Count(c1.ReadFile(t, "/var/log/nodelet.log"), `"the new command line starts" pod=kube-apiserver`)
	}
	before := accepted()
	c.Change(t, "config", "set", "apiServer.extraEnv.AGE=7",
		"apiServer.extraArgs=[--audit-policy-file=/etc/kubernetes/extra/policy, --audit-log-path=/audit/log, '--audit-log-maxage=$(AGE)']",
		"apiServer.extraVolumes=[{hostPath: /var/log/audited, mountPath: /audit}]",
		`apiServer.extraFiles.policy.content={"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]}`)
	if accepted() != before+1 {
		t.Error("nodelet did not see the command line start")
	}
	expectNoRehearsal(t, c1)
	c.Change(t, "config", "set", "apiServer.extraArgs=[]", "apiServer.extraVolumes=[]", "apiServer.extraFiles=[]", "apiServer.extraEnv=null")
}

// killedInARehearsal has the new apiserver read a pipe, so that its rehearsal hangs.
func killedInARehearsal(t *testing.T, c *cluster.Cluster) {
	c1 := c.Node(t, "c1")
	before := touches(t, c1)
	c1.Must(t, "sh", "-c", "mkdir -p -m 755 /var/lib/piped && mkfifo -m 644 /var/lib/piped/policy")
	c.Change(t, "config", "set", "--no-wait", "apiServer.extraArgs=--audit-policy-file=/piped/policy",
		"apiServer.extraVolumes=[{hostPath: /var/lib/piped, mountPath: /piped, readOnly: true}]")
	running := func() error {
		id := rehearsals(t, c1)
		for line := range strings.Lines(c1.Must(t, "ctr", "-n", "k8s.io", "tasks", "list")) {
			if id != "" && strings.HasPrefix(line, id) {
				return cluster.Contains(line, "RUNNING")
			}
		}
		return os.ErrNotExist
	}
	cluster.Eventually(t, "the rehearsal to run", running)
	c1.Kill(t, cluster.Nodelet)
	// The kubelet looks for strangers every two seconds.
	for began := time.Now(); time.Since(began) < 5*time.Second; time.Sleep(time.Second) {
		cluster.Check(t, running())
	}
	c.Change(t, "operation", "abort", "--no-wait")
	c1.Start(t, cluster.Nodelet)
	c.Ctl(t, "wait", "--for", "converged", "--timeout", cluster.Patience.String())
	expectNoRehearsal(t, c1)
	if after := touches(t, c1); after != before {
		t.Errorf("the control plane was touched:\n%s\nand before:\n%s", after, before)
	}
}
