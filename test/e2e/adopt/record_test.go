//go:build lab

package adopt

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/e2e/kubeadm"
)

const (
	// recordedKubeconfig is a copy of kubeadm's, on the first controller.
	recordedKubeconfig = "/root/old-admin.conf"
	recordedManifests  = "/etc/kubernetes/manifests/"
	// recordHost lists what kubeadm and the packages put on a host, and who owns what the control plane writes.
	recordHost = `
		kept() {
			find /etc/kubernetes /etc/cni /etc/default/kubelet /usr/lib/systemd/system/kubelet.* /var/lib/kubelet/pki /var/lib/kubelet/*.yaml \
				/var/lib/kubelet/*.env "$@"
		}
		kept -printf '%p %y %m %U:%G %l\n'
		kept -type f -exec sha256sum {} +
		find /etc/systemd -name '*kubelet*' -printf '%p %y %l\n'
		for dir in /var/lib/etcd /var/log/kubernetes/audit; do
			test ! -d $dir || find $dir -type d -printf '%p %m %U:%G\n' -o -printf "a file in $dir %m %U:%G\n"
		done
		systemctl show kubelet -p ActiveState -p UnitFileState -p DropInPaths
		for pid in $(` + recordKubelets + `); do
			grep -o '[^/]*service$' /proc/$pid/cgroup; tr '\0' ' ' </proc/$pid/cmdline; echo
		done`
	recordKubelets = `grep -lsx kubelet /proc/[0-9]*/comm | cut -d/ -f3`
)

// A record is what must outlast an adoption, or come back if it is undone.
type record struct {
	// hosts has the lines of recordHost, kubelets the process IDs, and manifests etcd's, all by host.
	hosts               map[string][]string
	kubelets, manifests map[string]string
	nodes               map[string]recordedNode
	// pods has the UIDs of all but the static ones, and objects the names of much else.
	pods                map[string]types.UID
	objects             []string
	token, frontProxyCA string
}

type recordedNode struct {
	UID     types.UID
	Ranges  []string
	Labels  map[string]string
	Taints  []corev1.Taint
	MaxPods int64
}

func (s *scenario) record(t *testing.T) {
	// A kubelet makes its Lease up to ten seconds after its Node.
	for _, n := range s.Nodes() {
		cluster.Eventually(t, "the Lease of "+n.Name, func() error {
			_, err := s.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), n.Name, metav1.GetOptions{})
			return err
		})
	}
	s.first.WriteFile(t, recordedKubeconfig, s.first.ReadFile(t, kubeadm.AdminKubeconfig))
	s.recorded = record{
		hosts: map[string][]string{}, kubelets: map[string]string{}, manifests: map[string]string{},
		nodes: s.recordNodes(t), pods: s.recordPods(t), objects: s.recordObjects(t),
		token: strings.TrimSpace(s.Kubectl(t, "create", "token", "default", "--duration", "2h")), frontProxyCA: s.recordFrontProxyCA(t),
	}
	for _, n := range s.Nodes() {
		s.recorded.hosts[n.Name], s.recorded.kubelets[n.Name] = recordFiles(t, n), recordKubelet(t, n)
	}
	for _, n := range s.Controllers() {
		s.recorded.manifests[n.Name] = n.ReadFile(t, recordedManifests+"etcd.yaml")
	}
	odd := s.recorded.nodes[s.Workers[len(s.Workers)-1].Name]
	if odd.MaxPods != kubeadm.OddMaxPods || odd.Labels[kubeadm.OddKey] != kubeadm.OddValue || len(odd.Taints) != 1 {
		t.Fatalf("the last worker does not differ: %+v", odd)
	}
}

func recordFiles(t *testing.T, n *cluster.Node) []string {
	return slices.Compact(slices.Sorted(strings.Lines(n.Must(t, "sh", "-c", recordHost))))
}

func recordKubelet(t *testing.T, n *cluster.Node) string {
	return n.Must(t, "sh", "-c", recordKubelets)
}

