//go:build lab

package release

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/lab"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const (
	hosts = 5
	// straggler is the worker that keeps the old release through the upgrade.
	straggler = "w2"
	// credentials is where the straggler has those that the old release issued.
	credentials = "/root/operator.yaml"
)

// A release is a build of the three programs.
type release struct {
	binDir, version string
}

// A scenario is a cluster whose hosts each run one of two releases.
type scenario struct {
	*cluster.Cluster
	old, new release
	runs     map[*cluster.Node]release
	// changes counts those made, so that each can set another value.
	changes int
	// rotation is the ID of an operation that the old release begins.
	rotation uint32
}

// start returns three controllers and two workers of the old release, with their workload.
func start(t *testing.T) *scenario {
	released, err := tools.Released(t.Context())
	cluster.Check(t, err)
	checkout, err := tools.Checkout()
	cluster.Check(t, err)
	s := &scenario{old: inspect(t, released), new: inspect(t, filepath.Join(checkout, "bin")), runs: map[*cluster.Node]release{}}
	if s.old.version == s.new.version {
		t.Fatalf("both releases call themselves %s, so the test cannot tell them apart; give make another VERSION", s.old.version)
	}

	const name = "release"
	file, err := lab.ClusterFile(name, tools.KubernetesVersion())
	cluster.Check(t, err)
	newImages, err := lab.ImagesFor(t.Context(), s.new.binDir, file)
	cluster.Check(t, err)
	s.Cluster = cluster.Start(t, cluster.Options{
		Name: name, Config: []string{"apiServer: {aggregation: true}"}, BinDir: s.old.binDir, Installed: true, Images: newImages,
	}, 3, 2)
	for _, n := range s.Nodes() {
		s.runs[n] = s.old
	}
	s.Node(t, straggler).WriteFile(t, credentials, s.Ctl(t, "access", "create", "operator", "--role", "admin"))
	s.startWorkload(t)
	return s
}

func inspect(t *testing.T, binDir string) release {
	output, err := exec.CommandContext(t.Context(), filepath.Join(binDir, "nodelet"), "--version").Output()
	if err != nil {
		t.Fatalf("ask the nodelet in %s for its version: %v; run make build", binDir, err)
	}
	words := strings.Fields(string(output))
	return release{binDir: binDir, version: words[len(words)-1]}
}

// install does on one host what the package does, and then waits as an operator must before the next.
func (s *scenario) install(t *testing.T, n *cluster.Node, r release) {
	t.Helper()
	controller := slices.Contains(s.Controllers(), n)
	n.Stop(t, cluster.Nodelet)
	if r == s.old {
		n.Must(t, "nodelet", "stop-kubelet")
	}
	n.Install(t, r.binDir)
	n.Start(t, cluster.Nodelet)
	if controller {
		n.Restart(t, cluster.ControlPlane)
	}
	s.runs[n] = r
	s.settle(t)
}

// settle waits until every daemon reports the release of its host, and the cluster and its pods are ready.
func (s *scenario) settle(t *testing.T) {
	t.Helper()
	cluster.Eventually(t, "each daemon to report its release", func() error {
		status, err := s.TryStatus(t.Context())
		if err != nil {
			return err
		}
		for _, c := range status.GetControllers() {
			if want := s.runs[s.Node(t, c.GetName())].version; c.GetVersion() != want {
				return fmt.Errorf("controlplane-d on %s reports %q, not %s", c.GetName(), c.GetVersion(), want)
			}
		}
		for n, r := range s.runs {
			node, err := s.TryDescribe(t.Context(), n.Name)
			if err != nil {
				return err
			}
			if node.GetNodeletVersion() != r.version {
				return fmt.Errorf("nodelet on %s reports %q, not %s", n.Name, node.GetNodeletVersion(), r.version)
			}
		}
		return nil
	})
	s.Wait(t, hosts)
	s.awaitPods(t)
}

// controllersOn returns the controllers that run a release.
func (s *scenario) controllersOn(r release) []*cluster.Node {
	return slices.DeleteFunc(s.Controllers(), func(n *cluster.Node) bool { return s.runs[n] != r })
}

// followers returns the controllers that do not lead.
func (s *scenario) followers(t *testing.T) []*cluster.Node {
	leader := s.Leader(t)
	return slices.DeleteFunc(s.Controllers(), func(n *cluster.Node) bool { return n == leader })
}
