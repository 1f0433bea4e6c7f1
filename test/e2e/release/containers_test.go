//go:build lab

package release

import (
	"context"
	"net"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

type container struct {
	host, name string
}

// containers returns those that run, by ID. It asks the runtimes, since a pod's status lags while its kubelet restarts.
func (s *scenario) containers(t *testing.T) map[string]container {
	running := map[string]container{}
	for _, n := range s.Nodes() {
		conn, err := grpc.NewClient("passthrough:///containerd", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
				return n.DialContext(ctx, "unix", "/run/containerd/containerd.sock")
			}))
		cluster.Check(t, err)
		list, err := cri.NewRuntimeServiceClient(conn).ListContainers(t.Context(), &cri.ListContainersRequest{
			Filter: &cri.ContainerFilter{State: &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_RUNNING}},
		})
		cluster.Check(t, conn.Close())
		cluster.Check(t, err)
		if len(list.GetContainers()) == 0 {
			t.Fatalf("no container runs on %s", n.Name)
		}
		for _, c := range list.GetContainers() {
			running[c.GetId()] = container{host: n.Name, name: c.GetMetadata().GetName()}
		}
	}
	return running
}

// expectRestarts checks that the containers with these names were replaced, and that all others still run.
func expectRestarts(t *testing.T, before, after map[string]container, names []string) {
	for id, c := range before {
		_, runs := after[id]
		switch wanted := slices.Contains(names, c.name); {
		case wanted && runs:
			t.Errorf("%s on %s was not restarted", c.name, c.host)
		case !wanted && !runs:
			t.Errorf("%s on %s was stopped or restarted", c.name, c.host)
		}
	}
}
