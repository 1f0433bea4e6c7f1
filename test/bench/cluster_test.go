//go:build lab

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/e2e/kubeadm"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const changedFlag = "--request-timeout=61s"

func BenchmarkCluster(b *testing.B) {
	for _, size := range []struct{ controllers, workers int }{{1, 1}, {3, 2}} {
		b.Run(fmt.Sprintf("%dc%dw", size.controllers, size.workers), func(b *testing.B) {
			all := figures{}
			for range *rounds {
				inRound(b, func(tb testing.TB) { measureEyewall(tb, all, bootHosts(tb, size.controllers, size.workers)) })
				if *peerToo {
					inRound(b, func(tb testing.TB) { measureKubeadm(tb, all, bootHosts(tb, size.controllers, size.workers)) })
				}
			}
			all.report(b, "kubeadm")
		})
	}
}

// bootHosts gives both sides the same hosts, with the images of both.
func bootHosts(tb testing.TB, controllers, workers int) *cluster.Cluster {
	c := cluster.New(tb, cluster.Options{Name: "bench", Images: kubeadm.Images(tb, tools.KubernetesVersion())})
	for i := range controllers {
		c.AddHost(tb, fmt.Sprint("c", i+1), 11+i)
	}
	for i := range workers {
		c.AddHost(tb, fmt.Sprint("w", i+1), 21+i)
	}
	syscall.Sync()
	return c
}

func hostsNamed(c *cluster.Cluster, prefix string) []*cluster.Node {
	return slices.DeleteFunc(c.Nodes(), func(n *cluster.Node) bool { return !strings.HasPrefix(n.Name, prefix) })
}

// poll is finer than the scenarios' waits, since its lateness would count.
func poll(tb testing.TB, what string, done func() bool) {
	for deadline := time.Now().Add(cluster.Patience); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited %s for %s", cluster.Patience, what)
		}
	}
}

// awaitReady asks Kubernetes the same of both sides: every Node is Ready, and CoreDNS is available.
func awaitReady(tb testing.TB, c *cluster.Cluster) {
	poll(tb, "the Nodes", func() bool {
		nodes, err := c.Kube.CoreV1().Nodes().List(tb.Context(), metav1.ListOptions{})
		return err == nil && len(slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool {
			return !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
			})
		})) == len(c.Nodes())
	})
	poll(tb, "CoreDNS", func() bool {
		dns, err := c.Kube.AppsV1().Deployments(metav1.NamespaceSystem).Get(tb.Context(), "coredns", metav1.GetOptions{})
		return err == nil && slices.ContainsFunc(dns.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentAvailable && c.Status == corev1.ConditionTrue
		})
	})
}

func measureKubeadm(tb testing.TB, all figures, c *cluster.Cluster) {
	prepareKubeadm(tb, c)
	syscall.Sync()
	start := time.Now()
	runKubeadm(tb, c)
	awaitControlPlanes(tb, c)
	awaitReady(tb, c)
	all.add("kubeadm-ready-s", time.Since(start).Seconds())
	if len(hostsNamed(c, "c")) == 3 {
		start = time.Now()
		editManifests(tb, c, changedFlag)
		all.add("kubeadm-flag-s", time.Since(start).Seconds())
	}
}

func measureEyewall(tb testing.TB, all figures, c *cluster.Cluster) {
	start, controllers := time.Now(), hostsNamed(c, "c")
	c.Init(tb, controllers[0])
	workerToken := c.WorkerToken(tb, "")
	controllerToken := strings.TrimSpace(c.Ctl(tb, "join-token", "create", "--role", "controller", "--uses", "2"))
	var joins errgroup.Group
	for _, n := range c.Nodes()[1:] {
		program, args, run := "nodelet", c.JoinArgs(n, workerToken), func() { n.Start(tb, cluster.Nodelet) }
		if slices.Contains(controllers, n) {
			program, args, run = "controlplane-d", c.JoinArgs(n, controllerToken), func() { n.StartController(tb) }
		}
		joins.Go(func() error {
			_, err := n.Try(tb.Context(), program, args...)
			if err == nil {
				run()
			}
			return err
		})
	}
	check(tb, joins.Wait())
	c.Wait(tb, len(c.Nodes()))
	awaitReady(tb, c)
	all.add("ready-s", time.Since(start).Seconds())
	if len(controllers) == 3 {
		start = time.Now()
		c.Change(tb, "config", "set", "apiServer.extraArgs="+changedFlag)
		all.add("flag-s", time.Since(start).Seconds())
	}
	if dir := os.Getenv("EYEWALL_BENCH_LOGS"); dir != "" {
		check(tb, c.Lab.SaveLogs(dir))
	}
}

// BenchmarkIdleWorker measures nodelet alone, not its kubelet, on a worker that watches three apiservers.
func BenchmarkIdleWorker(b *testing.B) {
	all, c := figures{}, cluster.Start(b, cluster.Options{Name: "bench"}, 3, 1)
	processes, err := procfs.AllProcs()
	check(b, err)
	network, err := os.Readlink(filepath.Join(filepath.Dir(filepath.Clean(c.Node(b, "w1").Path("/"))), "ns/net"))
	check(b, err)
	i := slices.IndexFunc(processes, func(p procfs.Proc) bool {
		name, _ := p.Comm()
		own, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", p.PID))
		return name == "nodelet" && own == network
	})
	for range *rounds {
		all.add("idle-cpu-%", idleShare(b, processes[i].PID, idleTime))
		resident, _ := usage(b, processes[i].PID)
		all.add("memory-MiB", resident)
	}
	all.report(b, "")
}
