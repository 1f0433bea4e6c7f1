package terraform

import (
	"fmt"
	"slices"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tofu"
)

// noNetwork lets a host count as ready with no kubelet, and so with no Node.
const noNetwork = "network: {provider: none}\n"

// site is a cluster and the folder that manages it.
type site struct {
	*loopback.Cluster
	tofu *tofu.Folder
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return &site{Cluster: loopback.New(t), tofu: newFolder(t)}
}

// startTofu runs a command beside the test, which waits for it at its end at the latest.
func startTofu(t *testing.T, run func(...string) tofu.Result, args ...string) (wait func() tofu.Result) {
	var result tofu.Result
	done := make(chan struct{})
	go func() {
		defer close(done)
		result = run(args...)
	}()
	t.Cleanup(func() {
		if <-done; t.Failed() {
			t.Log(result)
		}
	})
	return func() tofu.Result {
		<-done
		return result
	}
}

// listed returns what a call of the SDK lists, once a leader answers.
func listed[T any](t *testing.T, s *site, list func(*client.Client) ([]T, error)) (all []T) {
	t.Helper()
	c, err := client.Open(s.Credentials)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	loopback.Eventually(t, "the cluster answers", func() (err error) {
		all, err = list(c)
		return err
	})
	return all
}

func (s *site) nodes(t *testing.T) []*pb.Node {
	t.Helper()
	return listed(t, s, func(c *client.Client) ([]*pb.Node, error) { return c.Nodes(t.Context()) })
}

func (s *site) tokens(t *testing.T) []*pb.JoinToken {
	t.Helper()
	return listed(t, s, func(c *client.Client) ([]*pb.JoinToken, error) { return c.JoinTokens(t.Context()) })
}

func (s *site) expectNodes(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, node := range s.nodes(t) {
		got = append(got, node.GetName())
	}
	if !slices.Equal(got, want) {
		t.Errorf("the cluster has the nodes %v, want %v", got, want)
	}
}

func (s *site) providerBlock() string {
	return fmt.Sprintf("provider \"eyewall\" {\n  config = %q\n}\n", s.Credentials)
}
