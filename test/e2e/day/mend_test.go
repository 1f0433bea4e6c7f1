//go:build lab

package day

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

var (
	mendBin      = flag.String("mend-bin", "", "take the three programs of TestAHostMendsItself from this folder")
	mendPatience = flag.Duration("mend-patience", cluster.Patience, "how long a host of TestAHostMendsItself gets to mend itself")
)

const (
	mendCPUState    = bundle.KubeletDir + "/cpu_manager_state"
	mendMemoryState = bundle.KubeletDir + "/memory_manager_state"
	mendPool        = `nodePools: [{name: default, labels: {node-role.kubernetes.io/edge: ""}, ` +
		`taints: [{key: edge, effect: PreferNoSchedule}]}]`
)

func TestAHostMendsItself(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Name: "mends", BinDir: *mendBin, Config: []string{mendPool}}, 1, 1)
	step := func(name string, run func(*testing.T, *cluster.Cluster)) {
		if !c.Step(t, name, run) {
			mendByHand(t, c.Node(t, "w1"))
		}
	}
	step("pinning", mendPinning)
	step("power cut", mendPowerCut)
	step("lost credentials", mendLostCredentials)
	step("deleted Nodes", mendDeletedNodes)
	step("refused Node", mendRefusedNode)
	step("loopback resolver", mendResolver)
	step("removal", mendRemoval)
}

// mendByHand lets the next step begin with a worker that works.
func mendByHand(t *testing.T, n *cluster.Node) {
	n.PowerOff(t)
	paths, err := filepath.Glob(n.Path(bundle.KubeletDir + "/*_state"))
	cluster.Check(t, err)
	for _, path := range append(paths, n.Path(bundle.KubeletDir+"/pki")) {
		cluster.Check(t, os.RemoveAll(path))
	}
	n.PowerOn(t)
}

// mendExpectWorking waits for a heartbeat of the worker from after the call, and for a cluster that Eyewall finds well.
func mendExpectWorking(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	const name = "w1"
	since := time.Now()
	took := cluster.Within(t, *mendPatience, name+" to work again", func() error {
		lease, err := c.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if lease.Spec.RenewTime.Time.Before(since) {
			return errors.New("its kubelet has not renewed its Lease")
		}
		_, err = c.TryCtl(t.Context(), "wait", "--nodes", "2", "--timeout", "2s")
		return err
	})
	t.Logf("%s worked after %.0f s", name, took.Seconds())
}

func mendExpectFile(t *testing.T, n *cluster.Node, path string, wants ...string) {
	t.Helper()
	cluster.Within(t, *mendPatience, path, func() error {
		text, err := n.Try(t.Context(), "cat", path)
		return errors.Join(err, cluster.Contains(text, wants...))
	})
}

func mendPinning(t *testing.T, c *cluster.Cluster) {
	const settings = "nodePools.default.kubelet."
	w1, pods := c.Node(t, "w1"), c.Kube.CoreV1().Pods(metav1.NamespaceDefault)
	expectDrained := func(pod string) {
		t.Helper()
		if _, err := pods.Get(t.Context(), pod, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("the pod %s was not evicted: %v", pod, err)
		}
		cluster.Within(t, *mendPatience, "w1 to be uncordoned", func() error {
			if c.ExpectReady(t, "w1").Spec.Unschedulable {
				return errors.New("it is cordoned")
			}
			return nil
		})
	}
	runPinned := func() {
		pod := cluster.WebPod("pinned", "w1")
		whole := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("64Mi")}
		pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: whole, Limits: whole}
		_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
		cluster.Check(t, err)
		mendExpectFile(t, w1, mendCPUState, string(c.RunPod(t, "pinned", "w1").UID))
	}

	c.RunPod(t, "plain", "w1")
	c.Change(t, "config", "set", "kubelet.config.cpuManagerPolicy=static", "kubelet.config.kubeReserved={cpu: 100m, memory: 100Mi}",
		settings+"extraArgs=[--memory-manager-policy=Static, '--reserved-memory=0:memory=100Mi']")
	expectDrained("plain")
	mendExpectFile(t, c.Node(t, "c1"), mendCPUState, "static")
	mendExpectFile(t, w1, mendMemoryState, "Static")
	runPinned()

	// This kubelet runs, and writes checkpoints that the one before it would refuse. Then the gate fails.
	_, err := c.TryCtl(t.Context(), "config", "set", "--yes", settings+"config={cpuManagerPolicy: none, maxPods: 1}", settings+"extraArgs=[]")
	if err == nil || cluster.Contains(err.Error(), "w1 is drained", "room for 1 pods", "rolled back") != nil {
		t.Fatalf("a change that leaves no room for pods gave: %v", err)
	}
	expectDrained("pinned")
	mendExpectFile(t, w1, mendCPUState, "static")
	mendExpectFile(t, w1, mendMemoryState, "Static")
	if log := w1.ReadFile(t, "/var/log/nodelet.log"); strings.Contains(log, "the kubelet is not running") {
		t.Error("a kubelet exited on the way")
	}
}

