//go:build lab

package adopt

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

// TestAdoptThroughFaults turns back twice, and then gets through.
func TestAdoptThroughFaults(t *testing.T) {
	if testing.Short() {
		t.Skip("make e2e-adopt runs it")
	}
	s := newScenario(t, cluster.Options{Name: "adopt-faults"}, 3, 2)
	defer hold(t, s.Cluster)
	s.prepare(t)
	s.steps(t,
		scenarioStep{"an abort halfway", s.abortHalfway},
		scenarioStep{"a gate fails", s.failGate},
		scenarioStep{"a power cut and a killed leader", s.cutPower},
	)
}

// awaitMoving returns once enough is true of the controllers that have given up kubeadm's etcd. It looks often, to catch one in mid-move.
func (s *scenario) awaitMoving(t *testing.T, enough func(moving []*cluster.Node) bool) {
	t.Helper()
	for deadline := time.Now().Add(operationLimit); time.Now().Before(deadline); time.Sleep(cluster.Pace) {
		if enough(slices.DeleteFunc(s.Controllers(), func(n *cluster.Node) bool { return !s.isMoving(n) })) {
			return
		}
	}
	t.Fatalf("waited %s for control planes to move", operationLimit)
}

// abortHalfway has one controller that has moved, one that is moving and one that has not.
func (s *scenario) abortHalfway(t *testing.T) {
	s.underLoad(t, "half an adoption and its abort", loadLimits{restarts: controlPlanePrograms()}, func() {
		id := s.begin(t, "adopt")
		s.awaitMoving(t, func(moving []*cluster.Node) bool { return len(moving) == 2 })
		s.change(t, "operation", "abort")
		s.await(t, id, pb.OperationState_OPERATION_STATE_REVERTED)
	})
	s.expectKubeadmsAgain(t)
}

func (s *scenario) failGate(t *testing.T) {
	const flag = "no-such-flag"
	s.change(t, "config", "set", "scheduler.extraArgs=--"+flag)
	defer s.change(t, "apply", "-f", "/root/cluster.yaml", "--force-conflicts")
	s.underLoad(t, "an adoption that fails its gate", loadLimits{restarts: controlPlanePrograms()}, func() {
		op := s.await(t, s.begin(t, "adopt"), pb.OperationState_OPERATION_STATE_REVERTED)
		cluster.Check(t, cluster.Contains(op.GetFailure().String(), bundle.Scheduler, flag))
	})
	s.expectKubeadmsAgain(t)
}

func (s *scenario) expectKubeadmsAgain(t *testing.T) {
	s.expectKubeadmsHosts(t)
	s.expectNoTrace(t)
	s.expectSameCluster(t)
	// Without a version it would ask the release site.
	version := tools.KubernetesVersion()
	plan := s.first.Must(t, "kubeadm", "upgrade", "plan", version)
	cluster.Check(t, cluster.Contains(plan, "Running cluster health checks", "Cluster version: "+strings.TrimPrefix(version, "v")))
	cluster.Eventually(t, "the pod of kubeadm's health check to go", func() error {
		if len(s.recordPods(t)) > len(s.recorded.pods) {
			return errors.New("it is still there")
		}
		return nil
	})
}

// cutPower takes a controller between its old etcd and its new one. Requests that its apiserver would have got are lost with it.
func (s *scenario) cutPower(t *testing.T) {
	victims := s.Controllers()
	for _, c := range s.Containers(t) {
		// Losing a DNS server fails look-ups, whoever runs the cluster.
		victims = slices.DeleteFunc(victims, func(n *cluster.Node) bool { return c.Name == "coredns" && c.Host == n.Name })
	}
	victim := victims[0]
	s.underLoad(t, "an adoption through faults", loadLimits{restarts: controlPlanePrograms(), lostHost: victim.Name, apiAway: true}, func() {
		id := s.begin(t, "adopt")
		s.awaitMoving(t, func(moving []*cluster.Node) bool { return slices.Contains(moving, victim) })
		victim.PowerCycle(t)
		t.Logf("cut the power of %s at %s", victim.Name, time.Now().Format(time.TimeOnly))
		s.awaitMoving(t, func(moving []*cluster.Node) bool { return len(moving) == 3 })
		leader := s.Leader(t)
		leader.Must(t, "systemctl", "kill", "--signal", "KILL", cluster.ControlPlaneUnit)
		t.Logf("killed the leader on %s at %s", leader.Name, time.Now().Format(time.TimeOnly))
		s.await(t, id, pb.OperationState_OPERATION_STATE_SUCCEEDED)
	})
	s.expectAdopted(t)
}
