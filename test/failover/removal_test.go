package failover

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func (c *cluster) remove(name string) loopback.Result { return c.Ctl("node", "remove", name, "--yes") }

// expectRemoved waits for a daemon to end by itself, and to say why.
func expectRemoved(t *testing.T, daemon *loopback.Process) {
	t.Helper()
	if status := daemon.Wait(t); status != 0 || !strings.Contains(daemon.Log(), "was removed from the cluster") {
		t.Errorf("a removed host's daemon exited with %d:\n%s", status, daemon.Log())
	}
}

func TestRemoveWorkers(t *testing.T) {
	c := newCluster(t)
	c1 := c.found(t, "")
	live, dead := c.worker(t, "live", c1.Server()), c.worker(t, "dead", c1.Server())
	c.Converge(t, 3)
	dead.Nodelet.Kill()
	c.Ctl("node", "ok-to-stop", "live").OK(t)
	c.Ctl("node", "ok-to-stop", "c1").Fails(t, "raft would lose quorum")
	c.Ctl("node", "remove", "live").Fails(t, "--yes")
	c.remove("nobody").Fails(t, "there is no node")
	c.remove("c1").Fails(t, "last controller")

	began := time.Now()
	c.remove("live").OK(t)
	expectRemoved(t, live.Nodelet)
	t.Logf("the live worker's nodelet ended %s after the command began", time.Since(began))
	live.RunNodelet("run").Fails(t, "was removed")
	c.remove("dead").OK(t)
	if s := c.Status(t); s.GetNodes().GetEnrolled() != 1 {
		t.Errorf("the nodes are %v", s.GetNodes())
	}

	// The name is taken again before the old host wakes, which must not let the old identity in.
	c.worker(t, "dead", c1.Server())
	c.Converge(t, 2)
	expectRemoved(t, dead.StartNodelet(t))
	live.Join(c1.Server(), c.Token(t, "worker")).OK(t)
	live.StartNodelet(t)
	c.Converge(t, 3)
}

func TestReplaceADeadFounder(t *testing.T) {
	c := newCluster(t, bundle.Etcd)
	all := c.three(t)
	c1, c2, c3 := all[0], all[1], all[2]
	c1.put(t, "before", "the loss")
	c.Ctl("node", "ok-to-stop", "c2").OK(t)

	c3.kubelet.Stop()
	c1.put(t, "without", "c3")
	if r := c.Ctl("node", "ok-to-stop", "c2").Fails(t, "etcd would lose quorum", "down: c3"); strings.Contains(r.Stderr, "raft would") {
		t.Errorf("raft is whole: %s", r)
	}
	c3.kubelet = c3.StartKubelet(t, bundle.Etcd)
	c3.put(t, "back", "again")

	c1.powerOff()
	c.leader(t, all)
	c2.put(t, "after", "the loss")
	c.Ctl("node", "ok-to-stop", "c2").Fails(t, "raft would lose quorum", "etcd would lose quorum", "down: c1")
	c.remove("c2").Fails(t, "would lose quorum", "nothing was changed")
	c.Ctl("node", "ok-to-stop", "c1").OK(t)

	began := time.Now()
	c.remove("c1").OK(t).Says(t, "held the sealing key", "two controllers remain")
	t.Logf("removed a dead controller in %s", time.Since(began))
	c.settle(t, c2, c3)

	rebuilt := c.join(t, "c1", c2)
	c.settle(t, rebuilt, c2, c3)
	rebuilt.expectValue(t, "before", "the loss")
	expectRemoved(t, c1.StartControlPlane(t))
	expectRemoved(t, c1.StartNodelet(t))
	c1.RunControlPlane("run").Fails(t, "was removed")
	c.settle(t, rebuilt, c2, c3)
}

func TestRemoveLiveLeadersDownToOne(t *testing.T) {
	c := newCluster(t, bundle.Etcd)
	all := c.three(t)
	all[0].put(t, "before", "the removals")
	var gone *controller
	for len(all) > 1 {
		gone, all = c.leader(t, all)
		began := time.Now()
		c.remove(gone.Name).OK(t)
		t.Logf("removed the live leader %s in %s", gone.Name, time.Since(began))
		expectRemoved(t, gone.ControlPlane)
		expectRemoved(t, gone.Nodelet)
		gone.powerOff()
		c.settle(t, all...)
		c.write().OK(t)
	}
	all[0].expectValue(t, "before", "the removals")

	t.Log("the same host comes back, by the steps that its daemon names")
	gone.RunControlPlane(gone.JoinArgs(all[0].Server(), c.Token(t, "controller"))...).Fails(t, "nodelet reset")
	gone.RunNodelet("reset", "--yes").OK(t)
	check(t, os.RemoveAll(gone.DataDir()))
	gone.RunControlPlane(gone.JoinArgs(all[0].Server(), c.Token(t, "controller"))...).OK(t)
	gone = c.boot(t, gone.Host)
	c.settle(t, all[0], gone)
	gone.expectValue(t, "before", "the removals")
}

func TestSoleVoterHandsOverToALoneSecond(t *testing.T) {
	c := newCluster(t, bundle.Etcd)
	c1 := c.found(t, "")
	c1.put(t, "before", "the move")
	c2 := c.join(t, "c2", c1)
	c.settle(t, c1, c2)
	c.remove("c1").OK(t)
	c1.powerOff()
	c.settle(t, c2)
	c.AwaitStatus(t, "c2 leads and applies", func(s *pb.Status) bool { return s.GetLeader() == "c2" && applier(s) == "c2" })
	c2.expectValue(t, "before", "the move")
}

func TestRemoveAFollowerThroughItself(t *testing.T) {
	c := newCluster(t)
	all := c.three(t)
	_, followers := c.leader(t, all)
	gone, rest := split(t, all, followers[1].Name)
	c.Ctl("node", "remove", gone.Name, "--yes", "--server", gone.Server()).OK(t)
	expectRemoved(t, gone.ControlPlane)
	c.settle(t, rest...)
}

func TestNoHostIsOKToStopDuringARollout(t *testing.T) {
	c := newCluster(t)
	c1 := c.found(t, "")
	slow := c.worker(t, "slow", c1.Server())
	c.worker(t, "other", c1.Server())
	c.Converge(t, 3)
	slow.Nodelet.Signal(t, syscall.SIGSTOP)
	c.Ctl("config", "set", "kubelet.config.maxPods=60", "--yes", "--no-wait").OK(t)
	c.Ctl("node", "ok-to-stop", "other").Fails(t, "may be restarting things")
	slow.Nodelet.Signal(t, syscall.SIGCONT)
	c.Converge(t, 3)
	c.Ctl("node", "ok-to-stop", "other").OK(t)
}
