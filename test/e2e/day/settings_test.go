//go:build lab

package day

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

func TestSettings(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Name: "settings", Config: []string{"network: {nodeMaskSize: 23, mtu: 1400}"}}, 1, 1)
	c.Step(t, "pods get the mask and the MTU", settingsNetwork)
	c.Step(t, "three replicas of CoreDNS roll out with one schedulable node", settingsReplicas)
	c.Step(t, "a Corefile that CoreDNS refuses is reverted while DNS answers", settingsBadCorefile)
	c.Step(t, "names go to the resolvers of their zone", settingsResolvers)
	c.Step(t, "the control plane takes its settings and can be scraped", settingsControlPlane)
	c.Step(t, "the controller manager hands out subnets of that size", settingsAllocation)
	c.Step(t, "a request that the host cannot meet is reverted", settingsTooMuch)
	c.Step(t, "the MTU changes, but not beyond the hosts'", settingsMTU)
}

func settingsPodMTU(t *testing.T, c *cluster.Cluster, pod, want string) {
	t.Helper()
	c.RunPod(t, pod, "w1")
	if links := c.Node(t, "w1").Must(t, "ip", "-o", "link", "show", "master", "eyewall0"); !strings.Contains(links, " mtu "+want+" ") {
		t.Errorf("no pod has the MTU %s:\n%s", want, links)
	}
}

func settingsNetwork(t *testing.T, c *cluster.Cluster) {
	c.ExpectService(t, "web", "w1", "c1")
	if got := c.ExpectReady(t, "w1").Spec.PodCIDR; got != "10.20.2.0/23" {
		t.Errorf("w1 has the subnet %s", got)
	}
	cluster.Check(t, cluster.Contains(c.Node(t, "c1").Must(t, "ip", "route"), "10.20.0.0/23 dev eyewall0", "10.20.2.0/23 via"))
	settingsPodMTU(t, c, "web-client", "1400")
	if _, err := c.TryCtl(t.Context(), "config", "set", "--yes", "network.nodeMaskSize=22"); !strings.Contains(fmt.Sprint(err), "keep 23") {
		t.Errorf("another mask: got %v", err)
	}
}

// settingsDNSPods returns the pods of CoreDNS that are ready.
func settingsDNSPods(t *testing.T, c *cluster.Cluster) []corev1.Pod {
	pods, err := c.Kube.CoreV1().Pods(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"})
	cluster.Check(t, err)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !cluster.PodReady(&pod) })
}

func settingsReplicas(t *testing.T, c *cluster.Cluster) {
	c.Kubectl(t, "cordon", "w1")
	c.Change(t, "config", "set", "components.coredns.replicas=3")
	// This one starts from three replicas, of which one cannot be placed.
	c.Change(t, "config", "set", "components.coredns.resources.limits.memory=200Mi")
	c.Kubectl(t, "uncordon", "w1")
	c.ExpectReplicas(t, metav1.NamespaceSystem, "coredns", 3)
	nodes := map[string]bool{}
	for _, pod := range settingsDNSPods(t, c) {
		nodes[pod.Spec.NodeName] = true
		if limit := pod.Spec.Containers[0].Resources.Limits.Memory().String(); limit != "200Mi" {
			t.Errorf("%s has a limit of %s", pod.Name, limit)
		}
	}
	if len(nodes) != 2 {
		t.Errorf("CoreDNS runs on %v", nodes)
	}
}

