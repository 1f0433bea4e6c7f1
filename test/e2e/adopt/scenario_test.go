//go:build lab

package adopt

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"k8s.io/client-go/kubernetes"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/e2e/kubeadm"
)

// operationLimit bounds an operation that restarts every host's programs several times.
const operationLimit = 5 * cluster.Patience

// A scenario is a kubeadm cluster with a workload, and a record of how it was before Eyewall came.
type scenario struct {
	*kubeadm.Site
	// first is the controller on which the operator types.
	first *cluster.Node
	// client is a stock one that knows only the API's address.
	client atomic.Pointer[kubernetes.Clientset]

	// written is the last number whose write was acknowledged.
	written  int
	recorded record
}

func newScenario(t *testing.T, options cluster.Options, controllers, workers int) *scenario {
	s := &scenario{Site: kubeadm.Start(t, options, controllers, workers)}
	s.first = s.Node(t, "c1")
	s.loadWith(t, s.first.ReadFile(t, kubeadm.AdminKubeconfig))
	s.startWorkload(t)
	s.record(t)
	return s
}

func controlPlanePrograms() []string {
	return []string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler}
}

// prepare types the manual's commands up to ctl adopt, each twice, and checks that they change nothing.
func (s *scenario) prepare(t *testing.T) {
	s.underLoad(t, "the commands before ctl adopt", loadLimits{}, func() {
		twice := func(n *cluster.Node, line string) {
			t.Helper()
			for i := range 2 {
				if output := n.Must(t, "sh", "-ec", "exec 2>&1; cd /root; "+line); i == 0 && n == s.first {
					t.Logf("$ %s\n%s", line, output)
				}
			}
		}
		for _, n := range s.Nodes() {
			n.InstallWithUnits(t)
		}
		twice(s.first, "controlplane-d adopt --plan > cluster.yaml")
		t.Logf("cluster.yaml:\n%s", s.first.ReadFile(t, "/root/cluster.yaml"))
		twice(s.first, "controlplane-d adopt -f cluster.yaml")
		twice(s.first, "systemctl enable --now "+cluster.ControlPlaneUnit+" "+cluster.NodeletUnit)
		cluster.Eventually(t, "a leader", func() error {
			_, err := s.first.Try(t.Context(), "ctl", "node", "list")
			return err
		})
		for _, n := range s.Nodes()[1:] {
			program, role, units := "nodelet", "worker", cluster.NodeletUnit
			if slices.Contains(s.Controllers(), n) {
				program, role, units = "controlplane-d", "controller", cluster.ControlPlaneUnit+" "+cluster.NodeletUnit
			}
			token := strings.TrimSpace(s.first.Must(t, "ctl", "join-token", "create", "--role", role))
			twice(n, fmt.Sprintf("%s join --adopt --server %s:7443 --token %s", program, s.first.IPv4, token))
			twice(n, "systemctl enable --now "+units)
		}
		twice(s.first, "ctl adopt --plan")
	})
	s.expectKubeadmsHosts(t)
	s.expectNoTrace(t)
	for _, n := range s.Nodes() {
		if was, is := s.recorded.kubelets[n.Name], recordKubelet(t, n); is != was {
			t.Errorf("the kubelet on %s was process %s, and is %s", n.Name, was, is)
		}
	}
}

// change runs a command of ctl that starts an operation, and waits for that to succeed.
func (s *scenario) change(t *testing.T, args ...string) {
	t.Helper()
	cmd := s.first.Command(t.Context(), "ctl", slices.Concat(args, []string{"--yes", "--timeout", operationLimit.String()})...)
	output, err := cmd.CombinedOutput()
	t.Logf("$ ctl %s\n%s", strings.Join(args, " "), output)
	cluster.Check(t, err)
}

// begin starts an operation, and returns its ID.
func (s *scenario) begin(t *testing.T, args ...string) uint32 {
	t.Helper()
	op := &pb.Operation{}
	cluster.Check(t, protojson.Unmarshal([]byte(s.Change(t, append(args, "--no-wait", "-o", "json")...)), op))
	return op.GetId()
}

// await returns an operation once it has ended, which must be in that state.
func (s *scenario) await(t *testing.T, id uint32, want pb.OperationState) (op *pb.Operation) {
	t.Helper()
	cluster.Within(t, operationLimit, fmt.Sprint("operation ", id), func() error {
		output, err := s.TryCtl(t.Context(), "operation", "list", "-o", "json")
		if err != nil {
			return err
		}
		list := &pb.ListOperationsResponse{}
		cluster.Check(t, protojson.Unmarshal([]byte(`{"operations":`+output+"}"), list))
		for _, op = range list.GetOperations() {
			if op.GetId() == id && op.GetEndTime() != nil {
				return nil
			}
		}
		return fmt.Errorf("it has not ended: %s", output)
	})
	if op.GetState() != want {
		t.Fatalf("the operation did not end as %s: %v", want, op)
	}
	return op
}

type scenarioStep struct {
	name string
	run  func(*testing.T)
}

// steps goes on after one that failed, unless that left an operation for the next to queue behind.
func (s *scenario) steps(t *testing.T, steps ...scenarioStep) {
	for _, step := range steps {
		if s.Step(t, step.name, func(t *testing.T, _ *cluster.Cluster) { step.run(t) }) {
			continue
		}
		if status, err := s.TryStatus(t.Context()); err != nil || len(status.GetOperations()) > 0 {
			return
		}
	}
}
