//go:build lab

package adopt

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/e2e/typhoon"
)

const (
	typhoonFlags = " --from typhoon --terraform-state " + typhoon.StateFile
	// typhoonHost lists what Typhoon put on a host, and what runs of it.
	typhoonHost = `
		kept() { find /etc/kubernetes /etc/etcd /etc/ssl/etcd /etc/systemd/system/kubelet* /etc/systemd/system/etcd* "$@" 2>/dev/null; }
		kept -printf '%p %y %m %U:%G\n'
		kept -type f -exec sha256sum {} +
		find /var/lib/etcd -printf "in etcd's data: %y %U:%G\n" 2>/dev/null
		for unit in kubelet.path kubelet etcd-member; do echo $unit $(systemctl is-active $unit) $(systemctl is-enabled $unit); done
		pgrep -ax 'kubelet|etcd' | cut -d' ' -f2`
)

type typhoonScenario struct {
	*scenario
	hosts          map[string][]string
	authentication map[string]string
	peer           tls.Certificate
}

func TestAdoptTyphoon(t *testing.T) {
	if testing.Short() {
		t.Skip("make e2e-adopt runs it")
	}
	s := &typhoonScenario{scenario: &scenario{Site: typhoon.Start(t, cluster.Options{Name: "storm"}, 3, 1)}}
	defer hold(t, s.Cluster)
	s.first = s.Node(t, "c1")
	s.loadByName(t, s.first.ReadFile(t, typhoon.AdminKubeconfig))
	var err error
	s.peer, err = tls.LoadX509KeyPair(s.first.Path("/etc/ssl/etcd/etcd/peer.crt"), s.first.Path("/etc/ssl/etcd/etcd/peer.key"))
	cluster.Check(t, err)
	s.startWorkload(t)
	s.hosts, s.authentication = s.listHosts(t), s.readAuthentication(t)
	s.recorded.nodes, s.recorded.pods = s.recordNodes(t), s.recordPods(t)
	s.steps(t,
		scenarioStep{"the commands", s.enrol},
		scenarioStep{"an abort", s.abort},
		scenarioStep{"the adoption", s.adopt},
		scenarioStep{"the CAs", s.outliveAuthorities},
		scenarioStep{"CoreDNS and kube-proxy", s.takeOverComponents},
	)
}

// loadByName gives the reader and the writer a client that tries each address of the API's name in turn.
func (s *typhoonScenario) loadByName(t *testing.T, kubeconfig string) {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	cluster.Check(t, err)
	config.QPS, config.Timeout = -1, 2*cluster.MaxStall
	config.Dial = func(ctx context.Context, network, _ string) (conn net.Conn, err error) {
		for _, n := range s.Controllers() {
			if conn, err = s.Lab.DialContext(ctx, network, n.IPv4.String()+":6443"); err == nil {
				break
			}
		}
		return conn, err
	}
	client, err := kubernetes.NewForConfig(config)
	cluster.Check(t, err)
	s.client.Store(client)
}

func (s *typhoonScenario) listHosts(t *testing.T) map[string][]string {
	hosts := map[string][]string{}
	for _, n := range s.Nodes() {
		hosts[n.Name] = slices.Compact(slices.Sorted(strings.Lines(n.Must(t, "sh", "-c", typhoonHost))))
	}
	return hosts
}

// readAuthentication returns what extension servers are told of the front proxy, whose name in Typhoon they must go on admitting.
func (s *typhoonScenario) readAuthentication(t *testing.T) map[string]string {
	published, err := s.Kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).
		Get(t.Context(), "extension-apiserver-authentication", metav1.GetOptions{})
	cluster.Check(t, err)
	const allowed = "requestheader-allowed-names"
	if names := published.Data[allowed]; names != "[]" && !strings.Contains(names, `"kube-apiserver"`) {
		t.Errorf("extension servers admit only %s", names)
	}
	delete(published.Data, allowed)
	return published.Data
}

