package failover

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestLoneSecondControllerVotesAfterAMinute(t *testing.T) {
	c := newCluster(t)
	c1 := c.found(t, "")
	h := c.enrol(t, "c2", c1)
	began := time.Now()
	c2 := c.boot(t, h)
	c1.ControlPlane.AwaitLog(t, "adding a controller to raft")
	if s := c.awaitProblem(t, "two voters survive no failure"); !slices.Equal(voters(s), []string{"c1"}) {
		t.Errorf("the voters are %v as soon as c2 has joined", voters(s))
	}
	c.write(c2).OK(t)

	c1.ControlPlane.AwaitLog(t, "giving a controller its vote")
	if waited := time.Since(began); waited < time.Minute {
		t.Errorf("c2 got its vote after %s", waited)
	}
	c.AwaitStatus(t, "both vote, with a warning", func(s *pb.Status) bool {
		return len(voters(s)) == 2 && reports(s, "join a third controller")
	})
}

func TestLearnerThatNeverStartsMakesWayForAnother(t *testing.T) {
	c := newCluster(t, bundle.Etcd)
	c1 := c.found(t, "")
	dead, live := c.enrol(t, "c2", c1), c.enrol(t, "c3", c1)
	dead.StartControlPlane(t)
	dead.StartNodelet(t)
	// No second learner is added until the first has started, so the bad case is that the dead one is first.
	loopback.AwaitText(t, dead.Path(bundle.ManifestPath(bundle.Etcd)), "--initial-cluster-state=existing")
	c3 := c.boot(t, live)
	c.AwaitStatus(t, "raft has not waited for etcd", func(s *pb.Status) bool { return len(voters(s)) == 3 })
	c1.put(t, "meanwhile", "writable")

	awaitEtcdVoters(t, c1, c3)
	c.awaitProblem(t, "etcd on c2", "learner did not come up", "was removed")
	c3.expectValue(t, "meanwhile", "writable")
	c.Ctl("node", "remove", "c2", "--yes").OK(t)
	c.settle(t, c1, c3)
}

func TestGrowthRestartsNothing(t *testing.T) {
	c := newCluster(t, bundle.Etcd)
	c1 := c.found(t, "")
	c1.put(t, "before", "growth")
	c.settle(t, c1)
	before := manifests(t, c1)

	began := time.Now()
	c2 := c.join(t, "c2", c1)
	c.settle(t, c1, c2)
	if s := c.Status(t); time.Since(began) < time.Minute && len(voters(s)) != 1 {
		t.Errorf("a lone second controller votes at once: %v", voters(s))
	}
	second := manifests(t, c2)
	c3 := c.join(t, "c3", c2)
	if s := c.settle(t, c1, c2, c3); reports(s, "two voters") {
		t.Errorf("three controllers still have the warning for two: %v", s.GetProblems())
	}
	t.Logf("grew from one to three in %s", time.Since(began))

	c3.expectValue(t, "before", "growth")
	for h, before := range map[*controller]map[string]string{c1: before, c2: second} {
		for pod, manifest := range manifests(t, h) {
			if manifest != before[pod] {
				t.Errorf("%s on %s changed from\n%s\nto\n%s", pod, h.Name, before[pod], manifest)
			}
		}
	}
	if starts := c1.kubelet.Starts(bundle.Etcd); starts != 1 {
		t.Errorf("the founder's etcd started %d times", starts)
	}
	c3.RunControlPlane(c3.JoinArgs(c1.Server(), c.Token(t, "controller"))...).OK(t).Prints(t, "is already in")
}

func manifests(t *testing.T, h *controller) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, pod := range []string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler} {
		// With no apiserver, the cluster counts as converged before a new controller has all its pods.
		loopback.AwaitText(t, h.Path(bundle.ManifestPath(pod)), "kind: Pod")
		all[pod] = expect.File(t, h.Path(bundle.ManifestPath(pod)))
	}
	return all
}

func TestHostsStartUnattendedWithTheFounderLast(t *testing.T) {
	c := newCluster(t, bundle.Etcd)
	h1, h2, h3, w := c.Host(t, "c1"), c.Host(t, "c2"), c.Host(t, "c3"), c.Host(t, "w1")
	servers, dir := strings.Join([]string{h3.Server(), h2.Server(), h1.Server()}, ","), filepath.Join(c.Dir, "secrets")
	c.Ctl("secrets", "generate", "--out", dir, "--server", servers).OK(t)
	join := func(h *loopback.Host, token string) []string {
		return []string{"join", "--server", servers, "--token-file", filepath.Join(dir, token), "--name", h.Name, "--address", h.Address}
	}
	joins := []*loopback.Process{
		c.Start(t, "join-w1", w.NodeletCommand(join(w, "worker.token")...)),
		c.Start(t, "join-c2", h2.ControlPlaneCommand(join(h2, "controller.token")...)),
		c.Start(t, "join-c3", h3.ControlPlaneCommand(join(h3, "controller.token")...)),
	}
	for _, process := range joins {
		process.AwaitLog(t, "no controller answers")
	}

	began := time.Now()
	h1.Init(t, loopback.ClusterFile(""), "--secrets-file", filepath.Join(dir, "secrets.yaml"), "--server", servers).OK(t)
	c.File(t, filepath.Base(c.Credentials), expect.File(t, filepath.Join(dir, "admin.yaml")))
	c1 := c.boot(t, h1)
	for _, process := range joins {
		if process.Wait(t) != 0 {
			t.Fatalf("a join failed:\n%s", process.Log())
		}
	}
	w.StartNodelet(t)
	c.settle(t, c1, c.boot(t, h2), c.boot(t, h3))
	c.Converge(t, 4)
	t.Logf("converged %s after init", time.Since(began))
}
