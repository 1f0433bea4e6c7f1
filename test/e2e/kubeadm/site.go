package kubeadm

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

// What a Site has that kubeadm's defaults do not.
const (
	// ExtraName is in the apiservers' certificates.
	ExtraName = "api.example.test"
	// AuditLog gets a line for each request about a Secret, on each controller.
	AuditLog = "/var/log/kubernetes/audit/audit.log"
	// EncryptedPrefix begins each Secret in etcd.
	EncryptedPrefix = "k8s:enc:aescbc:v1:key1:"
	// EncryptionKey is that key, in base64.
	EncryptionKey = "dGhlIGxhYiBoYXMgbm8gd2F5IG91dCwgYXQgYWxsLi4="
	// The last worker has the label and the NoSchedule taint OddKey=OddValue, and room for OddMaxPods.
	OddKey     = "dedicated"
	OddValue   = "batch"
	OddMaxPods = 50
)

// The default range of Services would cover the lab's hosts.
const clusterFields = `
networking: {podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/16}
apiServer:
  certSANs: [` + ExtraName + `, 192.0.2.10]
  extraArgs:
    - {name: audit-policy-file, value: /etc/kubernetes/audit-policy.yaml}
    - {name: audit-log-path, value: ` + AuditLog + `}
    - {name: audit-log-maxage, value: "7"}
    - {name: encryption-provider-config, value: /etc/kubernetes/enc/enc.yaml}
  extraVolumes:
    - name: audit
      hostPath: /etc/kubernetes/audit-policy.yaml
      mountPath: /etc/kubernetes/audit-policy.yaml
      readOnly: true
      pathType: File
    - {name: audit-log, hostPath: /var/log/kubernetes/audit, mountPath: /var/log/kubernetes/audit, pathType: DirectoryOrCreate}
    - {name: enc, hostPath: /etc/kubernetes/enc, mountPath: /etc/kubernetes/enc, readOnly: true, pathType: DirectoryOrCreate}
`

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    resources: [{group: "", resources: [secrets]}]
  - level: None
`

const encryption = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - aescbc:
          keys: [{name: key1, secret: ` + EncryptionKey + `}]
      - identity: {}
`

const oddWorker = `
nodeRegistration:
  kubeletExtraArgs: [{name: node-labels, value: ` + OddKey + `=` + OddValue + `}]
  taints: [{key: ` + OddKey + `, value: ` + OddValue + `, effect: NoSchedule}]
patches: {directory: /root/patches}
`

// The unit and the drop-in do what those of the packages kubelet and kubeadm do, under the same paths.
const (
	kubeletUnit = `[Unit]
Description=kubelet
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
StartLimitInterval=0
RestartSec=10

[Install]
WantedBy=multi-user.target
`
	kubeletDropIn = `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf ` +
		`--kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`
)

// A Site is a kubeadm cluster as operators have them: under systemd, with an audit log, encrypted Secrets, more names in its
// certificate, a pod network of its own, and one worker that differs. Its hosts are named and numbered as by cluster.Start.
type Site struct {
	*cluster.Cluster
	// Endpoint is the API's address. With more than one controller it is a load balancer's.
	Endpoint string
	// Balancer is nil with one controller.
	Balancer *Balancer
	Workers  []*cluster.Node
}

// Start returns a Site whose Nodes and pods are ready. Its hosts have nothing of Eyewall's but its images.
func Start(t testing.TB, options cluster.Options, controllers, workers int) *Site {
	t.Helper()
	version := cmp.Or(options.Version, tools.KubernetesVersion())
	options.Systemd, options.Images = true, append(Images(t, version), options.Images...)
	s := &Site{Cluster: cluster.New(t, options)}
	begin := time.Now()
	for i := 1; i <= controllers; i++ {
		n := s.AddHost(t, fmt.Sprint("c", i), 10+i)
		n.MarkController()
		n.WriteFile(t, "/etc/kubernetes/audit-policy.yaml", auditPolicy)
		n.WriteFile(t, "/etc/kubernetes/enc/enc.yaml", encryption)
	}
	for i := 1; i <= workers; i++ {
		s.Workers = append(s.Workers, s.AddHost(t, fmt.Sprint("w", i), 20+i))
	}
	for _, n := range s.Nodes() {
		installPackages(t, n, version)
	}

	config := Config{Version: version, Endpoint: s.Node(t, "c1").IPv4.String() + ":6443", Cluster: clusterFields}
	if controllers > 1 {
		s.Balancer = balance(t, s.Cluster)
		config.Endpoint = s.Balancer.Address
		config.Cluster += "controlPlaneEndpoint: " + config.Endpoint
	}
	if workers > 0 {
		odd := s.Workers[workers-1]
		odd.WriteFile(t, "/root/patches/kubeletconfiguration.yaml", fmt.Sprintln("maxPods:", OddMaxPods))
		config.Join = map[string]string{odd.Name: oddWorker}
	}
	s.Endpoint = config.Endpoint
	Run(t, s.Cluster, config, s.Controllers(), s.Workers)
	s.Kubectl(t, "-n", metav1.NamespaceSystem, "scale", "deployment/coredns", "--replicas", "0")
	s.ConnectPods(t)
	s.spreadDNS(t)
	// Each controller has four, each host kube-proxy, and CoreDNS two.
	s.awaitSystemPods(t, 4*controllers+len(s.Nodes())+2)
	t.Logf("kubeadm made %d controllers and %d workers in %s", controllers, workers, time.Since(begin).Round(time.Second))
	return s
}

// spreadDNS starts CoreDNS once every Node can take it. Left alone, both pods land on the first that is ready, and on Kubernetes
// 1.33 and 1.34 any restart of that kubelet then takes both out of their Service for a moment.
func (s *Site) spreadDNS(t testing.TB) {
	t.Helper()
	if len(s.Nodes()) == 2 {
		s.Kubectl(t, "-n", metav1.NamespaceSystem, "patch", "deployment/coredns", "--type", "json", "-p",
			`[{"op": "add", "path": "/spec/template/spec/tolerations/-", "value": {"key": "`+OddKey+`", "operator": "Exists"}}]`)
	}
	for _, n := range s.Nodes() {
		cluster.Eventually(t, n.Name+" to take pods", func() error {
			taints := s.ExpectReady(t, n.Name).Spec.Taints
			if slices.ContainsFunc(taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady }) {
				return fmt.Errorf("it has %v", taints)
			}
			return nil
		})
	}
	s.Kubectl(t, "-n", metav1.NamespaceSystem, "scale", "deployment/coredns", "--replicas", "2")
}

func (s *Site) awaitSystemPods(t testing.TB, want int) {
	t.Helper()
	cluster.Eventually(t, "kubeadm's pods", func() error {
		pods, err := s.Kube.CoreV1().Pods(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		if ready := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !cluster.PodReady(&pod) }); len(ready) != want {
			return fmt.Errorf("%d of %d are ready", len(ready), want)
		}
		return nil
	})
}

func installPackages(t testing.TB, n *cluster.Node, version string) {
	t.Helper()
	Install(t, n, version)
	n.WriteUnit(t, "kubelet.service", kubeletUnit)
	n.WriteUnit(t, "kubelet.service.d/10-kubeadm.conf", kubeletDropIn)
	n.WriteFile(t, "/etc/default/kubelet", "KUBELET_EXTRA_ARGS=\n")
	cluster.Check(t, os.MkdirAll(n.Path("/etc/kubernetes/manifests"), 0o755))
	n.Must(t, "sh", "-ec", `ln -sf "$(command -v kubelet)" /usr/bin/kubelet; systemctl enable kubelet`)
}
