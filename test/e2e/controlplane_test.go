//go:build lab

package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

func controlPlane() []string {
	return []string{bundle.APIServer, bundle.ControllerManager, bundle.Scheduler}
}

func staticControlPlane(t *testing.T, c *cluster.Cluster) {
	for _, name := range controlPlane() {
		pod := expectPodsOn(t, c, name, "c1")[0]
		if source := pod.Annotations["kubernetes.io/config.source"]; source != "file" {
			t.Errorf("%s comes from %q, want a file", name, source)
		}
		for _, volume := range pod.Spec.Volumes {
			if volume.HostPath == nil {
				t.Errorf("the volume %s of %s is no host path", volume.Name, name)
			}
		}
		expectText(t, c.Kubectl(t, "-n", system, "logs", pod.Name), "Serving securely")
	}
	for _, name := range []string{bundle.ControllerManager, bundle.Scheduler} {
		lease, err := c.Kube.CoordinationV1().Leases(system).Get(t.Context(), name, metav1.GetOptions{})
		cluster.Check(t, err)
		expectText(t, *lease.Spec.HolderIdentity, "c1_")
	}
}

func confinedControlPlane(t *testing.T, c *cluster.Cluster) {
	c1 := c.Node(t, "c1")
	// A sandbox around the whole lab may have put filters on every process.
	filters := regexp.MustCompile(`Seccomp_filters:\t\d+`)
	unconfined := filters.FindString(procFile(t, c1, "nodelet", "status"))
	for _, name := range controlPlane() {
		status := procFile(t, c1, name, "status")
		expectText(t, status, "Seccomp:\t2\n")
		if unconfined != "" && filters.FindString(status) == unconfined {
			t.Errorf("%s has no seccomp filter of its own", name)
		}
		if !regexp.MustCompile(`\nUid:(\t[1-9]\d*){4}\n`).MatchString(status) {
			t.Errorf("%s runs as root:\n%s", name, status)
		}
	}
}

func systemTrust(t *testing.T, c *cluster.Cluster) {
	for _, name := range append(controlPlane(), "kube-proxy") {
		mounts := procFile(t, c.Node(t, "c1"), name, "mountinfo")
		expectText(t, mounts, " /etc/ssl/certs ro,", " /etc/pki ro,")
		if name != "kube-proxy" {
			expectText(t, mounts, " /usr/share ro,", " /etc/ca-certificates ro,")
		}
	}
}

func controllerPlacement(t *testing.T, c *cluster.Cluster) {
	const taint = "node-role.kubernetes.io/controller:NoSchedule"
	for _, selector := range []string{"node.kubernetes.io/controller=true", "node-role.kubernetes.io/control-plane"} {
		if got := c.Kubectl(t, "get", "nodes", "-l", selector, "-o", "name"); got != "node/c1\n" {
			t.Errorf("%s selects %q", selector, got)
		}
	}
	for _, n := range c.Nodes() {
		if taints := taintsOf(c.ExpectReady(t, n.Name)); slices.Contains(taints, taint) != (n.Name == "c1") {
			t.Errorf("%s has the taints %v", n.Name, taints)
		}
	}
	if strings.Contains(c.Kubectl(t, "get", "nodes,pods", "-A", "-o", "yaml"), "node-role.kubernetes.io/master") {
		t.Error("a Node or a pod mentions node-role.kubernetes.io/master")
	}

	pods := c.Kube.CoreV1().Pods(metav1.NamespaceDefault)
	pod := cluster.WebPod("intolerant", "c1")
	pod.Spec.Tolerations = nil
	_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
	cluster.Check(t, err)
	cluster.Eventually(t, "the scheduler to keep a plain pod off the controller", func() error {
		pod, err := pods.Get(t.Context(), pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return cluster.Contains(fmt.Sprint(pod.Status.Conditions), corev1.PodReasonUnschedulable, "untolerated taint")
	})
	cluster.Check(t, pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
}

// behindBalancer expects the cluster file to name the host lb, which relays port 443 to the controller.
func behindBalancer(t *testing.T, c *cluster.Cluster) {
	lb, w1 := c.Node(t, "lb"), c.Node(t, "w1")
	server := "server: https://" + lb.IPv4.String() + ":443\n"
	admin := c.Ctl(t, "kubeconfig", "admin")
	for _, kubeconfig := range []string{admin, w1.ReadFile(t, bundle.BootstrapKubeconfig), w1.ReadFile(t, bundle.KubeletKubeconfig)} {
		if !strings.Contains(kubeconfig, server) {
			t.Errorf("a kubeconfig lacks %q", server)
		}
	}
	expectText(t, procFile(t, c.Node(t, "c1"), bundle.APIServer, "cmdline"), "--secure-port=6443\x00")
	sockets := w1.Must(t, "ss", "-Htna")
	expectText(t, sockets, lb.IPv4.String()+":443")
	if strings.Contains(sockets, c.Node(t, "c1").IPv4.String()+":6443") || strings.Contains(sockets, ":7445 ") {
		t.Errorf("w1 goes around the load balancer:\n%s", sockets)
	}

	c.RunPod(t, "web", "w1")
	w1.WriteFile(t, "/root/admin", admin)
	expectText(t, w1.Must(t, "kubectl", "--kubeconfig", "/root/admin", "exec", "web", "--", "probe", "lookup", "localhost"), "127.0.0.1")
}

const auditConfig = `
apiServer:
  extraArgs:
    - --audit-policy-file=/etc/kubernetes/extra/audit.yaml
    - --audit-log-path=/var/log/audit/audit.log
  extraFiles:
    - name: audit.yaml
      content: |
        apiVersion: audit.k8s.io/v1
        kind: Policy
        rules: [{level: Metadata, verbs: [create], resources: [{group: "", resources: [configmaps]}]}]
  extraVolumes:
    - {hostPath: /var/log/kubernetes/audit, mountPath: /var/log/audit}
  extraEnv: {GOGC: "110"}
`

func auditLog(t *testing.T, c *cluster.Cluster) {
	c1 := c.Node(t, "c1")
	expectText(t, procFile(t, c1, bundle.APIServer, "environ"), "GOGC=110\x00")
	c.Kubectl(t, "create", "configmap", "audited")
	cluster.Eventually(t, "the event in the audit log", func() error {
		events, err := c1.Try(t.Context(), "cat", "/var/log/kubernetes/audit/audit.log")
		return errors.Join(err, cluster.Contains(events, `"name":"audited"`))
	})
}
