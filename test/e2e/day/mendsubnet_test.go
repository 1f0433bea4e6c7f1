//go:build lab

package day

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/lab"
)

// The lab has no flannel, so the test does what its agent does on a host: it hands the Node's subnet to the bridge plugin.
func TestAHostMendsItsPodNetworkForANewSubnet(t *testing.T) {
	const conflist = bundle.CNIConfigDir + "/10-flannel.conflist"
	c := cluster.New(t, cluster.Options{Name: "subnet", BinDir: *mendBin, Config: []string{
		"network: {provider: flannel}", fmt.Sprintf("images: {overrides: {flannel: %q, flannel-cni: %[1]q}}", lab.ProbeImage),
	}})
	c1 := c.AddHost(t, "c1", 11)
	c.Init(t, c1)
	awaitSubnet := func(old netip.Prefix) (subnet netip.Prefix) {
		cluster.Eventually(t, "a new subnet", func() error {
			node, err := c.Kube.CoreV1().Nodes().Get(t.Context(), "c1", metav1.GetOptions{})
			if err != nil {
				return err
			}
			if subnet, err = netip.ParsePrefix(node.Spec.PodCIDR); subnet == old {
				return errors.Join(err, fmt.Errorf("it has %s", subnet))
			}
			return err
		})
		return subnet
	}
	configure := func(subnet netip.Prefix) {
		c1.WriteFile(t, conflist, fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "flannel", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": %q}}]}`, subnet))
	}

	first := awaitSubnet(netip.Prefix{})
	configure(first)
	uid := c.RunPod(t, "web", "c1").UID
	c.Kubectl(t, "delete", "node", "c1")
	second := awaitSubnet(first)
	cluster.Eventually(t, "the old network to go", func() error {
		if _, err := os.Stat(c1.Path(conflist)); err == nil {
			return errors.New("its CNI config is there")
		}
		return nil
	})
	configure(second)
	cluster.Eventually(t, "the pod to move to the new subnet", func() error {
		pod, err := c.Kube.CoreV1().Pods(corev1.NamespaceDefault).Get(t.Context(), "web", metav1.GetOptions{})
		if err != nil {
			return err
		}
		if address, _ := netip.ParseAddr(pod.Status.PodIP); pod.UID != uid || !second.Contains(address) || !cluster.PodReady(pod) {
			return fmt.Errorf("it is %s at %s", pod.Status.Phase, address)
		}
		_, err = c1.Try(t.Context(), "probe", "get", fmt.Sprintf("http://%s:%d", pod.Status.PodIP, cluster.WebPort))
		return err
	})
	node, err := c.TryDescribe(t.Context(), "c1")
	cluster.Check(t, err)
	for _, component := range node.GetComponents() {
		if component.GetName() == bundle.Etcd && (component.GetRestarts() > 0 || !component.GetHealthy()) {
			t.Errorf("etcd was disturbed: %v", component)
		}
	}
}
