package failover

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// cluster is a loopback cluster whose controllers all run the same static pods, which may be none.
type cluster struct {
	*loopback.Cluster
	pods []string
}

type controller struct {
	*loopback.Host
	// kubelet is nil in a cluster that runs no pods.
	kubelet *loopback.Kubelet
}

func newCluster(t *testing.T, pods ...string) *cluster {
	t.Parallel()
	return &cluster{loopback.New(t), pods}
}

// found starts the first controller. more is the rest of the cluster file.
func (c *cluster) found(t *testing.T, more string) *controller {
	t.Helper()
	h := c.Host(t, "c1")
	h.Init(t, loopback.ClusterFile(more)).OK(t)
	booted := c.boot(t, h)
	c.Status(t)
	return booted
}

// enrol joins a new host as a controller, and starts nothing.
func (c *cluster) enrol(t *testing.T, name string, via *controller) *loopback.Host {
	t.Helper()
	h := c.Host(t, name)
	h.RunControlPlane(h.JoinArgs(via.Server(), c.Token(t, "controller"))...).OK(t)
	return h
}

func (c *cluster) join(t *testing.T, name string, via *controller) *controller {
	t.Helper()
	return c.boot(t, c.enrol(t, name, via))
}

func (c *cluster) worker(t *testing.T, name, server string) *loopback.Host {
	t.Helper()
	h := c.Host(t, name)
	h.Join(server, c.Token(t, "worker")).OK(t)
	h.StartNodelet(t)
	return h
}

func (c *cluster) boot(t *testing.T, h *loopback.Host) *controller {
	t.Helper()
	h.StartControlPlane(t)
	h.StartNodelet(t)
	booted := &controller{Host: h}
	if len(c.pods) > 0 {
		booted.kubelet = h.StartKubelet(t, c.pods...)
	}
	return booted
}

func (h *controller) powerOff() {
	h.ControlPlane.Kill()
	h.Nodelet.Kill()
	if h.kubelet != nil {
		h.kubelet.Stop()
	}
}

// three returns a settled cluster's controllers, the founder first.
func (c *cluster) three(t *testing.T) []*controller {
	t.Helper()
	c1 := c.found(t, "")
	all := []*controller{c1, c.join(t, "c2", c1), c.join(t, "c3", c1)}
	c.settle(t, all...)
	return all
}

// settle waits until exactly these controllers vote in raft, and in etcd if it runs, and all nodes
// that are connected have their desired state.
func (c *cluster) settle(t *testing.T, all ...*controller) *pb.Status {
	t.Helper()
	if slices.Contains(c.pods, bundle.Etcd) {
		awaitEtcdVoters(t, all...)
		// etcd knows of a promotion a moment before the leader has recorded it. Only then does a host get an apiserver.
		for _, h := range all {
			loopback.AwaitText(t, h.Path(bundle.ManifestPath(bundle.APIServer)), bundle.APIServer)
		}
	}
	return c.AwaitStatus(t, fmt.Sprint("the voters are ", names(all)), func(s *pb.Status) bool {
		// Of two controllers, the second may still be waiting for its vote.
		voting := len(all) == 2 || slices.Equal(voters(s), names(all))
		return s.GetConverged() && len(s.GetControllers()) == len(all) && voting && s.GetNodes().GetConverged() == s.GetNodes().GetConnected()
	})
}

// leader splits the controllers into the one that leads and the rest.
func (c *cluster) leader(t *testing.T, all []*controller) (leader *controller, followers []*controller) {
	t.Helper()
	name := c.AwaitStatus(t, "there is a leader", func(s *pb.Status) bool { return s.GetLeader() != "" }).GetLeader()
	return split(t, all, name)
}

func split(t *testing.T, all []*controller, name string) (named *controller, rest []*controller) {
	t.Helper()
	i := slices.IndexFunc(all, func(h *controller) bool { return h.Name == name })
	if i < 0 {
		t.Fatalf("%q is not one of %v", name, names(all))
	}
	return all[i], slices.Delete(slices.Clone(all), i, i+1)
}

func names(all []*controller) []string {
	var names []string
	for _, h := range all {
		names = append(names, h.Name)
	}
	slices.Sort(names)
	return names
}

func voters(s *pb.Status) []string {
	var names []string
	for _, controller := range s.GetControllers() {
		if controller.GetVoter() {
			names = append(names, controller.GetName())
		}
	}
	slices.Sort(names)
	return names
}

// reports is whether one of the status's problems has all the phrases.
func reports(s *pb.Status, phrases ...string) bool {
	return slices.ContainsFunc(s.GetProblems(), func(p *pb.Problem) bool {
		return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(health.Describe(p), phrase) })
	})
}

func (c *cluster) awaitProblem(t *testing.T, phrases ...string) *pb.Status {
	t.Helper()
	return c.AwaitStatus(t, fmt.Sprintf("the status reports %q", phrases), func(s *pb.Status) bool { return reports(s, phrases...) })
}

// write makes a change in raft, through the given controller or else any.
func (c *cluster) write(via ...*controller) loopback.Result {
	args := []string{"join-token", "create", "--role", "worker"}
	for _, h := range via {
		args = append(args, "--server", h.Server())
	}
	return c.Ctl(args...)
}
