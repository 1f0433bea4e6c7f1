//go:build lab

package bench

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/e2e/kubeadm"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

// kubeletService does what kubeadm's systemd unit would, and looks far more often.
const kubeletService = `until test -s /var/lib/kubelet/config.yaml -a -s /var/lib/kubelet/kubeadm-flags.env; do sleep 0.05; done
while :; do
  . /var/lib/kubelet/kubeadm-flags.env
  kubelet --config /var/lib/kubelet/config.yaml --kubeconfig /etc/kubernetes/kubelet.conf ` +
	`--bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
  sleep 0.05
done`

// prepareKubeadm gives the hosts what kubeadm does not bring: itself, a pod network and a service for the kubelet. None of it is timed.
func prepareKubeadm(tb testing.TB, c *cluster.Cluster) {
	subnet := func(n *cluster.Node) string { return fmt.Sprintf("10.20.%d.0/24", n.IPv4.As4()[3]) }
	for _, n := range c.Nodes() {
		kubeadm.Install(tb, n, tools.KubernetesVersion())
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
}

func runKubeadm(tb testing.TB, c *cluster.Cluster) {
	const endpoint = "10.99.0.11:6443"
	kubeadm.Run(tb, c, kubeadm.Config{
		Version:   tools.KubernetesVersion(),
		Endpoint:  endpoint,
		Cluster:   "controlPlaneEndpoint: " + endpoint + "\nnetworking: {podSubnet: 10.20.0.0/14, serviceSubnet: 10.3.0.0/16}",
		Kubelet:   "cgroupDriver: cgroupfs",
		KubeProxy: "mode: nftables",
	}, hostsNamed(c, "c"), hostsNamed(c, "w"))
}

func apiServerHealth(n *cluster.Node) string { return fmt.Sprintf("https://%s:6443/readyz", n.IPv4) }

// answers reports whether a health endpoint is well, as a host itself sees it.
func answers(n *cluster.Node, url string) bool {
	transport := &http.Transport{DialContext: n.DialContext, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport, Timeout: time.Second}).Get(url)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// awaitControlPlanes asks the endpoints that `ctl wait` rests on. It does not wait for the pods' readiness, which lags behind them.
func awaitControlPlanes(tb testing.TB, c *cluster.Cluster) {
	for _, n := range hostsNamed(c, "c") {
		for _, url := range []string{
			"http://127.0.0.1:2381/readyz", apiServerHealth(n), "https://127.0.0.1:10257/healthz", "https://127.0.0.1:10259/readyz",
		} {
			poll(tb, url+" on "+n.Name, func() bool { return answers(n, url) })
		}
	}
}

// editManifests adds a flag on one controller after another, each once the last is healthy again.
func editManifests(tb testing.TB, c *cluster.Cluster, flag string) {
	const manifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	for _, n := range hostsNamed(c, "c") {
		n.WriteFile(tb, "/etc/kubernetes/edited",
			strings.Replace(n.ReadFile(tb, manifest), "    - kube-apiserver\n", "    - kube-apiserver\n    - "+flag+"\n", 1))
		n.Must(tb, "mv", "/etc/kubernetes/edited", manifest)
		ready := func() bool { return answers(n, apiServerHealth(n)) }
		poll(tb, "the old apiserver to stop", func() bool { return !ready() })
		poll(tb, "the new apiserver", ready)
	}
}
