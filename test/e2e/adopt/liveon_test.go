//go:build lab

package adopt

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/e2e/kubeadm"
)

// The adopted cluster starts at the older version, where kubeadm pins etcd 3.5.
const adoptedVersion, upgradedVersion = "v1.33.4", "v1.34.3"

// TestAdoptAndLiveOn adopts with no failed request, and then treats the cluster like any other.
func TestAdoptAndLiveOn(t *testing.T) {
	if testing.Short() {
		t.Skip("make e2e-adopt runs it")
	}
	s := newScenario(t, cluster.Options{Name: "adopt", Version: adoptedVersion, UpgradeTo: upgradedVersion}, 3, 2)
	defer hold(t, s.Cluster)
	s.prepare(t)
	s.underLoad(t, "the adoption", loadLimits{restarts: controlPlanePrograms()}, func() { s.change(t, "adopt") })
	s.expectAdopted(t)
	s.steps(t,
		scenarioStep{"CoreDNS and kube-proxy", s.takeOverComponents},
		scenarioStep{"a change", s.changeKubelets},
		scenarioStep{"a new worker", s.addWorker},
		scenarioStep{"a backup", s.backUp},
		scenarioStep{"rotate the eyewall CA", func(t *testing.T) { s.rotate(t, "ca", "eyewall") }},
		scenarioStep{"rotate the etcd CA", s.rotateEtcdCA},
		scenarioStep{"rotate the aggregation CA", s.rotateAggregationCA},
		scenarioStep{"rotate the service-account key", s.rotateServiceAccountKey},
		scenarioStep{"rotate the encryption key", s.rotateEncryptionKey},
		scenarioStep{"rotate the kubernetes CA", s.rotateKubernetesCA},
		scenarioStep{"an upgrade", s.upgrade},
	)
}

func (s *scenario) changeKubelets(t *testing.T) {
	s.underLoad(t, "a change", loadLimits{}, func() { s.change(t, "config", "set", "kubelet.config.containerLogMaxFiles=7") })
	for name, node := range s.recorded.nodes {
		settings := s.Kubectl(t, "get", "--raw", "/api/v1/nodes/"+name+"/proxy/configz")
		cluster.Check(t, cluster.Contains(settings, `"containerLogMaxFiles":7`, fmt.Sprintf(`"maxPods":%d`, node.MaxPods)))
	}
}

func (s *scenario) addWorker(t *testing.T) {
	s.underLoad(t, "a new worker", loadLimits{}, func() {
		n := s.AddHost(t, "w3", 23)
		n.InstallWithUnits(t)
		n.Must(t, "nodelet", s.JoinArgs(n, s.WorkerToken(t, ""))...)
		n.Must(t, "systemctl", "enable", "--now", cluster.NodeletUnit)
		s.ConnectPods(t)
		s.Wait(t, len(s.Nodes()))
		s.ExpectService(t, "from-w3", "w3", "w1")
	})
	s.Kubectl(t, "delete", "pods", "from-w3", "from-w3-client")
}

func (s *scenario) backUp(t *testing.T) {
	s.first.WriteFile(t, "/root/passphrase", "a passphrase for the lab\n")
	s.first.Must(t, "ctl", "backup", "/root/backup.age", "--passphrase-file", "/root/passphrase")
	t.Log(s.first.Must(t, "ctl", "backup", "verify", "/root/backup.age", "--passphrase-file", "/root/passphrase"))
}

func (s *scenario) rotate(t *testing.T, args ...string) {
	args = append([]string{"rotate"}, args...)
	s.underLoad(t, "the rotation", loadLimits{restarts: controlPlanePrograms()}, func() { s.change(t, args...) })
}

// tryInherited asks a server on the first controller for a path, with one of kubeadm's client certificates.
func (s *scenario) tryInherited(t *testing.T, certificate string, port int, path string) error {
	pair := "/var/lib/eyewall-adoption/etc/kubernetes/pki/" + certificate
	_, err := s.first.Try(t.Context(), "kubectl", "--server", fmt.Sprintf("https://%s:%d", s.first.IPv4, port), "--insecure-skip-tls-verify",
		"--client-certificate", pair+".crt", "--client-key", pair+".key", "get", "--raw", path)
	return err
}