func mendPowerCut(t *testing.T, c *cluster.Cluster) {
	w1 := c.Node(t, "w1")
	mendExpectFile(t, w1, bundle.KubeletClientCertificate, "PRIVATE KEY")
	w1.PowerOff(t)
	certificates, err := filepath.Glob(w1.Path(bundle.KubeletDir + "/pki/kubelet-client-2*.pem"))
	cluster.Check(t, err)
	for _, path := range append(certificates, w1.Path(bundle.KubeletKubeconfig), w1.Path(render.KubeletServingFile)) {
		info, err := os.Stat(path)
		cluster.Check(t, err)
		cluster.Check(t, os.Truncate(path, info.Size()-100))
	}
	w1.WriteFile(t, mendMemoryState, "")
	w1.WriteFile(t, bundle.KubeletDir+"/pods/0a1b2c3d/userns", "")
	w1.WriteFile(t, bundle.KubeletDir+"/device-plugins/kubelet_internal_checkpoint", "")
	w1.WriteFile(t, bundle.KubeletDir+"/allocated_pods_state", "\x00\x00\x00\x00")
	// These are JSON, so only the kubelet can tell that they are wrong.
	for _, name := range []string{"actuated_pods_state", "dra_manager_state"} {
		w1.WriteFile(t, bundle.KubeletDir+"/"+name, `{"data":"{}","checksum":1}`)
	}
	w1.WriteFile(t, mendCPUState, `{"policyName":"static","defaultCpuSet":"0-999","checksum":1}`)
	w1.PowerOn(t)
	cluster.Within(t, *mendPatience, "the repairs to be reported", func() error {
		return cluster.Contains(c.Ctl(t, "node", "describe", "w1"), mendCPUState, mendMemoryState, "/userns", bundle.KubeletClientCertificate)
	})
	mendExpectWorking(t, c)
	c.RunPod(t, "after-the-cut", "w1")
	c.Kubectl(t, "logs", "after-the-cut")
}

func mendLostCredentials(t *testing.T, c *cluster.Cluster) {
	c1, w1 := c.Node(t, "c1"), c.Node(t, "w1")
	mendExpectFile(t, w1, bundle.KubeletClientCertificate, "PRIVATE KEY")
	c1.WriteFile(t, bundle.KubeletKubeconfig, "apiVersion: v1\nclusters:\n")
	cluster.Check(t, os.RemoveAll(w1.Path(bundle.KubeletDir+"/pki")))
	mendExpectFile(t, c1, bundle.KubeletKubeconfig, "client-certificate")
	mendExpectFile(t, w1, bundle.KubeletClientCertificate, "PRIVATE KEY")
	mendExpectWorking(t, c)
}

func mendDeletedNodes(t *testing.T, c *cluster.Cluster) {
	before := []*corev1.Node{c.ExpectReady(t, "w1"), c.ExpectReady(t, "c1")}
	c.Kubectl(t, "delete", "node", "w1", "c1")
	for _, was := range before {
		took := cluster.Within(t, *mendPatience, "the Node "+was.Name, func() error {
			now, err := c.Kube.CoreV1().Nodes().Get(t.Context(), was.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			describe := func(n *corev1.Node) string {
				ours := slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady })
				return fmt.Sprint(n.Labels, ours, n.Spec.PodCIDRs)
			}
			if describe(now) != describe(was) {
				return fmt.Errorf("it has %s, and had %s", describe(now), describe(was))
			}
			return nil
		})
		t.Logf("%s was back after %.0f s more", was.Name, took.Seconds())
	}
	c.ExpectService(t, "across", "w1", "c1")
}