func (s *typhoonScenario) expectTyphoons(t *testing.T) {
	t.Helper()
	if diff := cmp.Diff(s.hosts, s.listHosts(t)) + cmp.Diff(s.authentication, s.readAuthentication(t)) +
		cmp.Diff(s.recorded.nodes, s.recordNodes(t)); diff != "" {
		t.Errorf("the cluster is not as Typhoon left it (-was +is):\n%s", diff)
	}
}

func (s *typhoonScenario) enrol(t *testing.T) {
	run := func(n *cluster.Node, line string) string { return n.Must(t, "sh", "-ec", "exec 2>&1; cd /root; "+line) }
	s.underLoad(t, "the commands before ctl adopt", loadLimits{}, func() {
		for _, n := range s.Nodes() {
			n.InstallWithUnits(t)
		}
		cluster.Check(t, cluster.Contains(run(s.first, "! controlplane-d adopt --plan --from typhoon >/dev/null"), "--terraform-state"))
		t.Log(run(s.first, "controlplane-d adopt --plan"+typhoonFlags+" >cluster.yaml; cat cluster.yaml"))
		cluster.Check(t, cluster.Contains(s.first.ReadFile(t, "/root/cluster.yaml"), "name: storm", "10.3.0.0/16", "storm"+typhoon.Zone))
		run(s.first, "controlplane-d adopt -f cluster.yaml"+typhoonFlags+"; rm "+typhoon.StateFile)
		both := "systemctl enable --now " + cluster.ControlPlaneUnit + " " + cluster.NodeletUnit
		run(s.first, both)
		s.Leader(t)
		join := func(program, role string) string {
			token := strings.TrimSpace(s.first.Must(t, "ctl", "join-token", "create", "--role", role))
			return fmt.Sprintf("%s join --adopt --server %s:7443 --token %s; ", program, s.first.IPv4, token)
		}
		for _, n := range s.Controllers()[1:] {
			run(n, join("controlplane-d", "controller")+both)
		}
		for _, n := range s.Workers {
			run(n, join("nodelet", "worker")+"systemctl enable --now "+cluster.NodeletUnit)
		}
		t.Log(run(s.first, "ctl adopt --plan"))
	})
	s.expectTyphoons(t)
}

// abort comes once one controller has moved and the next is moving.
func (s *typhoonScenario) abort(t *testing.T) {
	s.underLoad(t, "half an adoption and its abort", loadLimits{restarts: controlPlanePrograms()}, func() {
		id := s.begin(t, "adopt")
		cluster.Eventually(t, "Eyewall's etcd on two controllers", func() error {
			unmoved := slices.DeleteFunc(s.Controllers(), func(n *cluster.Node) bool {
				_, err := os.Stat(n.Path(bundle.ManifestPath(bundle.Etcd)))
				return err == nil
			})
			if len(unmoved) > 1 {
				return fmt.Errorf("%d lack it", len(unmoved))
			}
			return nil
		})
		s.change(t, "operation", "abort")
		s.await(t, id, pb.OperationState_OPERATION_STATE_REVERTED)
	})
	s.expectTyphoons(t)
}

func (s *typhoonScenario) adopt(t *testing.T) {
	// The rotations that follow at once restart the same programs.
	s.underLoad(t, "the adoption", loadLimits{restarts: controlPlanePrograms()}, func() {
		cluster.Check(t, cluster.Contains(s.peerURLs(t), "https://storm-etcd0"+typhoon.Zone+":2380"))
		s.change(t, "adopt")
	})
	peers := s.peerURLs(t)
	for _, n := range s.Controllers() {
		cluster.Check(t, cluster.Contains(peers, fmt.Sprintf("https://%s:2380", n.IPv4)))
	}
	if strings.Contains(peers, typhoon.Zone+":2380") {
		t.Errorf("a peer still has a name: %s", peers)
	}
	for _, n := range s.Nodes() {
		if left := n.Must(t, "runc", "--root", "/run/docker", "list", "--quiet"); left != "" {
			t.Errorf("%s still runs Typhoon's %s", n.Name, left)
		}
	}
	for name, node := range s.recordNodes(t) {
		if was := s.recorded.nodes[name]; node.UID != was.UID || !cmp.Equal(node.Ranges, was.Ranges) || !cmp.Equal(node.Taints, was.Taints) {
			t.Errorf("the Node %s was %+v and is %+v", name, was, node)
		}
	}
	if diff := cmp.Diff(s.recorded.pods, s.recordPods(t)); diff != "" {
		t.Errorf("the pods differ (-was +is):\n%s", diff)
	}
}

