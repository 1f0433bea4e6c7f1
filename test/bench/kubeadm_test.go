//go:build lab

package bench

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/tools"
	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// These secrets guard a lab that has no way out, for a minute.
const (
	kubeadmToken = "benchm.0000000000000000"
	kubeadmKey   = "0000000000000000000000000000000000000000000000000000000000000000"
	// kubeletService does what kubeadm's systemd unit would, and looks far more often.
	kubeletService = `until test -s /var/lib/kubelet/config.yaml -a -s /var/lib/kubelet/kubeadm-flags.env; do sleep 0.05; done
while :; do
  . /var/lib/kubelet/kubeadm-flags.env
  kubelet --config /var/lib/kubelet/config.yaml --kubeconfig /etc/kubernetes/kubelet.conf ` +
		`--bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
  sleep 0.05
done`
)

// kubeadmImages returns those that kubeadm asks for. The lab builds them from the same programs as Eyewall's.
func kubeadmImages(tb testing.TB) []string {
	program, err := tools.Kubeadm(tb.Context(), tools.KubernetesVersion())
	check(tb, err)
	list := exec.CommandContext(tb.Context(), program, "config", "images", "list", "--kubernetes-version", tools.KubernetesVersion())
	output, err := list.Output()
	check(tb, err)
	return strings.Fields(string(output))
}

// prepareKubeadm gives the hosts what kubeadm does not bring: itself, a pod network and a service for the kubelet. None of it is timed.
func prepareKubeadm(tb testing.TB, c *cluster.Cluster) {
	program, err := tools.Kubeadm(tb.Context(), tools.KubernetesVersion())
	check(tb, err)
	subnet := func(n *cluster.Node) string { return fmt.Sprintf("10.20.%d.0/24", n.IPv4.As4()[3]) }
	for _, n := range c.Nodes() {
		check(tb, files.Copy(program, n.Path("/root/kubeadm")))
		n.WriteFile(tb, "/etc/cni/net.d/bench.conflist", fmt.Sprintf(
			`{"name":"bench","cniVersion":"1.0.0","plugins":[{"type":"bridge","isDefaultGateway":true,"ipam":{"type":"host-local","subnet":%q}}]}`,
			subnet(n)))
		for _, other := range c.Nodes() {
			if other != n {
				n.Must(tb, "ip", "route", "add", subnet(other), "via", other.IPv4.String())
			}
		}
		n.Must(tb, "sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
		_, err := n.Host.Start("kubelet", "sh", "-c", kubeletService)
		check(tb, err)
	}
	document := func(group, kind, fields string) string {
		return fmt.Sprintf(`{"apiVersion":%q,"kind":%q,%s}`+"\n---\n", group, kind, fields)
	}
	inner := func(object string) string { return object[1 : len(object)-1] }
	c.Node(tb, "c1").WriteFile(tb, "/root/kubeadm.yaml",
		document("kubeadm.k8s.io/v1beta4", "InitConfiguration",
			fmt.Sprintf(`"bootstrapTokens":[{"token":%q}],"certificateKey":%q`, kubeadmToken, kubeadmKey))+
			document("kubeadm.k8s.io/v1beta4", "ClusterConfiguration", fmt.Sprintf(
				`"kubernetesVersion":%q,"controlPlaneEndpoint":"10.99.0.11:6443",`+
					`"networking":{"podSubnet":"10.20.0.0/14","serviceSubnet":"10.3.0.0/16"}`, tools.KubernetesVersion()))+
			document("kubelet.config.k8s.io/v1beta1", "KubeletConfiguration", `"cgroupDriver":"cgroupfs",`+inner(c.Lab.KubeletConfig()))+
			document("kubeproxy.config.k8s.io/v1alpha1", "KubeProxyConfiguration", `"mode":"nftables",`+inner(c.Lab.KubeProxyConfig())))
}

// runKubeadm joins workers side by side, and controllers one after another, as kubeadm requires.
func runKubeadm(tb testing.TB, c *cluster.Cluster) {
	const lenient = "--ignore-preflight-errors=all"
	c1 := c.Node(tb, "c1")
	output := c1.Must(tb, "/root/kubeadm", "init", "--config", "/root/kubeadm.yaml", "--upload-certs", lenient)
	join := []string{
		"join", "10.99.0.11:6443", "--token", kubeadmToken, "--discovery-token-ca-cert-hash",
		regexp.MustCompile(`sha256:\w+`).FindString(output), lenient,
	}
	var workers errgroup.Group
	for _, n := range hostsNamed(c, "w") {
		workers.Go(func() error { _, err := n.Try(tb.Context(), "/root/kubeadm", join...); return err })
	}
	for _, n := range hostsNamed(c, "c")[1:] {
		n.Must(tb, "/root/kubeadm", append(slices.Clip(join), "--control-plane", "--certificate-key", kubeadmKey)...)
	}
	check(tb, workers.Wait())
	c.UseKubeconfig(tb, c1.ReadFile(tb, "/etc/kubernetes/admin.conf"))
}

// editManifests adds a flag on one controller after another, each once the last is healthy again.
func editManifests(tb testing.TB, c *cluster.Cluster, flag string) {
	const manifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	for _, n := range hostsNamed(c, "c") {
		n.WriteFile(tb, "/etc/kubernetes/edited",
			strings.Replace(n.ReadFile(tb, manifest), "    - kube-apiserver\n", "    - kube-apiserver\n    - "+flag+"\n", 1))
		n.Must(tb, "mv", "/etc/kubernetes/edited", manifest)
		transport := &http.Transport{
			DialContext: c.Lab.DialContext, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true,
		}
		ready := func() bool {
			response, err := (&http.Client{Transport: transport, Timeout: time.Second}).Get(fmt.Sprintf("https://%s:6443/readyz", n.IPv4))
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		}
		poll(tb, "the old apiserver to stop", func() bool { return !ready() })
		poll(tb, "the new apiserver", ready)
	}
}
