//go:build lab

package gates

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

var binDir = flag.String("bin", "", "take the three programs from this folder, to see what another release does")

const (
	// timeout is how long each of the bad changes holds its first host.
	timeout = "rollout.timeout=30s"
	// longTimeout leaves an old apiserver its 30 seconds of grace, and a controller manager time to lead.
	longTimeout = "rollout.timeout=90s"
)

func TestAChangeMustProveThatTheClusterWorks(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Name: "gates", BinDir: *binDir}, 1, 3)
	c.Step(t, "a mistyped flag on the only controller fails no request", unnoticed(commonMistakes()))
	c.Step(t, "a static pod that cuts workers off", cutOff)
	if testing.Short() {
		return
	}
	c.Step(t, "nor do rarer mistakes", unnoticed(rarerMistakes()))
	c.Step(t, "a nodelet that is killed in a rehearsal leaves nothing", killedInARehearsal)
	c.Step(t, "a good command line gets through its rehearsal", rehearsedAndTaken)
	c.Step(t, "an apiserver address with nothing at it",
		stopsAt("c1", "cannot renew its Lease", "apiServer.hosts=[10.99.0.200]", "apiServer.localProxy=null", timeout))
	c.Step(t, "a DNS address with nothing at it", stopsAt("c1", "no longer resolves", "kubelet.config.clusterDNS=[10.3.0.99]", timeout))
	c.Step(t, "an apiserver that no longer authorises kubelets",
		stopsAt("c1", "Lease", "apiServer.extraArgs=--authorization-mode=RBAC", longTimeout))
	c.Step(t, "an apiserver that cannot find kubelets",
		stopsAt("c1", "cannot reach the kubelet", "apiServer.extraArgs=--kubelet-preferred-address-types=ExternalIP", longTimeout))
	c.Step(t, "an apiserver without Deployments",
		stopsAt("c1", "no longer accepts a Deployment", "apiServer.extraArgs=--runtime-config=apps/v1=false", longTimeout))
	c.Step(t, "a controller manager that makes no pods",
		stopsAt("c1", "has made no pod", "controllerManager.extraArgs=--controllers=*,-replicaset-controller", longTimeout))
	c.Step(t, "a scheduler that answers to another name", stopsAt("c1", "has not tried to place",
		"scheduler.extraFiles.config.content="+otherScheduler, "scheduler.extraArgs=--config=/etc/kubernetes/extra/config", longTimeout))
	c.Step(t, "an addon that takes DNS away", addonBreaksDNS)
	c.Step(t, "workers with no room for their pods", tooFewPods)
	c.Step(t, "a threshold that puts every Node under pressure",
		stopsAt("w1", "MemoryPressure",
			`nodePools.default.kubelet.config={evictionSoft: {memory.available: 1Ei}, evictionSoftGracePeriod: {memory.available: 1h}}`,
			"rollout.timeout=45s"))
	c.Step(t, "a wave waits for its pods", waveWaitsForPods)
	c.Step(t, "a worker that reaches no apiserver holds up no rotation", isolatedWorker)
}

const otherScheduler = `{"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
  "profiles": [{"schedulerName": "other"}]}`

// touches tells whether anything that a host runs has been touched.
func touches(t *testing.T, n *cluster.Node) string {
	paths, err := filepath.Glob(n.Path(bundle.ManifestDir + "/*"))
	cluster.Check(t, err)
	seen := fmt.Sprintln("kubelet starts:", strings.Count(n.ReadFile(t, "/var/log/nodelet.log"), "started the kubelet"))
	for _, path := range append(paths, n.Path(bundle.ManifestDir), n.Path(bundle.KubeletConfig)) {
		info, err := os.Stat(path)
		cluster.Check(t, err)
		seen += fmt.Sprintln(filepath.Base(path), info.ModTime())
	}
	return seen
}

// stopsAt makes a change that must fail on its first host, reach no other, and leave a cluster that works.
func stopsAt(first, cause string, assignments ...string) func(*testing.T, *cluster.Cluster) {
	return func(t *testing.T, c *cluster.Cluster) {
		before := map[*cluster.Node]string{}
		for _, n := range c.Nodes() {
			if n.Name != first {
				before[n] = touches(t, n)
			}
		}
		reverted(t, c, []string{"on " + first, cause}, assignments...)
		for n, was := range before {
			if now := touches(t, n); now != was {
				t.Errorf("the change reached %s:\n%s\nand before:\n%s", n.Name, now, was)
			}
		}
	}
}

func reverted(t *testing.T, c *cluster.Cluster, causes []string, assignments ...string) {
	t.Helper()
	config, begin := c.Ctl(t, "config", "get"), time.Now()
	_, err := c.TryCtl(t.Context(), append([]string{"config", "set", "--yes"}, assignments...)...)
	if err == nil {
		t.Fatal("the change succeeded")
	}
	_, said, _ := strings.Cut(err.Error(), "\nerror: ")
	t.Log(said)
	if err := cluster.Contains(said, append(causes, "rolled back")...); err != nil {
		t.Error(err)
	}
	c.Wait(t, len(c.Nodes()))
	t.Logf("ready again %.0f s after the command", time.Since(begin).Seconds())
	if c.Ctl(t, "config", "get") != config {
		t.Error("the config kept the change")
	}
}