// peerURLs asks etcd for its members, as a peer with Typhoon's certificate does.
func (s *typhoonScenario) peerURLs(t *testing.T) string {
	client := &http.Client{Timeout: cluster.MaxStall, Transport: &http.Transport{
		DialContext: s.first.DialContext, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{s.peer}},
	}}
	var members []byte
	cluster.Within(t, 6*cluster.MaxStall, "etcd's members", func() error {
		response, err := client.Get(fmt.Sprintf("https://%s:%d/members", s.first.IPv4, bundle.EtcdPeerPort))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		members, err = io.ReadAll(response.Body)
		return err
	})
	return string(members)
}

// outliveAuthorities sees the leader replace the CAs unasked, and then ends the overlaps, which would last for weeks.
func (s *typhoonScenario) outliveAuthorities(t *testing.T) {
	s.underLoad(t, "the rotations", loadLimits{restarts: controlPlanePrograms()}, func() {
		for _, n := range s.Controllers() {
			for _, port := range []int{bundle.APIServerPort, bundle.EtcdClientPort} {
				cluster.Within(t, operationLimit, "a certificate that outlasts Typhoon's CAs", func() error {
					return servesForLong(t.Context(), n, port)
				})
			}
		}
		cluster.Within(t, operationLimit, "a new aggregation CA", func() error {
			if s.readAuthentication(t)["requestheader-client-ca-file"] == s.authentication["requestheader-client-ca-file"] {
				return fmt.Errorf("there is only Typhoon's:\n%s", s.Ctl(t, "operation", "list"))
			}
			return nil
		})
		t.Log(s.Ctl(t, "operation", "list"))
		s.loadByName(t, s.Ctl(t, "kubeconfig", "admin"))
		s.Connect(t)
		for _, name := range []string{"aggregation", "etcd", "kubernetes"} {
			s.change(t, "rotate", "ca", name, "--keep-old", "1s")
		}
	})
	s.Wait(t, len(s.Nodes()))
	published := s.readAuthentication(t)
	for _, file := range []string{"client-ca-file", "requestheader-client-ca-file"} {
		if published[file] == "" || strings.Contains(published[file], strings.TrimSpace(s.authentication[file])) {
			t.Errorf("%s still has Typhoon's CA:\n%s", file, published[file])
		}
	}
	s.ExpectService(t, "afterwards", "c1", "w1")
}

func servesForLong(ctx context.Context, n *cluster.Node, port int) error {
	conn, err := n.DialContext(ctx, "tcp", fmt.Sprint(n.IPv4, ":", port))
	if err != nil {
		return err
	}
	defer conn.Close()
	var leaf *x509.Certificate
	// etcd ends the handshake for want of a client's certificate, but only after it has shown its own.
	err = tls.Client(conn, &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		leaf = state.PeerCertificates[0]
		return nil
	}}).HandshakeContext(ctx)
	switch {
	case leaf == nil:
		return err
	case time.Until(leaf.NotAfter) <= typhoon.LifeLeft:
		return fmt.Errorf("%s:%d has one of %s until %s", n.Name, port, leaf.Issuer, leaf.NotAfter)
	}
	return nil
}
