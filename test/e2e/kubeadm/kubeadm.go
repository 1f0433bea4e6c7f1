// Package kubeadm makes clusters in the lab with the real kubeadm, for Eyewall to adopt or be compared with.
package kubeadm

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/tools"
	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// These secrets guard a lab that has no way out, for as long as a test runs.
const (
	token          = "labtok.0000000000000000"
	certificateKey = "0000000000000000000000000000000000000000000000000000000000000000"
)

const (
	// AdminKubeconfig is on every controller.
	AdminKubeconfig = "/etc/kubernetes/admin.conf"
	// Lenient lets kubeadm run on hosts that share the machine's kernel and swap.
	Lenient    = "--ignore-preflight-errors=all"
	configPath = "/root/kubeadm.yaml"
	apiVersion = "kubeadm.k8s.io/v1beta4"
)

// Images returns those that kubeadm asks for. The lab builds them from the same programs as Eyewall's.
func Images(t testing.TB, version string) []string {
	t.Helper()
	program, err := tools.Kubeadm(t.Context(), version)
	cluster.Check(t, err)
	output, err := exec.CommandContext(t.Context(), program, "config", "images", "list", "--kubernetes-version", version).Output()
	cluster.Check(t, err)
	return strings.Fields(string(output))
}

// Install puts kubeadm where its package does.
func Install(t testing.TB, n *cluster.Node, version string) {
	t.Helper()
	program, err := tools.Kubeadm(t.Context(), version)
	cluster.Check(t, err)
	cluster.Check(t, files.Copy(program, n.Path("/usr/bin/kubeadm")))
}

// A Config is what kubeadm is told. Each text is block YAML, with more fields for one of its documents.
type Config struct {
	Version string
	// Endpoint is the address at which the other hosts join.
	Endpoint string
	// Cluster, Kubelet and KubeProxy are for ClusterConfiguration, KubeletConfiguration and KubeProxyConfiguration.
	Cluster, Kubelet, KubeProxy string
	// Join is for the JoinConfiguration of workers, by their names.
	Join map[string]string
}

// Run makes the cluster, and sets c.Kube. It joins workers side by side, and controllers one after another, as kubeadm requires.
func Run(t testing.TB, c *cluster.Cluster, config Config, controllers, workers []*cluster.Node) {
	t.Helper()
	first := controllers[0]
	first.WriteFile(t, configPath, strings.Join([]string{
		document(apiVersion, "InitConfiguration", fmt.Sprintf("bootstrapTokens: [{token: %q}]\ncertificateKey: %q", token, certificateKey)),
		document(apiVersion, "ClusterConfiguration", "kubernetesVersion: "+config.Version, config.Cluster),
		document("kubelet.config.k8s.io/v1beta1", "KubeletConfiguration", block(t, c.Lab.KubeletConfig()), config.Kubelet),
		document("kubeproxy.config.k8s.io/v1alpha1", "KubeProxyConfiguration", block(t, c.Lab.KubeProxyConfig()), config.KubeProxy),
	}, "---\n"))
	output := first.Must(t, "kubeadm", "init", "--config", configPath, "--upload-certs", Lenient)
	discovery := fmt.Sprintf("discovery: {bootstrapToken: {apiServerEndpoint: %q, token: %q, caCertHashes: [%q]}}",
		config.Endpoint, token, regexp.MustCompile(`sha256:\w+`).FindString(output))

	var joins errgroup.Group
	for _, n := range workers {
		n.WriteFile(t, configPath, document(apiVersion, "JoinConfiguration", discovery, config.Join[n.Name]))
		joins.Go(func() error {
			_, err := n.Try(t.Context(), "kubeadm", "join", "--config", configPath, Lenient)
			return err
		})
	}
	for _, n := range controllers[1:] {
		n.WriteFile(t, configPath,
			document(apiVersion, "JoinConfiguration", discovery, fmt.Sprintf("controlPlane: {certificateKey: %q}", certificateKey)))
		n.Must(t, "kubeadm", "join", "--config", configPath, Lenient)
	}
	cluster.Check(t, joins.Wait())
	c.UseKubeconfig(t, first.ReadFile(t, AdminKubeconfig))
}

func document(apiVersion, kind string, fields ...string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\n%s\n", apiVersion, kind, strings.Join(fields, "\n"))
}

func block(t testing.TB, object string) string {
	t.Helper()
	text, err := yaml.JSONToYAML([]byte(object))
	cluster.Check(t, err)
	return string(text)
}
