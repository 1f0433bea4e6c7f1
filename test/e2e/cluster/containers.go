package cluster

import (
	"context"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// A Container runs on a host.
type Container struct {
	Host, Name string
}

// Containers returns those that run, by ID. It asks the runtimes, since a pod's status lags while its kubelet restarts.
func (c *Cluster) Containers(t testing.TB) map[string]Container {
	t.Helper()
	running := map[string]Container{}
	for _, n := range c.Nodes() {
		conn, err := grpc.NewClient("passthrough:///containerd", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
				return n.DialContext(ctx, "unix", "/run/containerd/containerd.sock")
			}))
		Check(t, err)
		list, err := cri.NewRuntimeServiceClient(conn).ListContainers(t.Context(), &cri.ListContainersRequest{
			Filter: &cri.ContainerFilter{State: &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_RUNNING}},
		})
		Check(t, conn.Close())
		Check(t, err)
		if len(list.GetContainers()) == 0 {
			t.Fatalf("no container runs on %s", n.Name)
		}
		for _, container := range list.GetContainers() {
			running[container.GetId()] = Container{Host: n.Name, Name: container.GetMetadata().GetName()}
		}
	}
	return running
}
