//go:build lab

package adopt

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/lab"
)

// TestAdoptComponents moves CoreDNS and kube-proxy every way, and no look-up or call of a Service may fail.
func TestAdoptComponents(t *testing.T) {
	if testing.Short() {
		t.Skip("make e2e-adopt runs it")
	}
	s := newScenario(t, cluster.Options{Name: "adopt-components"}, 1, 2)
	defer hold(t, s.Cluster)
	s.prepare(t)
	s.change(t, "adopt")
	s.steps(t,
		scenarioStep{"a CoreDNS that fails its gate", s.failCoreDNS},
		scenarioStep{"a kube-proxy that is aborted", s.abortKubeProxy},
		scenarioStep{"the takeover", s.takeOverComponents},
		scenarioStep{"giving them back", s.giveComponentsBack},
	)
}

func componentNames() []string { return []string{"coredns", "kube-proxy"} }

// expectComponents checks that every pod of a component is ready, and whose it is.
func (s *scenario) expectComponents(t *testing.T, eyewalls bool, components ...string) {
	t.Helper()
	cluster.Eventually(t, "the pods of "+strings.Join(components, " and "), func() error {
		pods := s.Kubectl(t, "-n", "kube-system", "get", "pods", "-o",
			`jsonpath={range .items[*]}{.metadata.name} ready={.status.containerStatuses[0].ready} {.spec.volumes}{"\n"}{end}`)
		for _, component := range components {
			found := 0
			for pod := range strings.Lines(pods) {
				if !strings.HasPrefix(pod, component+"-") {
					continue
				}
				ours := strings.Contains(pod, "eyewall-"+component) || strings.Contains(pod, "eyewall.io/corefile")
				if found++; ours != eyewalls || !strings.Contains(pod, " ready=true ") {
					return fmt.Errorf("there is %s", pod)
				}
			}
			if found < 2 || component == "kube-proxy" && found != len(s.Nodes()) {
				return fmt.Errorf("%s has %d pods", component, found)
			}
		}
		return nil
	})
}

// beginSetting starts a change of the config, and returns the ID of its operation.
func (s *scenario) beginSetting(t *testing.T, assignments ...string) uint32 {
	t.Helper()
	response := &pb.ApplyChangeResponse{}
	output := s.Change(t, append([]string{"config", "set", "--no-wait", "-o", "json"}, assignments...)...)
	cluster.Check(t, protojson.Unmarshal([]byte(output), response))
	return response.GetOperation().GetId()
}

func (s *scenario) failCoreDNS(t *testing.T) {
	s.underLoad(t, "a CoreDNS that fails", loadLimits{restarts: []string{"coredns"}}, func() {
		id := s.beginSetting(t, "components.coredns.enable=true", "components.coredns.extraConfig=no_such_plugin", "rollout.timeout=40s")
		op := s.await(t, id, pb.OperationState_OPERATION_STATE_REVERTED)
		cluster.Check(t, cluster.Contains(op.GetFailure().String(), "no_such_plugin"))
		s.expectComponents(t, false, "coredns")
	})
}

func (s *scenario) abortKubeProxy(t *testing.T) {
	s.underLoad(t, "a kube-proxy that is aborted", loadLimits{restarts: []string{"kube-proxy"}}, func() {
		id := s.beginSetting(t, "components.kubeProxy.enable=true", "images.overrides.kube-proxy="+lab.ProbeImage)
		cluster.Eventually(t, "a kube-proxy that cannot start", func() error {
			return cluster.Contains(s.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-proxy", "-o",
				"jsonpath={.items[*].status.containerStatuses[0].lastState}"), "exitCode")
		})
		s.change(t, "operation", "abort")
		s.await(t, id, pb.OperationState_OPERATION_STATE_REVERTED)
		s.expectComponents(t, false, "kube-proxy")
	})
}

// takeOverComponents enables CoreDNS and kube-proxy in an adopted cluster, whichever tool made it.
func (s *scenario) takeOverComponents(t *testing.T) {
	for _, component := range componentNames() {
		s.underLoad(t, "taking over "+component, loadLimits{restarts: []string{component}}, func() {
			s.change(t, "component", "enable", component)
			s.expectComponents(t, true, component)
		})
	}
	s.expectNewService(t, "taken-over")
}

func (s *scenario) giveComponentsBack(t *testing.T) {
	s.underLoad(t, "giving both back", loadLimits{restarts: componentNames()}, func() {
		s.change(t, "config", "set", "components.coredns.enable=false", "components.kubeProxy.enable=false")
		s.expectComponents(t, false, componentNames()...)
	})
	s.expectNewService(t, "given-back")
}

// expectNewService shows that the programs work, since rules and records from before would serve the older Services.
func (s *scenario) expectNewService(t *testing.T, name string) {
	nodes := s.Nodes()
	s.ExpectService(t, name, nodes[len(nodes)-1].Name, nodes[0].Name)
	s.Kubectl(t, "delete", "pod/"+name, "pod/"+name+"-client", "service/"+name)
}
