//go:build lab

package adopt

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// hostFence keeps kubeadm's kubelet from starting.
const hostFence = "/etc/systemd/system/kubelet.service.d/zz-eyewall.conf"

// TestHostsFindTheirWayWithoutTheLeader has hosts go back, and catch up, with no operation to lead them.
func TestHostsFindTheirWayWithoutTheLeader(t *testing.T) {
	if testing.Short() {
		t.Skip("make e2e-adopt runs it")
	}
	s := newScenario(t, cluster.Options{Name: "adopt-hosts"}, 1, 1)
	defer hold(t, s.Cluster)
	s.prepare(t)
	s.steps(t,
		scenarioStep{"a host that is cut off goes back", s.hostIsCutOff},
		scenarioStep{"a reset gives the hosts back", s.hostsAreReset},
		scenarioStep{"a worker that was away catches up", s.hostCatchesUp},
	)
}

func hostAwaits(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(cluster.Pace) {
		if time.Since(began) > operationLimit {
			t.Fatalf("waited %s for %s", operationLimit, what)
		}
	}
}

func hostHas(n *cluster.Node, path string) bool {
	_, err := os.Stat(n.Path(path))
	return err == nil
}

func hostRunsOldKubelet(t *testing.T, n *cluster.Node) {
	t.Helper()
	cluster.Eventually(t, "kubeadm's kubelet on "+n.Name, func() error {
		_, err := n.Try(t.Context(), "systemctl", "is-active", "kubelet")
		return err
	})
}

func (s *scenario) hostIsCutOff(t *testing.T) {
	w1 := s.Node(t, "w1")
	s.underLoad(t, "an adoption that cuts a host off", loadLimits{}, func() {
		id := s.begin(t, "adopt")
		hostAwaits(t, "w1's kubelet to move", func() bool { return hostHas(w1, hostFence) })
		w1.Must(t, "nft", "add table inet cut; add chain inet cut out { type filter hook output priority 0; }; "+
			"add rule inet cut out tcp dport 7443 reject with tcp reset")
		began := time.Now()
		hostAwaits(t, "w1 to go back", func() bool { return !hostHas(w1, hostFence) })
		hostRunsOldKubelet(t, w1)
		t.Logf("w1 went back by itself after %.0f s", time.Since(began).Seconds())
		w1.Must(t, "nft", "delete table inet cut")
		s.await(t, id, pb.OperationState_OPERATION_STATE_REVERTED)
	})
	s.expectKubeadmsHosts(t)
	s.expectNoTrace(t)
}

// hostsAreReset loses controlplane-d for good, while the controller runs Eyewall's control plane.
func (s *scenario) hostsAreReset(t *testing.T) {
	s.underLoad(t, "half an adoption and a reset", loadLimits{restarts: controlPlanePrograms(), apiAway: true}, func() {
		s.begin(t, "adopt")
		s.awaitMoving(t, func(moving []*cluster.Node) bool { return len(moving) == 1 })
		s.first.Must(t, "systemctl", "disable", "--now", cluster.ControlPlaneUnit)
		cluster.Eventually(t, "Eyewall's apiserver", func() error {
			if !hostHas(s.first, bundle.PKIDir+"/"+bundle.APIServer) {
				return errors.New("its files are not written")
			}
			_, err := s.TryKubectl(t.Context(), "get", "--raw", "/readyz")
			return err
		})
		output, err := s.Node(t, "w1").Command(t.Context(), "nodelet", "leave").CombinedOutput()
		if cluster.Check(t, cluster.Contains(string(output), "ctl operation abort")); err == nil {
			t.Error("a host left with nodelet's kubelet")
		}
		for _, n := range slices.Backward(s.Nodes()) {
			n.Must(t, "systemctl", "disable", "--now", cluster.NodeletUnit)
			t.Logf("%s$ nodelet reset\n%s", n.Name, n.Must(t, "sh", "-c", "nodelet reset 2>&1"))
			hostRunsOldKubelet(t, n)
		}
		cluster.Eventually(t, "kubeadm's apiserver", func() error {
			_, err := s.TryKubectl(t.Context(), "get", "--raw", "/readyz")
			return err
		})
	})
	s.expectKubeadmsHosts(t)
	s.expectNoTrace(t)
	s.expectSameCluster(t)
	s.first.Must(t, "rm", "-r", layout.ControlPlaneDir)
}

func (s *scenario) hostCatchesUp(t *testing.T) {
	for _, n := range s.Nodes() {
		s.recorded.kubelets[n.Name] = recordKubelet(t, n)
	}
	cluster.Eventually(t, "kubeadm's cluster to be healthy", func() error {
		_, err := s.first.Try(t.Context(), "controlplane-d", "adopt", "--plan")
		return err
	})
	s.prepare(t)
	w1 := s.Node(t, "w1")
	s.underLoad(t, "an adoption that a worker misses", loadLimits{restarts: controlPlanePrograms(), apiAway: true}, func() {
		id := s.begin(t, "adopt")
		s.awaitMoving(t, func(moving []*cluster.Node) bool { return len(moving) == 1 })
		w1.Must(t, "systemctl", "stop", cluster.NodeletUnit)
		s.await(t, id, pb.OperationState_OPERATION_STATE_SUCCEEDED)
		w1.Must(t, "systemctl", "start", cluster.NodeletUnit)
		hostAwaits(t, "w1 to catch up", func() bool { return !hostHas(w1, bundle.KubernetesDir+"/kubelet.conf") })
	})
	s.expectAdopted(t)
}
