package integration

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func workerDrainsAndLeaves(t *testing.T, k *kube) {
	k.controller.RunNodelet("leave").Fails(t, "controller")
	h := k.Worker(t, "leaver")
	k.register(t, h)
	pods, ctx := k.admin.CoreV1().Pods("default"), t.Context()
	loopback.Eventually(t, "the namespace takes pods", func() error {
		_, err := pods.Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "web"},
			Spec:       corev1.PodSpec{NodeName: h.Name, Containers: []corev1.Container{{Name: "web", Image: "registry.example/web:1"}}},
		}, metav1.CreateOptions{})
		return err
	})

	leave := k.Start(t, "leave", h.NodeletCommand("leave"))
	loopback.Eventually(t, "the pod is evicted", func() error {
		pod, err := pods.Get(ctx, "web", metav1.GetOptions{})
		if err == nil && pod.DeletionTimestamp == nil {
			return errors.New("it is not being deleted")
		}
		return err
	})
	node, err := k.admin.CoreV1().Nodes().Get(ctx, h.Name, metav1.GetOptions{})
	check(t, err)
	if !node.Spec.Unschedulable {
		t.Error("the Node is not cordoned during its drain")
	}
	check(t, pods.Delete(ctx, "web", *metav1.NewDeleteOptions(0)))
	if status := leave.Wait(t); status != 0 {
		t.Fatalf("leave exited with %d:\n%s", status, leave.Log())
	}

	check(t, expect.Gone(k.admin.CoreV1().Nodes().Get(ctx, h.Name, metav1.GetOptions{})))
	if nodeID(t, k.Cluster, h.Name) != "" {
		t.Error("the node is still enrolled")
	}
	if status := h.Nodelet.Wait(t); status != 0 {
		t.Errorf("nodelet exited with %d, which a service manager would take for a crash", status)
	}
	h.RunNodelet("leave").OK(t)
	h.RunNodelet("run").Fails(t, "nodelet join")

	h.Join(k.controller.Server(), k.Token(t, "worker")).OK(t)
	h.StartNodelet(t)
	awaitNodelet(t, h, "is back", func(s *pb.LocalStatus) bool { return s.GetConnected() && applied(s) })
}

// heartbeat gives a host a Node, and renews its Lease as a kubelet would until stop is called.
func (k *kube) heartbeat(t *testing.T, h *loopback.Host) (stop func()) {
	t.Helper()
	_, err := k.admin.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: h.Name, Labels: map[string]string{bundle.NodeIDLabel: nodeID(t, k.Cluster, h.Name)}},
	}, metav1.CreateOptions{})
	check(t, err)
	leases := k.admin.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	_, err = leases.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: h.Name}}, metav1.CreateOptions{})
	check(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	var beating sync.WaitGroup
	beating.Go(func() {
		for ticks := time.Tick(time.Second); ctx.Err() == nil; {
			renewal := fmt.Appendf(nil, `{"spec": {"renewTime": %q}}`, time.Now().Format(metav1.RFC3339Micro))
			// The next renewal makes up for one that fails.
			_, _ = leases.Patch(ctx, h.Name, types.MergePatchType, renewal, metav1.PatchOptions{})
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	stop = func() {
		cancel()
		beating.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestSilentEphemeralWorkersAreForgottenOrReplaced(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	k := startKubernetes(t, c, loopback.ClusterFile(`nodePools:
- {name: spot, ephemeral: true, forgetAfter: 20s}
- {name: patient, ephemeral: true, forgetAfter: 1h}
`), bundle.Etcd, bundle.APIServer)
	// silent comes last, so that by the time it is forgotten the others have been silent as long.
	alive, durable := c.Worker(t, "alive", "--pool", "spot"), c.Worker(t, "durable")
	k.heartbeat(t, alive)
	stops := []func(){k.heartbeat(t, durable)}
	named, addressed := c.Worker(t, "named", "--pool", "patient"), c.Worker(t, "addressed", "--pool", "patient")
	silent := c.Worker(t, "silent", "--pool", "spot")
	for _, h := range []*loopback.Host{named, addressed, silent} {
		stops = append(stops, k.heartbeat(t, h))
	}
	c.Converge(t, 6)
	server, token, oldID := k.controller.Server(), c.Token(t, "worker", "--pool", "patient"), nodeID(t, c, named.Name)
	namesake := c.Host(t, named.Name)
	refusesJoin(t, c, namesake, server, token, "already held")

	for _, h := range []*loopback.Host{alive, durable, named, addressed, silent} {
		h.Nodelet.Kill()
	}
	for _, stop := range stops {
		stop()
	}
	loopback.Eventually(t, "the silent worker's Node is deleted", func() error {
		return expect.Gone(k.admin.CoreV1().Nodes().Get(t.Context(), silent.Name, metav1.GetOptions{}))
	})
	for h, want := range map[*loopback.Host]bool{silent: false, alive: true, durable: true, named: true} {
		if enrolled := nodeID(t, c, h.Name) != ""; enrolled != want {
			t.Errorf("%s is enrolled: got %t", h.Name, enrolled)
		}
	}
	timesOut(t, c, wait("--for", "converged", "--nodes", "2"), "nodelet on durable")
	silent.StartNodelet(t).Wait(t)
	silent.RunNodelet("status").OK(t).Prints(t, "ephemeral pool")

	rival := c.Host(t, alive.Name)
	timesOut(t, c, rival.NodeletCommand(rival.JoinArgs(server, token)...), "may be alive")
	refusesJoin(t, c, c.Host(t, durable.Name), server, token, "already held")
	refusesJoin(t, c, namesake, server, c.Token(t, "worker"), "already held")

	namesake.Join(server, token).OK(t)
	successor := c.Host(t, "successor")
	successor.Address = addressed.Address
	successor.Join(server, token).OK(t)
	if id := nodeID(t, c, named.Name); id == "" || id == oldID || nodeID(t, c, addressed.Name) != "" {
		t.Errorf("the nodes are %v, want the two old ones replaced", listNodes(t, c))
	}
	loopback.Eventually(t, "the Node whose address was taken is deleted", func() error {
		return expect.Gone(k.admin.CoreV1().Nodes().Get(t.Context(), addressed.Name, metav1.GetOptions{}))
	})
	// A kubelet registers only when it starts, so a Node whose name lives on must not be deleted under it.
	loopback.Eventually(t, "the Node whose name was taken belongs to the new host", func() error {
		node, err := k.admin.CoreV1().Nodes().Get(t.Context(), named.Name, metav1.GetOptions{})
		if err == nil && node.Labels[bundle.NodeIDLabel] != nodeID(t, c, named.Name) {
			return fmt.Errorf("its labels are %v", node.Labels)
		}
		return err
	})
	named.StartNodelet(t).Wait(t)
	named.RunNodelet("status").OK(t).Prints(t, "took its place")
}