const mendNoNodes = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: no-nodes}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [nodes]}]},
  validations: [{expression: "false", message: the cluster is full}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: no-nodes},
  spec: {policyName: no-nodes, validationActions: [Deny]}}`

func mendRefusedNode(t *testing.T, c *cluster.Cluster) {
	const path = "/root/no-nodes.yaml"
	// Without this line, kubectl takes the file for JSON.
	c.Node(t, "c1").WriteFile(t, path, "---\n"+mendNoNodes)
	c.Kubectl(t, "apply", "-f", path)
	defer mendExpectWorking(t, c)
	defer c.Kubectl(t, "delete", "-f", path)
	c.Kubectl(t, "delete", "node", "w1")
	cluster.Within(t, *mendPatience, "the status to quote the refusal", func() error {
		status, _ := c.TryCtl(t.Context(), "status")
		return cluster.Contains(status, "cannot register", "the cluster is full")
	})
}

func mendResolver(t *testing.T, c *cluster.Cluster) {
	const resolvConf = "/etc/resolv.conf"
	w1 := c.Node(t, "w1")
	upstream := w1.ReadFile(t, resolvConf)

	w2 := c.AddHost(t, "w2", 22)
	w2.WriteFile(t, resolvConf, "nameserver 127.0.0.1\n")
	_, err := w2.Try(t.Context(), "nodelet", c.JoinArgs(w2, c.WorkerToken(t, ""))...)
	c.RemoveHost(t, w2)
	if err == nil {
		t.Error("a host whose only resolver is 127.0.0.1 has joined")
		c.Ctl(t, "node", "remove", "w2", "--yes")
	} else if err := cluster.Contains(err.Error(), "127.0.0.1", "components.coredns.forward"); err != nil {
		t.Error(err)
	}

	// With a second server there is something to give pods.
	w1.WriteFile(t, resolvConf, "nameserver 127.0.0.1\n"+upstream)
	mendExpectFile(t, w1, bundle.KubeletConfig, "resolvConf")
	mendExpectWorking(t, c)
	pod := cluster.WebPod("like-coredns", "w1")
	pod.Spec.DNSPolicy = corev1.DNSDefault
	_, err = c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), pod, metav1.CreateOptions{})
	cluster.Check(t, err)
	c.RunPod(t, pod.Name, "w1")
	given := w1.Must(t, "sh", "-c",
		`for p in /proc/[0-9]*; do if grep -qs 'like-[c]oredns' $p/cmdline; then cat $p/root/etc/resolv.conf; fi; done`)
	if strings.Contains(given, "127.0.0.1") || !strings.Contains(given, upstream) {
		t.Errorf("a pod with the host's resolvers got:\n%s", given)
	}

	// With none, the status names the cause and a fix that works.
	w1.WriteFile(t, resolvConf, "nameserver 127.0.0.1\n")
	cluster.Within(t, *mendPatience, "the status to name the resolver", func() error {
		status, _ := c.TryCtl(t.Context(), "status")
		return cluster.Contains(status, "resolver on w1", "127.0.0.1", "loop", "components.coredns.forward")
	})
	mendExpectWorking(t, c)
	c.Kubectl(t, "-n", "kube-system", "delete", "pods", "-l", "k8s-app=kube-dns", "--field-selector", "spec.nodeName=w1", "--wait=false")
	cluster.Within(t, *mendPatience, "CoreDNS to find the loop", func() error {
		logs, _ := c.TryKubectl(t.Context(), "-n", "kube-system", "logs", "-l", "k8s-app=kube-dns", "--ignore-errors")
		return cluster.Contains(logs, "plugin/loop")
	})
	gateway, _ := c.Lab.Gateway()
	c.Change(t, "config", "set", fmt.Sprintf("components.coredns.forward=[%s]", gateway))
	c.Wait(t, 2)
	if status := c.Ctl(t, "status"); strings.Contains(status, "127.0.0.1") {
		t.Errorf("the status still blames the resolver:\n%s", status)
	}
}

// mendRemoval removes a host that cannot hear of it. It still reaches Kubernetes, and finds its Node gone.
func mendRemoval(t *testing.T, c *cluster.Cluster) {
	w1 := c.Node(t, "w1")
	w1.Must(t, "nft", "add table inet cut; add chain inet cut out { type filter hook output priority 0; }; "+
		"add rule inet cut out tcp dport 7443 drop; add chain inet cut in { type filter hook input priority 0; }; "+
		"add rule inet cut in tcp sport 7443 drop")
	starts := func() int { return strings.Count(w1.ReadFile(t, "/var/log/nodelet.log"), "started the kubelet") }
	before := starts()
	c.Ctl(t, "node", "remove", "w1", "--yes")
	mendExpectFile(t, w1, "/var/log/nodelet.log", "stays so until the leader")
	if _, err := c.Kube.CoreV1().Nodes().Get(t.Context(), "w1", metav1.GetOptions{}); !apierrors.IsNotFound(err) || starts() != before {
		t.Errorf("the kubelet of a removed host started %d times, and a look for its Node gave %v", starts()-before, err)
	}
}
