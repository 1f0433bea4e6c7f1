package failover

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func (c *cluster) operation(t *testing.T, id uint32) *pb.Operation {
	t.Helper()
	admin, err := client.Open(c.Credentials)
	check(t, err)
	defer admin.Close()
	var response *pb.GetOperationResponse
	loopback.Eventually(t, "a leader answers", func() error {
		response, err = admin.GetOperation(t.Context(), &pb.GetOperationRequest{Id: id})
		return err
	})
	return response.GetOperation()
}

// rotationID is that of the first operation after the bring-up.
const rotationID = 2

func (c *cluster) awaitRotation(t *testing.T, phase, waitingFor string) {
	t.Helper()
	loopback.Eventually(t, fmt.Sprintf("operation %d waits for %q in %q", rotationID, waitingFor, phase), func() error {
		if op := c.operation(t, rotationID); op.GetPhase() != phase || !strings.Contains(op.GetWaitingFor(), waitingFor) {
			return fmt.Errorf("it is %v", op)
		}
		return nil
	})
}

func countCertificates(t *testing.T, path string) int {
	return strings.Count(expect.File(t, path), "BEGIN CERTIFICATE")
}

func TestARotationOutlivesCtlAndItsLeaders(t *testing.T) {
	c := newCluster(t)
	all := c.three(t)
	w1, away := c.worker(t, "w1", all[0].Server()), c.worker(t, "w2", all[0].Server())
	c.Converge(t, 5)
	old := expect.File(t, w1.Path(render.CAFile))
	// While w1 is frozen, it holds the rotation in a phase.
	w1.Nodelet.Signal(t, syscall.SIGSTOP)

	var fresh string
	for _, phase := range []string{"trust the new key", "use the new key", "renew the kubelets' certificates"} {
		ctl := c.Start(t, "ctl", loopback.Command{Program: "ctl", Args: []string{"rotate", "ca", "kubernetes", "--yes", "-v"}})
		ctl.AwaitLog(t, "("+phase+"): waiting for nodelet on w1")
		ctl.Kill()
		c.Ctl("operation", "pause").OK(t)
		// Both CAs are trusted now, and the controller manager can sign with one only.
		signer := all[0].Path(bundle.PKIDir + "/kube-controller-manager/signer.pem")
		if trusted, signers := countCertificates(t, all[0].Path(render.CAFile)), countCertificates(t, signer); trusted != 2 || signers != 1 {
			t.Fatalf("in %q, the controller trusts %d CAs and signs with %d", phase, trusted, signers)
		}
		fresh = cmp.Or(fresh, strings.TrimPrefix(expect.File(t, all[0].Path(render.CAFile)), old))
		c.loseLeader(t, all)
		w1.Nodelet.Signal(t, syscall.SIGCONT)
		c.AwaitStatus(t, "every node has found the new leader", func(s *pb.Status) bool { return s.GetNodes().GetConverged() == 5 })
		c.awaitRotation(t, phase, "ctl operation resume")
		if phase != "renew the kubelets' certificates" {
			w1.Nodelet.Signal(t, syscall.SIGSTOP)
		} else {
			away.Nodelet.Kill()
		}
		c.Ctl("operation", "resume").OK(t)
	}

	c.awaitRotation(t, "overlap", "absent nodes: w2;")
	c.loseLeader(t, all)
	c.awaitProblem(t, "rotate the kubernetes CA", "absent nodes: w2;")
	c.setMaxPods(t, w1, 50)
	away.StartNodelet(t)
	loopback.Eventually(t, "the rotation leaves its overlap", func() error {
		if op := c.operation(t, rotationID); op.GetPhase() == "overlap" {
			return errors.New(op.GetWaitingFor())
		}
		return nil
	})
	c.loseLeader(t, all)
	c.Ctl("operation", "watch", fmt.Sprint(rotationID)).OK(t)
	for _, h := range []*loopback.Host{all[0].Host, all[1].Host, all[2].Host, w1, away} {
		if got := expect.File(t, h.Path(render.CAFile)); got != fresh {
			t.Errorf("%s trusts\n%s\nand the first leader made\n%s", h.Name, got, fresh)
		}
	}
}

