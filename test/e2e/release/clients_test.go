//go:build lab

package release

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/tools"
	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// oldCtl runs the straggler's ctl, with the credentials that the old release issued.
func (s *scenario) oldCtl(t *testing.T, args ...string) string {
	t.Helper()
	return s.Node(t, straggler).Must(t, "ctl", append([]string{"--config", credentials}, args...)...)
}

func (s *scenario) useOldClients(t *testing.T) {
	cluster.Check(t, cluster.Contains(s.oldCtl(t, "version"), s.old.version, s.new.version))

	// This restarts each kubelet, so the old nodelet has to obey a bundle and pass a gate.
	s.oldCtl(t, "config", "set", "kubelet.config.maxPods=77", "--yes")
	for _, n := range s.Nodes() {
		cluster.Eventually(t, "the kubelet of "+n.Name+" to have the setting", func() error {
			node, err := s.Kube.CoreV1().Nodes().Get(t.Context(), n.Name, metav1.GetOptions{})
			if err == nil && node.Status.Capacity.Pods().Value() != 77 {
				err = fmt.Errorf("it has room for %s pods", node.Status.Capacity.Pods())
			}
			return err
		})
	}
	s.oldCtl(t, "wait", "--nodes", fmt.Sprint(hosts), "--timeout", cluster.Patience.String())
	cluster.Check(t, cluster.Contains(s.oldCtl(t, "status"), "5 enrolled, 5 connected, 5 healthy, 5 Ready"))
	cluster.Check(t, cluster.Contains(s.oldCtl(t, "history"), "scheduler.extraArgs", "kubelet.config.maxPods"))
	cluster.Check(t, cluster.Contains(s.oldCtl(t, "operation", "list"), "succeeded"))
	cluster.Check(t, cluster.Contains(s.oldCtl(t, "logs", straggler, bundle.Kubelet), straggler))
	s.Node(t, straggler).WriteFile(t, "/root/live.yaml", s.oldCtl(t, "config", "get"))
	cluster.Check(t, cluster.Contains(s.oldCtl(t, "plan", "-f", "/root/live.yaml", "--detailed-exitcode"), "No change"))

	program, err := tools.ReleasedSDKUser(t.Context())
	cluster.Check(t, err)
	n := s.Node(t, straggler)
	cluster.Check(t, files.Copy(program, n.Path("/usr/bin/sdkuser")))
	cluster.Check(t, cluster.Contains(n.Must(t, "sdkuser", credentials, "nodePools.default.labels.by=sdk"),
		"the change ended as OPERATION_STATE_SUCCEEDED", "ready: true", "c1 runs "+s.new.version, straggler+" runs "+s.old.version,
		"nodePools.default.labels"))
	cluster.Eventually(t, "the workers to have the label", func() error {
		return cluster.Contains(s.Kubectl(t, "get", "nodes", "-l", "by=sdk", "-o", "name"), "w1", "w2")
	})
	s.settle(t)
}