// expectRetires checks that a credential works until the rotation, and is refused after it.
func expectRetires(t *testing.T, try func() error, refusal string, rotate func()) {
	t.Helper()
	cluster.Check(t, try())
	rotate()
	// An apiserver remembers a good token for ten seconds.
	cluster.Within(t, 3*cluster.MaxStall, "kubeadm's credential to be refused", func() error {
		return cluster.Contains(fmt.Sprint(try()), refusal)
	})
}

func (s *scenario) rotateEtcdCA(t *testing.T) {
	try := func() error { return s.tryInherited(t, "apiserver-etcd-client", bundle.EtcdClientPort, "/version") }
	expectRetires(t, try, "tls: ", func() { s.rotate(t, "ca", "etcd") })
}

func (s *scenario) rotateAggregationCA(t *testing.T) {
	s.rotate(t, "ca", "aggregation")
	if ca := s.recordFrontProxyCA(t); ca == "" || strings.Contains(ca, strings.TrimSpace(s.recorded.frontProxyCA)) {
		t.Errorf("extension servers are told to trust:\n%s", ca)
	}
}

const unauthorized = "You must be logged in"

func (s *scenario) rotateServiceAccountKey(t *testing.T) {
	try := func() error {
		_, err := s.first.Try(t.Context(), "kubectl", "--server", "https://"+s.Endpoint, "--insecure-skip-tls-verify",
			"--token", s.recorded.token, "get", "--raw", "/api")
		return err
	}
	expectRetires(t, try, unauthorized, func() { s.rotate(t, "service-account-key", "--urgent", "--overlap", "10s") })
}

func (s *scenario) rotateEncryptionKey(t *testing.T) {
	s.rotate(t, "encryption-key")
	for _, n := range s.Controllers() {
		if strings.Contains(n.ReadFile(t, bundle.PKIDir+"/"+bundle.APIServer+"/encryption.yaml"), kubeadm.EncryptionKey) {
			t.Errorf("the apiserver on %s still has kubeadm's key", n.Name)
		}
	}
	// A list fails if one Secret cannot be decrypted.
	s.Kubectl(t, "get", "secrets", "--all-namespaces")
}

func (s *scenario) rotateKubernetesCA(t *testing.T) {
	try := func() error {
		_, err := s.first.Try(t.Context(), "kubectl", "--kubeconfig", recordedKubeconfig, "get", "--raw", "/api")
		return err
	}
	expectRetires(t, try, unauthorized, func() {
		s.underLoad(t, "the rotation", loadLimits{restarts: controlPlanePrograms()}, func() {
			id := s.begin(t, "rotate", "ca", "kubernetes", "--keep-old", "10s")
			s.loadWith(t, s.Ctl(t, "kubeconfig", "admin"))
			s.Connect(t)
			s.await(t, id, pb.OperationState_OPERATION_STATE_SUCCEEDED)
		})
	})
}

// upgrade drains each host, so of the workload only the pollers stay.
func (s *scenario) upgrade(t *testing.T) {
	s.Kubectl(t, "create", "poddisruptionbudget", loadWeb, "--selector", "app="+loadWeb, "--min-available", "1")
	mirror := s.ServeKubelet(t, upgradedVersion)
	s.underLoad(t, "the upgrade", loadLimits{restarts: append(controlPlanePrograms(), "coredns", "kube-proxy", loadWeb)}, func() {
		s.change(t, "config", "set", "kubernetesVersion="+upgradedVersion, "kubelet.downloadURL="+mirror)
	})
	s.Wait(t, len(s.Nodes()))
	cluster.Eventually(t, "every part to say the new version", func() error {
		seen := s.Kubectl(t, "get", "nodes,pods", "--all-namespaces", "-o", "jsonpath={..kubeletVersion} {.items[*].spec.containers[*].image}")
		if strings.Contains(seen, adoptedVersion) {
			return fmt.Errorf("something is old: %s", seen)
		}
		return cluster.Contains(seen, "kube-apiserver:"+upgradedVersion)
	})
	s.first.WriteFile(t, "/root/new-admin.conf", s.Ctl(t, "kubeconfig", "admin"))
	for _, n := range s.Controllers() {
		s.expectServes(t, n, "/root/new-admin.conf", "k8s:enc:")
	}
}
