//go:build lab

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/lab"
)

const poolsConfig = `
nodePools:
  - name: gpu
    labels: {accelerator: big, node-role.kubernetes.io/gpu: ""}
    taints: ["gpu=true:NoSchedule"]
    kubelet:
      config: {maxPods: 30}
staticPods:
  - name: driver
    pools: [gpu]
    manifest: |
      apiVersion: v1
      kind: Pod
      metadata: {name: driver, namespace: kube-system}
      spec:
        hostNetwork: true
        containers: [{name: driver, image: "` + lab.ProbeImage + `", args: [serve, ":9000", driver]}]
`

// expectNode waits until a Node has, of the labels and taints in poolsConfig and its changes, just those in want.
func expectNode(t *testing.T, c *cluster.Cluster, name string, maxPods int64, want ...string) {
	t.Helper()
	slices.Sort(want)
	cluster.Eventually(t, "the settings of "+name, func() error {
		node, err := getNode(t, c, name)
		if err != nil {
			return err
		}
		got := slices.DeleteFunc(taintsOf(node), func(taint string) bool { return strings.HasPrefix(taint, "node.kubernetes.io/") })
		for _, key := range []string{"accelerator", "node-role.kubernetes.io/gpu", "theirs"} {
			if value, ok := node.Labels[key]; ok {
				got = append(got, key+"="+value)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) || node.Status.Capacity.Pods().Value() != maxPods {
			return fmt.Errorf("it has %v and room for %s pods, want %v and %d", got, node.Status.Capacity.Pods(), want, maxPods)
		}
		return nil
	})
}

func poolsKeptTrue(t *testing.T, c *cluster.Cluster) {
	pool := []string{"accelerator=big", "node-role.kubernetes.io/gpu=", "gpu=true:NoSchedule"}
	expectNode(t, c, "w1", 110)
	expectNode(t, c, "w2", 30, pool...)

	c.Kubectl(t, "label", "node", "w2", "--overwrite", "accelerator=none", "node-role.kubernetes.io/gpu-", "theirs=kept")
	c.Kubectl(t, "taint", "node", "w2", "--overwrite", "gpu=false:NoSchedule")
	expectNode(t, c, "w2", 30, append(pool, "theirs=kept")...)
	c.Kubectl(t, "label", "node", "w2", "theirs-")
}

func staticPodsByPool(t *testing.T, c *cluster.Cluster) {
	expectPodsOn(t, c, "driver", "w2")
	expectText(t, c.Node(t, "w1").Must(t, "probe", "get", "http://"+c.Node(t, "w2").IPv4.String()+":9000"), "driver")
	for _, name := range []string{"c1", "w1"} {
		cluster.Check(t, noFile(c.Node(t, name), bundle.ManifestPath("driver")))
	}
}

func proxyTolerations(t *testing.T, c *cluster.Cluster) {
	expectPodsOn(t, c, "kube-proxy", "c1", "w1")
	c.Change(t, "config", "set", "daemonSetTolerations=[gpu]")
	expectPodsOn(t, c, "kube-proxy", "c1", "w1", "w2")
}

func poolsChange(t *testing.T, c *cluster.Cluster) {
	c.Apply(t, strings.NewReplacer("accelerator: big", "accelerator: small", "maxPods: 30", "maxPods: 40").Replace(c.Ctl(t, "config", "get")))
	expectNode(t, c, "w2", 40, "accelerator=small", "node-role.kubernetes.io/gpu=", "gpu=true:NoSchedule")

	c.Change(t, "config", "set", "nodePools.gpu.labels={}", "nodePools.gpu.taints=[gpu=shared:PreferNoSchedule]",
		"staticPods.driver.pools=[default]")
	expectNode(t, c, "w2", 40, "gpu=shared:PreferNoSchedule")
	expectNode(t, c, "w1", 110)
	cluster.Eventually(t, "the static pod to move to the other pool", func() error {
		_, err := c.Node(t, "w1").Try(t.Context(), "probe", "get", "http://127.0.0.1:9000")
		return errors.Join(err, noFile(c.Node(t, "w2"), bundle.ManifestPath("driver")))
	})
}