func (s *scenario) recordNodes(t *testing.T) map[string]recordedNode {
	list, err := s.Kube.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	cluster.Check(t, err)
	nodes := map[string]recordedNode{}
	for _, n := range list.Items {
		nodes[n.Name] = recordedNode{n.UID, n.Spec.PodCIDRs, n.Labels, n.Spec.Taints, n.Status.Capacity.Pods().Value()}
	}
	return nodes
}

func (s *scenario) recordPods(t *testing.T) map[string]types.UID {
	list, err := s.Kube.CoreV1().Pods(metav1.NamespaceAll).List(t.Context(), metav1.ListOptions{LabelSelector: "tier!=control-plane"})
	cluster.Check(t, err)
	pods := map[string]types.UID{}
	for _, pod := range list.Items {
		pods[pod.Name] = pod.UID
	}
	return pods
}

func (s *scenario) recordObjects(t *testing.T) []string {
	const kinds = "namespaces,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,configmaps,services,deployments," +
		"daemonsets,priorityclasses,validatingadmissionpolicies,leases"
	return strings.Fields(s.Kubectl(t, "get", kinds, "--all-namespaces", "-o", "name"))
}

func (s *scenario) recordFrontProxyCA(t *testing.T) string {
	published, err := s.Kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).
		Get(t.Context(), "extension-apiserver-authentication", metav1.GetOptions{})
	cluster.Check(t, err)
	return published.Data["requestheader-client-ca-file"]
}

// expectKubeadmsHosts holds each host's files, owners and units to the record.
func (s *scenario) expectKubeadmsHosts(t *testing.T) {
	t.Helper()
	for _, n := range s.Nodes() {
		if diff := cmp.Diff(s.recorded.hosts[n.Name], recordFiles(t, n)); diff != "" {
			t.Errorf("%s is not as kubeadm left it (-was +is):\n%s", n.Name, diff)
		}
	}
}

// expectNoTrace checks that Eyewall has written nothing to Kubernetes.
func (s *scenario) expectNoTrace(t *testing.T) {
	t.Helper()
	if diff := cmp.Diff(s.recorded.objects, s.recordObjects(t)) + cmp.Diff(s.recorded.nodes, s.recordNodes(t)); diff != "" {
		t.Errorf("Kubernetes has other objects (-was +is):\n%s", diff)
	}
}

// expectSameCluster checks all that the cluster's users hold or rely on, at every apiserver.
func (s *scenario) expectSameCluster(t *testing.T) {
	t.Helper()
	nodes := s.recordNodes(t)
	for _, node := range nodes {
		// The plan says that Nodes get these.
		for _, label := range []string{"eyewall.io/pool", "eyewall.io/node-id", "node.kubernetes.io/controller"} {
			delete(node.Labels, label)
		}
	}
	if diff := cmp.Diff(s.recorded.nodes, nodes) + cmp.Diff(s.recorded.pods, s.recordPods(t)); diff != "" {
		t.Errorf("the Nodes or the pods differ (-was +is):\n%s", diff)
	}
	if ca := s.recordFrontProxyCA(t); ca != s.recorded.frontProxyCA {
		t.Errorf("extension servers are told to trust another front proxy:\n%s", ca)
	}
	for _, n := range s.Controllers() {
		whoami := s.first.Must(t, "kubectl", "--server", "https://"+n.IPv4.String()+":6443", "--insecure-skip-tls-verify",
			"--token", s.recorded.token, "auth", "whoami")
		cluster.Check(t, cluster.Contains(whoami, "system:serviceaccount:default:default"))
		s.expectServes(t, n, recordedKubeconfig, kubeadm.EncryptedPrefix)
	}
}