func (c *cluster) loseLeader(t *testing.T, all []*controller) {
	t.Helper()
	leader, _ := c.leader(t, all)
	leader.ControlPlane.Kill()
	leader.StartControlPlane(t)
}

func TestTheEyewallCAIsRotated(t *testing.T) {
	c := newCluster(t)
	all := c.three(t)
	w1, lost := c.worker(t, "w1", all[0].Server()), c.worker(t, "w2", all[0].Server())
	c.Converge(t, 5)
	oldToken, credentials := c.Token(t, "worker"), expect.File(t, c.Credentials)
	unused, colleague := c.File(t, "unused.yaml", credentials), c.File(t, "colleague.yaml", credentials)
	readOnly := c.File(t, "read-only.yaml", credentials)
	check(t, os.Chmod(readOnly, 0o400))
	c.Ctl("--config", readOnly, "rotate", "ca", "eyewall", "--yes").Fails(t, "nothing was changed", "not a writable file")
	// A connection that is open at the end must not outlive its CA.
	open, err := client.Open(unused)
	check(t, err)
	defer open.Close()

	_, followers := c.leader(t, all)
	away := followers[1]
	c.Ctl("logs", away.Name, "controlplane-d", "--tail", "5000").OK(t).Prints(t, "msg=serving", "name="+away.Name)
	away.powerOff()
	lost.Nodelet.Kill()
	c.Ctl("rotate", "ca", "eyewall", "--yes", "--no-wait").OK(t).Says(t, "pin the old CA", strings.Split(oldToken, ".")[1])
	c.awaitRotation(t, "overlap", "absent nodes: "+away.Name+", w2;")
	_, err = open.GetStatus(t.Context(), &pb.GetStatusRequest{})
	check(t, err)
	c.Ctl("--config", colleague, "status").OK(t)
	newToken := c.Token(t, "worker")
	// It trusts only the old CA, and the others present certificates of the new.
	c.boot(t, away.Host)
	away.ControlPlane.AwaitLog(t, "renewed this controller's credentials")
	c.awaitRotation(t, "overlap", "absent nodes: w2;")
	c.Ctl("rotate", "ca", "eyewall", "--force", "--yes").OK(t).Says(t, "under way already", "locked out")

	c.Ctl("--config", unused, "status").Fails(t, "another CA", "admin-config")
	if _, err := open.GetStatus(t.Context(), &pb.GetStatusRequest{}); err == nil {
		t.Error("a connection with the old CA's certificate still works")
	}
	for _, path := range []string{c.Credentials, colleague, filepath.Join(all[0].DataDir(), layout.AdminFile)} {
		if c.Ctl("--config", path, "status").OK(t); strings.Count(expect.File(t, path), "BEGIN CERTIFICATE") != 3 {
			t.Errorf("%s should hold one CA, a certificate and its cross-certificate", path)
		}
	}
	c.Host(t, "w3").Join(all[0].Server(), oldToken).Fails(t, "another CA")
	c.Host(t, "w3").Join(all[0].Server(), newToken).OK(t)
	if list := c.Ctl("join-token", "list").OK(t).Stdout; strings.Contains(list, strings.Split(oldToken, ".")[1]) {
		t.Errorf("the old token's secret would still enrol a host:\n%s", list)
	}
	lost.StartNodelet(t).AwaitLog(t, "another CA")

	// All that a restart needs is on disk.
	w1.Nodelet.Kill()
	for _, h := range all {
		h.powerOff()
	}
	for _, h := range all {
		c.boot(t, h.Host)
	}
	w1.StartNodelet(t).AwaitLog(t, "connected to the leader")
	c.AwaitStatus(t, "all who were seen are back", func(s *pb.Status) bool { return s.GetNodes().GetConverged() == 4 && len(voters(s)) == 3 })
}
