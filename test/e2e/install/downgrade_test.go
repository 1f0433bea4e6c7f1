//go:build lab

package install

import (
	"flag"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
)

var firstRelease = flag.String("first-release", "", "the directory with the packages of the first release, whose nodelet adopts no kubelet")

// TestADowngrade takes a cluster of the first release to this package, and back.
func TestADowngrade(t *testing.T) {
	debs, _ := filepath.Glob(filepath.Join(*firstRelease, "*_"+runtime.GOARCH+".deb"))
	if *firstRelease == "" || len(debs) != 1 {
		t.Fatal("-first-release names no package; run make e2e-install")
	}
	const installFirst = "dpkg -i first.deb"
	c := cluster.New(t, cluster.Options{Name: "downgrade", Systemd: true})
	c1, w1 := c.AddHost(t, "c1", 11), c.AddHost(t, "w1", 21)
	for _, n := range c.Nodes() {
		providePackage(t, n)
		n.WriteFile(t, "/root/first.deb", expect.File(t, debs[0]))
		shell(t, n, installFirst)
	}
	c1.WriteFile(t, "/root/cluster.yaml", c.File)
	shell(t, c1, "controlplane-d init -f cluster.yaml; systemctl enable --now eyewall-controlplane eyewall-nodelet")
	c1.MarkController()
	c.Connect(t)
	w1.Must(t, "nodelet", c.JoinArgs(w1, c.WorkerToken(t, ""))...)
	shell(t, w1, "systemctl enable --now eyewall-nodelet")
	c.Wait(t, 2)
	expectServes(t, c)

	// A kubelet that was left behind would answer the health checks of one that cannot start.
	replacingKubelets := func(line, relays string) func(*testing.T, *cluster.Cluster) {
		return keepingPods(func(t *testing.T, c *cluster.Cluster) {
			for _, n := range c.Nodes() {
				before := kubelet(t, n)
				shell(t, n, line)
				c.Wait(t, 2)
				if kubelet(t, n) == before {
					t.Errorf("%s still runs the kubelet %s", n.Name, before)
				}
				if got := shell(t, n, "pgrep -x kubelet-log | wc -l"); got != relays {
					t.Errorf("%s runs %s relays of the kubelet's log, want %s", n.Name, got, relays)
				}
			}
		})
	}
	c.Step(t, "the first upgrade restarts the kubelet", replacingKubelets(installPackage, "1"))
	c.Step(t, "the next does not", keepingKubelets(upgrade))
	c.Step(t, "a downgrade stops it", replacingKubelets(installFirst, "0"))
}