// expectServes tries one controller's apiserver under the extra name, and sees a new Secret in its audit log and in its etcd.
func (s *scenario) expectServes(t *testing.T, n *cluster.Node, kubeconfig, encryptedPrefix string) {
	t.Helper()
	server := "https://" + n.IPv4.String() + ":6443"
	kubectl := func(args ...string) string {
		t.Helper()
		flags := []string{"--kubeconfig", kubeconfig, "--server", server, "--tls-server-name", kubeadm.ExtraName}
		return s.first.Must(t, "kubectl", append(flags, args...)...)
	}
	poller := "daemonset/service-from-" + s.Workers[len(s.Workers)-1].Name
	cluster.Check(t, cluster.Contains(kubectl("logs", poller), "ok 10\n"))
	cluster.Check(t, cluster.Contains(kubectl("exec", poller, "--", "probe", "get", "http://"+loadWeb), loadWeb+" "))

	name := "new-" + strings.ToLower(rand.Text())
	kubectl("create", "secret", "generic", name, "--from-literal", "value="+loadPassword)
	stored := regexp.MustCompile(`(?s)/registry/secrets/default/` + name + `.{1,4}` + encryptedPrefix)
	cluster.Within(t, cluster.MaxStall, "the Secret in the audit log and in etcd on "+n.Name, func() error {
		if !strings.Contains(n.ReadFile(t, kubeadm.AuditLog), name) {
			return fmt.Errorf("%s lacks %s", kubeadm.AuditLog, name)
		}
		paths, err := filepath.Glob(n.Path("/var/lib/etcd/member/wal/*.wal"))
		cluster.Check(t, err)
		found := false
		for _, path := range paths {
			wal, err := os.ReadFile(path)
			cluster.Check(t, err)
			if found = found || stored.Match(wal); bytes.Contains(wal, []byte(loadPassword)) {
				t.Errorf("%s on %s has a Secret in the clear", filepath.Base(path), n.Name)
			}
		}
		if !found {
			return fmt.Errorf("etcd does not have it under %s", encryptedPrefix)
		}
		return nil
	})

	anonymous := &http.Client{Timeout: cluster.MaxStall, Transport: &http.Transport{
		DialContext: s.Lab.DialContext, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true,
	}}
	response, err := anonymous.Get(server + "/healthz")
	cluster.Check(t, err)
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Errorf("a load balancer's check of %s gets %s", n.Name, response.Status)
	}
}

// expectAdopted checks that Eyewall runs every host, and has kept each of kubeadm's files.
func (s *scenario) expectAdopted(t *testing.T) {
	t.Helper()
	s.Wait(t, len(s.Nodes()))
	s.expectSameCluster(t)
	for _, n := range s.Nodes() {
		// An upgrade of its package would try this.
		n.Must(t, "systemctl", "restart", "kubelet")
		if unit := n.Must(t, "systemctl", "show", "kubelet", "-p", "ActiveState"); unit != "ActiveState=inactive\n" {
			t.Errorf("kubeadm's kubelet on %s can start: %s", n.Name, unit)
		}
		kept := n.Must(t, "sh", "-c", `find /etc /usr/lib/systemd/system /var/lib/kubelet /var/lib/eyewall-adoption -xdev `+
			`\( -path '*kube*' -o -path '*cni*' \) -type f -not -path '/var/lib/kubelet/pods/*' -exec sha256sum {} +`)
		kept = strings.ReplaceAll(kept, "/var/lib/eyewall-adoption", "")
		for _, line := range s.recorded.hosts[n.Name] {
			if isDigest := !strings.HasPrefix(line, "/") && strings.Contains(line, "  /"); isDigest && !strings.Contains(kept, line) {
				t.Errorf("%s has lost the file %s", n.Name, line)
			}
		}
	}
	for _, n := range s.Controllers() {
		if !s.isMoving(n) {
			t.Errorf("%s still has kubeadm's etcd", n.Name)
		}
	}
	again := s.first.Must(t, "sh", "-ec", "ctl adopt --yes 2>&1")
	cluster.Check(t, cluster.Contains(again, "adopted from kubeadm already"))
}

// isMoving reports whether a controller no longer has kubeadm's manifest of etcd.
func (s *scenario) isMoving(n *cluster.Node) bool {
	manifest, _ := os.ReadFile(n.Path(recordedManifests + "etcd.yaml")) // for a moment there is none
	return string(manifest) != s.recorded.manifests[n.Name]
}
