//go:build lab

package gates

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/lab"
)

func cutOff(t *testing.T, c *cluster.Cluster) {
	pod := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "cut", "namespace": "kube-system"},
  "spec": {"hostNetwork": true, "containers": [{"name": "cut", "image": %q, "args": ["blackhole", "%s"],
    "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}}]}}`, lab.ProbeImage, c.Node(t, "c1").IPv4)
	stopsAt("w1", "nodelet", "staticPods.cut.pools=[default]", "staticPods.cut.manifest="+pod, timeout)(t, c)
	// Nothing else could have told it: the leader's revert had no way there.
	cluster.Check(t, cluster.Contains(c.Node(t, "w1").ReadFile(t, "/var/log/nodelet.log"), "going back to the previous bundle"))
}

// addonBreaksDNS changes an addon that is a ConfigMap, and so is available at once, into one that also takes CoreDNS's Service.
func addonBreaksDNS(t *testing.T, c *cluster.Cluster) {
	const settings = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "dns", "namespace": "default"}, "data": {"a": "%d"}}`
	address := strings.TrimSpace(c.Kubectl(t, "-n", "kube-system", "get", "service", "coredns", "-o", "jsonpath={.spec.clusterIP}"))
	daemon := fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "cut", "namespace": "kube-system"},
  "spec": {"selector": {"matchLabels": {"app": "cut"}}, "template": {"metadata": {"labels": {"app": "cut"}},
    "spec": {"hostNetwork": true, "tolerations": [{"operator": "Exists"}], "containers": [{"name": "cut", "image": %q,
      "args": ["blackhole", %q], "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}}]}}}}`, lab.ProbeImage, address)
	c.Change(t, "config", "set", "addons.dns.manifest="+fmt.Sprintf(settings, 1))
	reverted(t, c, []string{"dns: since it changed", "no longer resolves"},
		"addons.dns.manifest="+fmt.Sprintf(settings, 2)+"\n---\n"+daemon, timeout)
}

func isolatedWorker(t *testing.T, c *cluster.Cluster) {
	w1 := c.Node(t, "w1")
	w1.Must(t, "nft", "add table inet isolate; add chain inet isolate out { type filter hook output priority 0; }; "+
		"add rule inet isolate out tcp dport 6443 drop")
	c.Change(t, "config", "set", "rollout.timeout=2m", "rollout.maxUnavailable=2")
	c.Change(t, "rotate", "ca", "kubernetes", "--no-wait")
	cluster.Within(t, 10*time.Minute, "the rotation to need w1, before it drops the old CA", func() error {
		status, err := c.TryStatus(t.Context())
		if err != nil {
			return err
		}
		op := status.GetOperations()[0]
		if op.GetState() == pb.OperationState_OPERATION_STATE_PAUSED || op.GetState() == pb.OperationState_OPERATION_STATE_REVERTING {
			t.Fatalf("it is held up: %v", op)
		}
		return cluster.Contains(op.GetState().String()+op.GetPhase()+op.GetWaitingFor(), "WAITING", "overlap", "w1", "--force")
	})
	c.Change(t, "rotate", "ca", "kubernetes", "--force")

	w1.Must(t, "nft", "delete table inet isolate")
	c.UseKubeconfig(t, c.Ctl(t, "kubeconfig", "admin"))
	c.Wait(t, len(c.Nodes()))
}
