//go:build lab

package changes

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// upgrade is one command. The hosts lack the new kubelet, and get it from a mirror on the lab's bridge.
func upgrade(t *testing.T, c *cluster.Cluster) {
	mirror := c.ServeKubelet(t, newer)
	begin, leader := time.Now(), c.Leader(t)
	c.Ctl(t, "config", "set", "kubernetesVersion="+newer, "kubelet.downloadURL="+mirror, "--yes")
	t.Logf("the upgrade took %.0f s", time.Since(begin).Seconds())
	c.Wait(t, len(c.Nodes()))

	if snapshots, _ := filepath.Glob(leader.Path(layout.ControlPlaneDir + "/etcd-snapshots/*.db")); len(snapshots) != 1 {
		t.Errorf("the leader has the snapshots %v", snapshots)
	}
	cluster.Eventually(t, "every part to say the new version", func() error {
		seen := c.Kubectl(t, "get", "nodes", "-o", "jsonpath={range .items[*]}{.status.nodeInfo.kubeletVersion} {.spec.unschedulable} {end}") +
			c.Kubectl(t, "get", "pods", "-n", metav1.NamespaceSystem, "-o", "jsonpath={.items[*].spec.containers[*].image}")
		if strings.Contains(seen, older) || strings.Contains(seen, "true") {
			return fmt.Errorf("something is old or cordoned: %s", seen)
		}
		return cluster.Contains(seen+c.Kubectl(t, "version"), "kube-apiserver:"+newer, "Server Version: "+newer)
	})
}

func upgradeWhileServing(t *testing.T, c *cluster.Cluster) {
	c.Deploy(t, "web", 2)
	service := c.Expose(t, "web")
	c.Kubectl(t, "create", "poddisruptionbudget", "web", "--selector", "app=web", "--min-available", "1")
	before := strings.Fields(c.Kubectl(t, "get", "pods", "-o", "name"))

	client := &http.Client{
		Timeout: cluster.MaxStall, Transport: &http.Transport{DialContext: c.Node(t, "c1").DialContext, DisableKeepAlives: true},
	}
	get := func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(service.Spec.ClusterIP, "80"), nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	cluster.Eventually(t, "the Service to answer", func() error { return get(t.Context()) })

	begin, requests := time.Now(), 0
	stop := cluster.Meanwhile(t, func() {
		if err := get(t.Context()); err != nil {
			t.Errorf("the Service failed after %s: %v", time.Since(begin), err)
		}
		requests++
	})
	defer func() {
		stop()
		t.Logf("the Service got %d requests", requests)
	}()
	upgrade(t, c)
	after := c.Kubectl(t, "get", "pods", "-o", "name")
	for _, pod := range before {
		if strings.Contains(after, pod) {
			t.Errorf("%s was not drained", pod)
		}
	}
}

func disabledStaysGone(t *testing.T, c *cluster.Cluster) {
	// CoreDNS needs kube-proxy to reach the apiserver, once its node has been drained.
	c.Change(t, "component", "disable", "coredns")
	c.Change(t, "component", "disable", "kube-proxy")
	upgrade(t, c)

	// The applier and the leader both move.
	status, err := c.TryStatus(t.Context())
	cluster.Check(t, err)
	for _, controller := range status.GetControllers() {
		if controller.GetApplier() {
			c.Node(t, controller.GetName()).Stop(t, cluster.Nodelet)
		}
	}
	c.Node(t, status.GetLeader()).Kill(t, cluster.ControlPlane)
	c.Change(t, "config", "set", "nodePools.default.labels.after=failover")
	cluster.Eventually(t, "the new applier to have worked", func() error {
		return cluster.Contains(c.Kubectl(t, "get", "nodes", "-l", "after=failover", "-o", "name"), "w1")
	})
	if _, err := c.Kube.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(t.Context(), "kube-proxy",
		metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("kube-proxy is back: %v", err)
	}
}
