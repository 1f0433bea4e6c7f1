//go:build long

package failover

import (
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// twoLearners returns a cluster whose third controller was added to etcd before the second voted there, and has yet to start its member.
func twoLearners(t *testing.T) (c *cluster, c1, c2, c3 *controller) {
	t.Helper()
	c = newCluster(t, bundle.Etcd)
	c1 = c.found(t, "")
	c1.put(t, "before", "growth")
	c2, c3 = &controller{Host: c.enrol(t, "c2", c1)}, &controller{Host: c.enrol(t, "c3", c1)}
	c2.StartControlPlane(t)
	c3.StartControlPlane(t)
	c2.StartNodelet(t)
	loopback.AwaitText(t, c2.Path(bundle.ManifestPath(bundle.Etcd)), "--initial-cluster-state=existing")
	c3.StartNodelet(t)
	c.AwaitStatus(t, "all three are fit to join", func(s *pb.Status) bool { return len(voters(s)) == 3 && s.GetNodes().GetConverged() == 3 })

	c2.kubelet = c2.StartKubelet(t, bundle.Etcd)
	c1.ControlPlane.AwaitLog(t, "promoted an etcd learner")
	before, _, _ := strings.Cut(c1.ControlPlane.Log(), "promoted an etcd learner")
	if added := strings.Count(before, "added an etcd learner"); added != 2 {
		t.Fatalf("%d learners were added before the first got its vote", added)
	}
	return c, c1, c2, c3
}

func TestSecondAndThirdMembersJoinSideBySide(t *testing.T) {
	c, c1, c2, c3 := twoLearners(t)
	c3.kubelet = c3.StartKubelet(t, bundle.Etcd)
	c.settle(t, c1, c2, c3)
	for _, h := range []*controller{c1, c2, c3} {
		h.expectValue(t, "before", "growth")
		if starts := h.kubelet.Starts(bundle.Etcd); starts != 1 {
			t.Errorf("etcd on %s started %d times", h.Name, starts)
		}
	}
	// Each member keeps its own list, and would differ if it had refused the second learner.
	awaitEtcdVoters(t, c2, c1, c3)
	awaitEtcdVoters(t, c3, c1, c2)
}

func TestSecondLearnerThatNeverStartsIsRemoved(t *testing.T) {
	c, c1, c2, _ := twoLearners(t)
	c2.put(t, "meanwhile", "writable")
	c.awaitProblem(t, "etcd on c3", "learner did not come up", "was removed")
	awaitEtcdVoters(t, c1, c2)
}