func settingsBadCorefile(t *testing.T, c *cluster.Cluster) {
	poller := cluster.WebPod("poller", "w1")
	poller.Spec.Containers[0].Args = []string{"poll", "http://web.default.svc.cluster.local."}
	_, err := c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), poller, metav1.CreateOptions{})
	cluster.Check(t, err)
	c.RunPod(t, "poller", "w1")

	before := c.Ctl(t, "config", "get")
	c.Ctl(t, "config", "set", "--yes", "--no-wait", "components.coredns.extraConfig=nosuchplugin", "rollout.timeout=45s")
	cluster.Eventually(t, "a new pod fails", func() error {
		statuses := c.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-dns", "-o", "jsonpath={..containerStatuses}")
		return cluster.Contains(statuses, `"exitCode":1`)
	})
	// An old pod that starts now must still get the old Corefile.
	old := settingsDNSPods(t, c)
	cluster.Check(t, c.Kube.CoreV1().Pods(metav1.NamespaceSystem).Delete(t.Context(), old[0].Name, metav1.DeleteOptions{}))
	cluster.Eventually(t, "the old pod's successor is ready", func() error {
		if ready := len(settingsDNSPods(t, c)); ready < 2 {
			return fmt.Errorf("%d pods are ready", ready)
		}
		return nil
	})
	if !strings.Contains(c.Ctl(t, "config", "get"), "nosuchplugin") {
		t.Error("the change was reverted before an old pod started")
	}
	cluster.Eventually(t, "the change is reverted", func() error {
		if c.Ctl(t, "config", "get") != before {
			return errors.New("the config has it still")
		}
		return nil
	})
	c.Wait(t, 2)
	c.ExpectReplicas(t, metav1.NamespaceSystem, "coredns", 3)
	if err := cluster.Contains(c.Ctl(t, "operation", "list", "-o", "json"), "REVERTED", "Unknown directive 'nosuchplugin'"); err != nil {
		t.Error(err)
	}
	if log := c.Kubectl(t, "logs", "poller"); strings.Contains(log, "failed") || !strings.Contains(log, "ok 100") {
		t.Errorf("a pod that calls a Service by name saw:\n%s", log)
	}
	c.Kubectl(t, "delete", "pod", "poller", "--wait=false")
}

// The lab has no other DNS server, so CoreDNS is its own: it serves the cluster's names under two more domains, each on its own port.
const settingsServers = `cache 5
corp.example:5301 {
    kubernetes corp.example
}
outside.example:5302 {
    kubernetes outside.example
}
`

func settingsResolvers(t *testing.T, c *cluster.Cluster) {
	c.Change(t, "config", "set", "components.coredns.extraConfig="+settingsServers, "components.coredns.replicas=2",
		"components.coredns.zones.corp.example.forward=127.0.0.1:5301", "components.coredns.forward=127.0.0.1:5302",
		"components.coredns.patches={kind: Service, metadata: {labels: {team: infra}}}",
		"components.kubeProxy.resources.requests.cpu=30m",
		"components.kubeProxy.patches={spec: {template: {spec: {containers: [{name: kube-proxy, args: [--v=1]}]}}}}")
	for _, domain := range []string{"corp.example.", "outside.example.", "cluster.local."} {
		c.ExpectProbe(t, "10.3.0.1", "web-client", "lookup", "kubernetes.default.svc."+domain)
	}
	cluster.Check(t, cluster.Contains(c.Kubectl(t, "-n", "kube-system", "get", "services", "-l", "team=infra"), "coredns"))
	cluster.Check(t, cluster.Contains(c.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-proxy", "-o", "yaml"),
		"--v=1", "cpu: 30m"))
}

