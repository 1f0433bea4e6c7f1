package integration

import (
	"os"
	"slices"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestOnlyTheFirstInitCreatesACluster(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	h := c.Host(t, "c1")
	h.RunControlPlane("run").Fails(t, "holds no cluster", "init")
	h.RunNodelet("run").Fails(t, "not enrolled")
	h.Init(t, loopback.ClusterFile("components: {core_dns: {}}")).Fails(t, "cluster.yaml:3", "core_dns")
	expectEmpty(t, h.Root)

	h.Init(t, loopback.ClusterFile(""), "--if-absent").OK(t).Prints(t, "Created")
	sameFiles := unchanged(t, h.Root)
	other := loopback.ClusterFile("network: {provider: none}")
	h.Init(t, other).Fails(t, "already holds a cluster")
	h.Init(t, other, "--if-absent").OK(t).Says(t, "nothing was changed")
	sameFiles()

	for _, path := range []string{h.DataDir(), h.DataDir() + "/admin.yaml"} {
		info, err := os.Stat(path)
		check(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %s, want it private", path, info.Mode())
		}
	}
}

func TestSecondDaemonOnOneDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	h := c.Found(t, "c1", loopback.ClusterFile(""))
	h.RunControlPlane("run").Fails(t, "another controlplane-d", h.DataDir())
	h.RunNodelet("run").Fails(t, "is running on this host")
	h.RunNodelet("reset").Fails(t, "is running on this host")
	c.Converge(t, 1)
	awaitNodelet(t, h, "still answers", applied)
}

func TestAcknowledgedWritesSurviveAKill(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile(""))
	c.Worker(t, "w1")
	c.Converge(t, 2)
	set(c, "rollout.timeout=7m").OK(t)
	kept, revoked := c.Token(t, "worker"), c.Token(t, "worker")
	nodes, sameConfig := listNodes(t, c), storesNothing(t, c)
	c.Ctl("join-token", "revoke", revoked).OK(t)

	c1.ControlPlane.Kill()
	c1.StartControlPlane(t)
	c.Converge(t, 2)
	sameConfig()
	if now := listNodes(t, c); !slices.Equal(now, nodes) {
		t.Errorf("the nodes went from %v to %v", nodes, now)
	}
	c.Host(t, "w2").Join(c1.Server(), revoked).Fails(t, "revoked")
	c.Host(t, "w2").Join(c1.Server(), kept).OK(t)
}

func TestRestartingADaemonChangesNoFile(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile("network: {provider: routed}"))
	w1 := c.Worker(t, "w1")
	c.Converge(t, 2)
	checks := []func(){unchanged(t, c1.Path("/etc")), unchanged(t, w1.Path("/etc"))}

	for _, end := range []func(*loopback.Process){func(p *loopback.Process) { p.Stop(t) }, (*loopback.Process).Kill} {
		end(c1.ControlPlane)
		c1.StartControlPlane(t)
		c.Converge(t, 2)
		for _, h := range []*loopback.Host{c1, w1} {
			end(h.Nodelet)
			h.StartNodelet(t)
			awaitNodelet(t, h, "is back", func(s *pb.LocalStatus) bool { return applied(s) && s.GetConnected() })
		}
		c.Converge(t, 2)
		for _, sameFiles := range checks {
			sameFiles()
		}
	}
}

func TestNodeRefusesAnOlderBundle(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile(""))
	w1 := c.Worker(t, "w1")
	c.Converge(t, 2)
	c1.ControlPlane.Stop(t)
	old := c.Dir + "/old-data"
	check(t, os.CopyFS(old, os.DirFS(c1.DataDir())))
	c1.StartControlPlane(t)
	c.Converge(t, 2)
	set(c, "kubelet.config.maxPods=57").OK(t)
	sameFiles := unchanged(t, w1.Root)

	c1.ControlPlane.Stop(t)
	check(t, os.RemoveAll(c1.DataDir()))
	check(t, os.Rename(old, c1.DataDir()))
	c1.StartControlPlane(t)
	w1.Nodelet.AwaitLog(t, "which is older than")
	sameFiles()
	expectIn(t, expect.File(t, w1.Path("/etc/kubernetes/kubelet.yaml")), "maxPods: 57")
	if status := c.Status(t); status.GetRevision() != 1 || status.GetConverged() {
		t.Errorf("want revision 1, not converged; the status is %v", status)
	}
}

func TestNodeletStatusAndResetNeedNoServer(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile(""))
	c.Host(t, "idle").RunNodelet("status").Fails(t, "not enrolled")
	w1 := c.Worker(t, "w1")
	c.Converge(t, 2)
	w1.RunNodelet("status").OK(t).Prints(t, "loopback", "w1", "connected to the leader")
	w1.RunNodelet("status", "--check").OK(t)

	c1.ControlPlane.Stop(t)
	awaitNodelet(t, w1, "misses its server", func(s *pb.LocalStatus) bool { return !s.GetConnected() })
	w1.RunNodelet("status").OK(t).Prints(t, "not connected")
	w1.RunNodelet("status", "--check").Fails(t, "w1 has a problem", "not connected")
	w1.Nodelet.Stop(t)
	w1.RunNodelet("status").OK(t).Prints(t, "not running", "Kubernetes v1.")
	w1.RunNodelet("status", "--check", "-o", "json").Fails(t, "w1 has a problem", "not running")

	check(t, os.WriteFile(w1.Path(manifestDir+"theirs.yaml"), []byte("kind: Pod\n"), 0o600))
	w1.RunNodelet("reset").OK(t)
	w1.RunNodelet("reset").OK(t)
	if left := takeSnapshot(t, w1.Root); len(left) != 1 || left[manifestDir+"theirs.yaml"] == "" {
		t.Errorf("reset left %v, want only the file that nodelet did not write", left)
	}
	w1.RunNodelet("status").Fails(t, "not enrolled")

	c1.Nodelet.Stop(t)
	sameData := unchanged(t, c1.DataDir())
	c1.RunNodelet("reset").OK(t)
	expect.Absent(t, c1.Path("/etc/kubernetes/pki"))
	expect.Absent(t, c1.Path(manifestDir+"etcd.yaml"))
	sameData()
}
