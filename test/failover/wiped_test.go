package failover

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestWipedControllerFoundsNoSecondCluster(t *testing.T) {
	c := newCluster(t, bundle.Etcd)
	all := c.three(t)
	c1, c2 := all[0], all[1]
	c1.put(t, "before", "the wipe")
	c.settle(t, all...)
	c1.powerOff()
	join := func() loopback.Result {
		return c1.RunControlPlane(c1.JoinArgs(c2.Server(), c.Token(t, "controller"))...)
	}

	t.Log("etcd's data")
	check(t, os.RemoveAll(c1.Path(bundle.EtcdDataDir)))
	c1.StartNodelet(t)
	c.awaitProblem(t, "etcd on c1", "is gone")
	expect.Absent(t, c1.Path(bundle.ManifestPath(bundle.Etcd)))
	c1.Nodelet.Stop(t)

	t.Log("raft's data")
	check(t, os.RemoveAll(filepath.Join(c1.DataDir(), "raft")))
	c1.RunControlPlane("run").Fails(t, "holds no cluster")
	join().Fails(t, "raft data is gone")

	t.Log("the data directory")
	check(t, os.RemoveAll(c1.DataDir()))
	c1.RunControlPlane("run").Fails(t, "holds no cluster")
	c1.Init(t, loopback.ClusterFile(""), "--if-absent").Fails(t, "would found a second")

	t.Log("the whole disk")
	check(t, os.RemoveAll(c1.Root))
	check(t, os.Mkdir(c1.Root, 0o755))
	c1.Init(t, loopback.ClusterFile(""), "--if-absent", "--server", c1.Server()+","+c2.Server()).Fails(t, c2.Server(), "would found a second")
	join().Fails(t, "ctl node remove")
	expect.Absent(t, filepath.Join(c1.DataDir(), "raft"))

	c.remove("c1").OK(t)
	join().OK(t)
	all[0] = c.boot(t, c1.Host)
	c.settle(t, all...)
	all[0].expectValue(t, "before", "the wipe")
}
