//go:build lab

package changes

import (
	"fmt"
	"net"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// outages watches each apiserver's port.
type outages struct {
	t     *testing.T
	c     *cluster.Cluster
	since map[string]time.Time
	gaps  []time.Duration
}

func (o *outages) look() {
	for _, n := range o.c.Controllers() {
		conn, err := o.c.Lab.DialContext(o.t.Context(), "tcp", net.JoinHostPort(n.IPv4.String(), fmt.Sprint(bundle.APIServerPort)))
		since, down := o.since[n.Name]
		if err == nil {
			_ = conn.Close()
		}
		if err == nil && down {
			o.gaps = append(o.gaps, time.Since(since).Round(cluster.Pace))
			delete(o.since, n.Name)
		} else if err != nil && !down {
			if o.since[n.Name] = time.Now(); len(o.since) > 1 {
				o.t.Errorf("two apiservers are down at once: %v", o.since)
			}
		}
	}
}

// underLoad makes a change that restarts every apiserver, while a worker reads and writes.
func underLoad(change func(*testing.T, *cluster.Cluster)) func(*testing.T, *cluster.Cluster) {
	return func(t *testing.T, c *cluster.Cluster) {
		maps := c.ThroughProxy(t, c.Node(t, "w1")).CoreV1().ConfigMaps(metav1.NamespaceDefault)
		object, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "load-"}}, metav1.CreateOptions{})
		cluster.Check(t, err)

		var reads, writes, retries int
		var longest time.Duration
		begin, ports := time.Now(), &outages{t: t, c: c, since: map[string]time.Time{}}
		lastWrite := begin
		stop := cluster.Meanwhile(t, ports.look, func() {
			if _, err := maps.Get(t.Context(), object.Name, metav1.GetOptions{}); err != nil {
				t.Errorf("a read failed after %s: %v", time.Since(begin), err)
			}
			reads++
		}, func() {
			patch := fmt.Appendf(nil, `{"data":{"n":"%d"}}`, writes)
			_, err := maps.Patch(t.Context(), object.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			if longest = max(longest, time.Since(lastWrite)); err != nil {
				retries++
				return
			}
			writes, lastWrite = writes+1, time.Now()
		})
		func() {
			defer stop()
			change(t, c)
		}()

		t.Logf("in %.1f s: %d reads, %d writes, %d retried, longest stall %.1f s; each apiserver's port was closed for %v",
			time.Since(begin).Seconds(), reads, writes, retries, longest.Seconds(), ports.gaps)
		if longest > cluster.MaxStall {
			t.Errorf("a write stalled for more than %s", cluster.MaxStall)
		}
		if len(ports.gaps) != len(c.Controllers()) {
			t.Errorf("%d apiservers restarted", len(ports.gaps))
		}
	}
}

func set(assignments ...string) func(*testing.T, *cluster.Cluster) {
	return func(t *testing.T, c *cluster.Cluster) {
		c.Change(t, append([]string{"config", "set"}, assignments...)...)
	}
}

func killLeaderMidway(t *testing.T, c *cluster.Cluster) {
	const flag = "--request-timeout=61s"
	c.Change(t, "config", "set", "apiServer.extraArgs="+flag, "--no-wait")
	cluster.Eventually(t, "the rollout to reach c2", func() error {
		operations, _ := c.TryCtl(t.Context(), "operation", "list")
		return cluster.Contains(operations, "on c2")
	})
	leader := c.Leader(t)
	leader.Kill(t, cluster.ControlPlane)
	c.Ctl(t, "operation", "watch")
	leader.Start(t, cluster.ControlPlane)
	for _, n := range c.Controllers() {
		cluster.Check(t, cluster.Contains(n.ReadFile(t, bundle.ManifestPath(bundle.APIServer)), flag))
	}
	c.Wait(t, len(c.Nodes()))
}
