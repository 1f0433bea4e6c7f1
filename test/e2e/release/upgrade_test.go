//go:build lab

package release

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

const (
	upgradeCommand = "ctl upgrade"
	// newField is an assignment that the old release does not know.
	newField = "rollout.soak=1s"
	// upgradeLimit is more than one command may take, since every pod of every control plane restarts in turn.
	upgradeLimit = 5 * cluster.Patience
)

// refusal runs the new ctl, and returns why it was refused.
func (s *scenario) refusal(t *testing.T, args ...string) string {
	t.Helper()
	n := s.controllersOn(s.new)[0]
	n.WriteFile(t, credentials, s.Node(t, straggler).ReadFile(t, credentials))
	output, err := n.Try(t.Context(), "ctl", append([]string{"--config", credentials}, args...)...)
	if err == nil {
		t.Fatalf("ctl %v was not refused:\n%s", args, output)
	}
	t.Log(err)
	// The first line names the host that ran ctl, which must not pass for the name of the host at fault.
	_, stderr, _ := strings.Cut(err.Error(), "\n")
	return stderr
}

// expectVersions checks the stored format and the renderer.
func (s *scenario) expectVersions(t *testing.T, format, renderer uint32) {
	t.Helper()
	status, err := s.TryStatus(t.Context())
	cluster.Check(t, err)
	if status.GetFormat() != format || status.GetRenderer() != renderer {
		t.Fatalf("the cluster has format %d and renderer %d, want %d and %d", status.GetFormat(), status.GetRenderer(), format, renderer)
	}
}

func (s *scenario) upgradeTooEarly(t *testing.T) {
	cluster.Check(t, cluster.Contains(s.refusal(t, "upgrade", "--yes"), s.controllersOn(s.old)[0].Name))
}

func (s *scenario) planUpgrade(t *testing.T) {
	cluster.Check(t, cluster.Contains(s.Ctl(t, "status"), upgradeCommand))
	before := s.Ctl(t, "history", "-o", "json")
	cluster.Check(t, cluster.Contains(s.Ctl(t, "upgrade", "--plan"), bundle.APIServer, "kube-proxy"))
	cluster.Check(t, cluster.Contains(s.refusal(t, "config", "set", newField, "--yes"), upgradeCommand))
	if after := s.Ctl(t, "history", "-o", "json"); after != before {
		t.Errorf("the history was:\n%s\nand is now:\n%s", before, after)
	}
	s.expectVersions(t, 1, 1)
	s.expectNewManifests(t, false)
}

func (s *scenario) upgrade(t *testing.T) {
	id := s.begin(t, "upgrade")
	cluster.Within(t, upgradeLimit, "the upgrade to end or pause", func() error {
		status, err := s.TryStatus(t.Context())
		for _, op := range status.GetOperations() {
			if op.GetId() == id && op.GetState() == pb.OperationState_OPERATION_STATE_RUNNING {
				return fmt.Errorf("it is waiting for %s", op.GetWaitingFor())
			}
		}
		return err
	})
	if op := s.expectSuccess(t, id); op.GetKind() != "upgrade" {
		t.Errorf("the operation is of the kind %q", op.GetKind())
	}
	s.settle(t)
	s.expectVersions(t, 9, 7)
	s.expectNewManifests(t, true)
	if status := s.Ctl(t, "status"); strings.Contains(status, upgradeCommand) {
		t.Errorf("the status still asks for an upgrade:\n%s", status)
	}
	cluster.Check(t, cluster.Contains(s.Change(t, "upgrade"), "No change"))
}

// expectNewManifests checks that the cluster has all that the new release renders differently, or none of it.
func (s *scenario) expectNewManifests(t *testing.T, want bool) {
	t.Helper()
	for _, n := range s.Controllers() {
		for _, pod := range controlPlane() {
			if got := strings.Contains(n.ReadFile(t, bundle.ManifestPath(pod)), "priorityClassName: system-node-critical"); got != want {
				t.Errorf("%s on %s has a priority class: %t, want %t", pod, n.Name, got, want)
			}
		}
	}
	proxy, err := s.Kube.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(t.Context(), "kube-proxy", metav1.GetOptions{})
	cluster.Check(t, err)
	if got := proxy.Spec.Template.Spec.Containers[0].ReadinessProbe != nil; got != want {
		t.Errorf("kube-proxy has a readiness probe: %t, want %t", got, want)
	}
}

func controlPlane() []string {
	return []string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler}
}

func (s *scenario) tryOldControllers(t *testing.T) {
	// A refusal comes at once. A daemon that did not refuse would run for ever.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	expectRefusal := func(n *cluster.Node, fix, program string, args ...string) {
		_, err := n.Try(ctx, program, args...)
		t.Log(err)
		if err == nil || ctx.Err() != nil {
			t.Fatalf("the old controlplane-d %s on %s was not refused", args[0], n.Name)
		}
		cluster.Check(t, cluster.Contains(err.Error(), "format", fix))
	}

	const oldDaemon = "/root/controlplane-d"
	follower := s.followers(t)[0]
	cluster.Check(t, files.Copy(filepath.Join(s.old.binDir, "controlplane-d"), follower.Path(oldDaemon)))
	follower.Stop(t, cluster.ControlPlane)
	expectRefusal(follower, "run the newer release", oldDaemon, "run")
	follower.Start(t, cluster.ControlPlane)

	newcomer := s.AddHost(t, "c4", 14)
	token := strings.TrimSpace(s.Ctl(t, "join-token", "create", "--role", "controller"))
	expectRefusal(newcomer, "upgrade its package", "controlplane-d", s.JoinArgs(newcomer, token)...)
	s.RemoveHost(t, newcomer)
	s.settle(t)
	cluster.Check(t, cluster.Contains(s.Ctl(t, "status"), fmt.Sprint(hosts, " enrolled")))
}

func (s *scenario) useNewField(t *testing.T) {
	refusal := s.refusal(t, "config", "set", newField, "--yes")
	cluster.Check(t, cluster.Contains(refusal, straggler, "package"))
	if strings.Contains(refusal, "w1") {
		t.Error("the refusal names w1, which has the new release")
	}
	s.install(t, s.Node(t, straggler), s.new)
	s.Change(t, "config", "set", newField)
	cluster.Check(t, cluster.Contains(s.Ctl(t, "config", "get"), "soak: 1s"))
}