func settingsControlPlane(t *testing.T, c *cluster.Cluster) {
	// These are the commands of docs/scraping.md.
	c.Kubectl(t, "create", "serviceaccount", "prometheus")
	c.Kubectl(t, "create", "clusterrole", "scrape", "--verb=get", "--non-resource-url=/metrics", "--resource=nodes/metrics")
	c.Kubectl(t, "create", "clusterrolebinding", "scrape", "--clusterrole=scrape", "--serviceaccount=default:prometheus")
	token := strings.TrimSpace(c.Kubectl(t, "create", "token", "prometheus"))
	scrape := func(server string, more ...string) (string, error) {
		args := []string{"--kubeconfig=/dev/null", "--server=" + server, "get", "--raw=/metrics"}
		if strings.HasPrefix(server, "https:") {
			args = append(args, "--token="+token, "--certificate-authority="+render.CAFile)
		}
		return c.Node(t, "w1").Try(t.Context(), "kubectl", append(args, more...)...)
	}
	const apiServer, etcd, otherName = "https://10.99.0.11:6443", "http://10.99.0.11:2381", "--tls-server-name=vpn.example.com"
	if _, err := scrape(apiServer, otherName); !strings.Contains(fmt.Sprint(err), "not vpn.example.com") {
		t.Errorf("under a name that the certificate lacks: got %v", err)
	}
	if _, err := scrape(etcd); !strings.Contains(fmt.Sprint(err), "refused") {
		t.Errorf("etcd's metrics, while they are local: got %v", err)
	}

	c.Change(t, "config", "set", "apiServer.extraSANs=[vpn.example.com, 198.51.100.7]")
	for _, name := range []string{otherName, "--tls-server-name=198.51.100.7"} {
		if _, err := scrape(apiServer, name); err != nil {
			t.Error(err)
		}
	}

	c.Change(t, "config", "set", "etcd.metricsAddress=node", "etcd.resources.requests.memory=200Mi",
		"apiServer.resources={requests: {cpu: 250m}, limits: {memory: 3Gi}}",
		"controllerManager.extraArgs=--bind-address=0.0.0.0", "scheduler.extraArgs=--bind-address=0.0.0.0",
		"scheduler.patches={spec: {containers: [{name: helper, image: "+cluster.WebPod("", "").Spec.Containers[0].Image+
			", args: [serve, ':8099', sidecar]}]}}")
	for server, want := range map[string]string{
		etcd: "etcd_server_has_leader 1", apiServer: "apiserver_request_total", "https://10.99.0.11:10257": "workqueue_depth",
		"https://10.99.0.11:10259": "scheduler_", "https://10.99.0.11:10250": "kubelet_running_pods", "http://10.99.0.11:10249": "kubeproxy_",
		"http://" + settingsDNSPods(t, c)[0].Status.PodIP + ":9153": "coredns_build_info",
	} {
		if metrics, err := scrape(server); err != nil || !strings.Contains(metrics, want) {
			t.Errorf("%s lacks %s: %v", server, want, err)
		}
	}
	c.ExpectProbe(t, "sidecar", "web-client", "get", "http://10.99.0.11:8099")
	cluster.Eventually(t, "the mirror pods have the resources", func() error {
		pods, _ := c.TryKubectl(t.Context(), "-n", "kube-system", "get", "pods", "-l", "tier=control-plane", "-o", "jsonpath={..resources}")
		return cluster.Contains(pods, `{"limits":{"memory":"3Gi"},"requests":{"cpu":"250m","memory":"256Mi"}}`, `"memory":"200Mi"`)
	})
}

// Under flannel and Cilium, which the lab lacks, the subnets are the controller manager's.
func settingsAllocation(t *testing.T, c *cluster.Cluster) {
	c.Change(t, "config", "set", "controllerManager.extraArgs=--allocate-node-cidrs=true", "etcd.metricsAddress=0.0.0.0")
	c.ExpectProbe(t, "etcd_server_has_leader 1", "web-client", "get", "http://10.99.0.11:2381/metrics")
	nodes := c.Kube.CoreV1().Nodes()
	_, err := nodes.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "other"}}, metav1.CreateOptions{})
	cluster.Check(t, err)
	cluster.Eventually(t, "the Node has a subnet", func() error {
		return cluster.Contains(c.Kubectl(t, "get", "node", "other", "-o", "jsonpath={.spec.podCIDR}"), "10.20.4.0/23")
	})
	cluster.Check(t, nodes.Delete(t.Context(), "other", metav1.DeleteOptions{}))
}

func settingsTooMuch(t *testing.T, c *cluster.Cluster) {
	_, err := c.TryCtl(t.Context(), "config", "set", "--yes", "scheduler.resources.requests.cpu=4000", "rollout.timeout=30s")
	cluster.Check(t, cluster.Contains(fmt.Sprint(err), "it requests 4k of cpu", "rolled back"))
	c.Wait(t, 2)
}

func settingsMTU(t *testing.T, c *cluster.Cluster) {
	c.Change(t, "config", "set", "network.mtu=1300")
	settingsPodMTU(t, c, "later", "1300")
	cluster.Check(t, cluster.Contains(c.Node(t, "w1").Must(t, "ip", "link", "show", "eyewall0"), " mtu 1300 "))
	c.ExpectProbe(t, "web ", "later", "get", "http://web")
	_, err := c.TryCtl(t.Context(), "config", "set", "--yes", "network.mtu=9000", "rollout.timeout=15s")
	cluster.Check(t, cluster.Contains(fmt.Sprint(err), "has an MTU of 1500", "rolled back"))
}
